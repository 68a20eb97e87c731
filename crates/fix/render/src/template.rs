//! The Go templates in fixes and rule texts.
//!
//! The output must match the Compliance Operator's byte for byte: a remediation that it applied
//! would otherwise turn Outdated, and updating that reboots nodes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gotmpl::parse::{ListNode, Node};
use gotmpl::{Template, TemplateError, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// More than fits in an API object.
const MAX_OUTPUT_BYTES: usize = 2 << 20;
const MAX_ARGUMENT_BYTES: usize = 16 << 10;
const MAX_ITERATIONS: usize = 10_000;
/// A template's length times its iterations, since a loop can work without writing anything.
const MAX_REPEATED_BYTES: usize = 64 << 20;
/// The most that all the function calls in one fix may return.
const MAX_SPENT_BYTES: usize = 32 << 20;
/// What a call counts as, beyond its result.
const BYTES_PER_CALL: usize = 256;
/// The most verbs in one `printf`. Each can ask for a width of 64 KiB.
const MAX_VERBS: usize = 256;
/// The built-in functions whose result can be larger than their arguments.
const GROWING_FUNCTIONS: [&str; 6] = ["print", "printf", "println", "html", "js", "urlquery"];

/// What Go escapes in a path segment.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b'=')
    .remove(b':')
    .remove(b'@');

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error(transparent)]
    Parse(TemplateError),
    #[error("it defines further templates")]
    DefinesTemplates,
    #[error("it calls a template")]
    CallsTemplate,
    #[error("it cannot be rendered within 2 MiB: {0}")]
    Execute(TemplateError),
    #[error("it renders to more than 2 MiB")]
    TooLarge,
}

/// Values by their short XCCDF id, as in `var_accounts_tmout`.
pub type Values = BTreeMap<String, String>;

/// Returns the values that are in force under a plan.
pub fn values_of(plan: &stanchion_scap::Plan) -> Values {
    plan.values().into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// Renders templates, and notes which `var_` values they refer to.
pub struct Renderer<'a> {
    values: &'a Values,
    /// The names of the variables found, with dashes, in order of first use.
    pub used: Vec<String>,
    pub missing: Vec<String>,
    seen: HashSet<String>,
    /// The bytes that function calls have used so far.
    spent: Arc<AtomicUsize>,
}

impl<'a> Renderer<'a> {
    pub fn new(values: &'a Values) -> Self {
        Self { values, used: Vec::new(), missing: Vec::new(), seen: HashSet::new(), spent: Arc::default() }
    }

    /// Renders a fix. Percent-encoded templates in it, such as `{{ a%20%7B%7B.b%7D%7D }}`, are rendered first.
    pub fn render_fix(&mut self, text: &str) -> Result<String, RenderError> {
        let (mut expanded, mut copied) = (String::new(), 0);
        for (span, body) in template_actions(text) {
            if let Some(decoded) = decode_query(body).filter(|decoded| decoded != body) {
                expanded.push_str(&text[copied..span.start]);
                expanded.extend(utf8_percent_encode(&self.render(&decoded)?, ESCAPED));
                if expanded.len() > MAX_OUTPUT_BYTES {
                    return Err(RenderError::TooLarge);
                }
                copied = span.end;
            }
        }
        self.render(&(expanded + &text[copied..]))
    }

    pub fn render(&mut self, text: &str) -> Result<String, RenderError> {
        if !text.contains("{{") {
            return Ok(text.into());
        }
        let mut data = BTreeMap::new();
        for name in template_actions(text).flat_map(|(_, body)| field_names(body)) {
            let value = self.look_up(name);
            data.entry(Arc::from(name)).or_insert_with(|| Value::String(value.into()));
        }
        let spent = self.spent.clone();
        let mut template = Template::new("content");
        for name in GROWING_FUNCTIONS {
            let spent = spent.clone();
            template = template.func(name, move |arguments| call_with_limits(name, arguments, &spent));
        }
        let template = template
            .func("toArrayByComma", move |arguments| split_at_commas(arguments, &spent))
            .max_range_iters((MAX_REPEATED_BYTES / text.len()).clamp(1, MAX_ITERATIONS) as u64)
            .parse(text)
            .map_err(RenderError::Parse)?;
        // Templates that call each other can take exponential time, and no content uses them.
        if template.templates().iter().any(|name| *name != "content") {
            return Err(RenderError::DefinesTemplates);
        }
        if template.lookup("content").is_some_and(calls_a_template) {
            return Err(RenderError::CallsTemplate);
        }
        let mut output = LimitedOutput(String::new());
        template.execute_fmt(&mut output, &Value::Map(Arc::new(data))).map_err(RenderError::Execute)?;
        Ok(output.0)
    }

    /// Returns a value, or an empty string, and records a variable as used or missing.
    pub fn look_up(&mut self, name: &str) -> &'a str {
        let value = self.values.get(name);
        let list = if value.is_some() { &mut self.used } else { &mut self.missing };
        if name.starts_with("var_") && self.seen.insert(name.into()) {
            list.push(name.replace('_', "-"));
        }
        value.map_or("", String::as_str)
    }
}

/// Each `{{ ... }}` with no `}` inside: its place, and its trimmed body.
fn template_actions(text: &str) -> impl Iterator<Item = (std::ops::Range<usize>, &str)> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let start = from + text[from..].find("{{")?;
            let close = start + text[start..].find('}')?;
            from = close + 1;
            if text[close..].starts_with("}}") {
                from += 1;
                return Some((start..from, text[start + 2..close].trim()));
            }
        }
    })
}

fn field_names(action: &str) -> impl Iterator<Item = &str> {
    action.split('.').skip(1).filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next())
}

fn calls_a_template(list: &ListNode) -> bool {
    list.nodes.iter().any(|node| match node {
        Node::Template(_) | Node::Define(_) => true,
        Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
            calls_a_template(&branch.body) || branch.else_body.as_ref().is_some_and(calls_a_template)
        }
        Node::List(list) => calls_a_template(list),
        _ => false,
    })
}

/// Decodes text as a URL query. It returns `None` if a `%` does not begin an escape.
fn decode_query(text: &str) -> Option<String> {
    let is_escape =
        |rest: &str| rest.get(..2).is_some_and(|pair| pair.bytes().all(|b| b.is_ascii_hexdigit()));
    text.split('%')
        .skip(1)
        .all(is_escape)
        .then(|| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned())
}

fn spend_bytes(spent: &AtomicUsize, bytes: usize) -> gotmpl::Result<()> {
    let bytes = BYTES_PER_CALL + bytes;
    match spent.fetch_add(bytes, Ordering::Relaxed) + bytes {
        ..=MAX_SPENT_BYTES => Ok(()),
        _ => Err(TemplateError::Exec(format!("its functions make more than {} MiB", MAX_SPENT_BYTES >> 20))),
    }
}

fn split_at_commas(arguments: &[Value], spent: &AtomicUsize) -> gotmpl::Result<Value> {
    match arguments {
        [Value::String(text)] => {
            spend_bytes(spent, text.len() + text.matches(',').count() * size_of::<Value>())?;
            Ok(Value::List(text.split(',').map(|part| Value::String(part.into())).collect()))
        }
        _ => Err(TemplateError::Exec("toArrayByComma takes one string".into())),
    }
}

/// Calls a built-in function, within limits on the size of its arguments and its result.
fn call_with_limits(name: &str, arguments: &[Value], spent: &AtomicUsize) -> gotmpl::Result<Value> {
    let too_long = || TemplateError::Exec(format!("{name} is limited to {MAX_ARGUMENT_BYTES} bytes"));
    let mut length = 0;
    for argument in arguments {
        length += argument.to_string().len();
        if length > MAX_ARGUMENT_BYTES {
            return Err(too_long());
        }
    }
    if let ("printf", [Value::String(format), ..]) = (name, arguments)
        && format.replace("%%", "").matches('%').count() > MAX_VERBS
    {
        return Err(TemplateError::Exec(format!("printf is limited to {MAX_VERBS} verbs")));
    }
    let operands: String = (0..arguments.len()).map(|index| format!(" (index . {index})")).collect();
    let result = gotmpl::execute(&format!("{{{{{name}{operands}}}}}"), &Value::List(arguments.into()))?;
    spend_bytes(spent, length + result.len())?;
    if result.len() > MAX_ARGUMENT_BYTES { Err(too_long()) } else { Ok(Value::String(result.into())) }
}

struct LimitedOutput(String);

impl std::fmt::Write for LimitedOutput {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_OUTPUT_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn rendered(text: &str) -> Result<String, RenderError> {
        Renderer::new(&Values::from([("var_a".into(), "1,2 3".into())])).render_fix(text)
    }

    #[test]
    fn encoded_templates_are_rendered_and_encoded_again() {
        assert_eq!(rendered("data:,{{ k%3D%7B%7B.var_a%7D%7D%0A }}").unwrap(), "data:,k=1%2C2%203%0A");
        assert_eq!(
            rendered("{{ %2D_.~%24%26%2B%3D%3A%40+%2F%3B%C3%A9 }}").unwrap(),
            "-_.~$&+=:@%20%2F%3B%C3%A9"
        );
        assert_eq!(rendered("data:,k%3Dv {{.var_a}}").unwrap(), "data:,k%3Dv 1,2 3");
    }

    #[test]
    fn ranges_and_functions_work() {
        assert_eq!(rendered("{{range $e:=.var_a|toArrayByComma}}[{{$e}}]{{end}}").unwrap(), "[1][2 3]");
        assert_eq!(rendered(r#"{{.var_a | urlquery}} {{printf "%s!" .var_a}}"#).unwrap(), "1%2C2+3 1,2 3!");
    }

    #[test]
    fn a_missing_value_is_empty_and_noted() {
        let values = Values::from([("var_a_b".into(), "x".into())]);
        let mut renderer = Renderer::new(&values);
        assert_eq!(renderer.render_fix("{{.var_c}}{{.var_a_b}}{{.other}}{{.var_a_b}}").unwrap(), "xx");
        assert_eq!((renderer.used, renderer.missing), (vec!["var-a-b".into()], vec!["var-c".into()]));
    }

    #[test]
    fn runaway_templates_are_stopped() {
        for text in [
            r#"{{$x := "ab"}}{{range 100}}{{$x = print $x $x}}{{end}}"#,
            "{{range 1000}}{{range 1000}}{{end}}{{end}}",
            r#"{{define "a"}}{{template "a"}}{{end}}"#,
            r#"{{template "content"}}"#,
            &format!("{{{{range 5000}}}}{}{{{{end}}}}", "x".repeat(1000)),
        ] {
            assert!(rendered(text).is_err(), "{text}");
        }
    }

    #[test]
    fn work_that_writes_nothing_is_limited() {
        let twice = r#"{{template "content" (print . "}")}}"#.repeat(2);
        for (text, cause) in [
            (format!("{{{{if lt (len .) 9}}}}{twice}{{{{end}}}}"), "calls a template"),
            (format!("{{{{range 9000}}}}{}{{{{end}}}}", "{{$x := 1}}".repeat(1000)), "iteration"),
            (r#"{{range 9000}}{{$x := printf "%-16000d" 1}}{{end}}"#.into(), "make more than 32 MiB"),
            (
                format!(r#"{{{{range 900}}}}{{{{$x := toArrayByComma "{}"}}}}{{{{end}}}}"#, ",".repeat(9000)),
                "make more",
            ),
            (format!(r#"{{{{printf "{}" 1}}}}"#, "%-65535[1]d".repeat(1000)), "256 verbs"),
        ] {
            let error = rendered(&text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn encoded_text_survives(text in "[^{]{0,40}") {
            let encoded = utf8_percent_encode(&text, NON_ALPHANUMERIC);
            let output = rendered(&format!("{{{{ {encoded}%0A }}}}")).unwrap();
            prop_assert_eq!(percent_decode_str(&output).decode_utf8_lossy(), text + "\n");
        }

        #[test]
        fn nothing_panics(text in "(\\{\\{|\\}\\}|\\}|%|%7B|é|\\.var_a|range |end| |\"){0,12}") {
            let _ = rendered(&text);
        }
    }
}

//! jq filters from content, under limits. jaq has none of its own, but asks for its table of
//! functions at every step, and that is where a filter is stopped.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use itertools::Itertools;
use jaq_core::data::HasLut;
use jaq_core::load::{Arena, File, Loader};
use jaq_core::{Compiler, Ctx, DataT, Lut, Vars};
use jaq_json::Val;

const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_FILTER_BYTES: usize = 16 << 10;
/// The stack is large because parsing and dropping nested values recurse without a limit. It is only reserved.
const STACK_BYTES: usize = 512 << 20;
const MAX_STACK_IN_STEPS: usize = 16 << 20;
const MAX_GROWTH_BYTES: usize = 1 << 30;
/// These reach outside the filter, or can run for ever within one step.
const WITHHELD: [&str; 5] = ["env", "range", "stderr_empty", "debug_empty", "input"];
const REPLACEMENTS: &str = "def env: {}; def stderr_empty: {}[]; def debug_empty: {}[];
    def range($from; $to; $by): def next: if ($by > 0 and . < $to) or ($by < 0 and . > $to) then ., (. + $by | next) else {}[] end; $from | next;";

#[derive(Debug, PartialEq)]
pub(crate) struct Output {
    /// The first result, as a file holds it.
    pub text: String,
    pub had_more: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum FilterError {
    #[error("it is longer than {MAX_FILTER_BYTES} bytes")]
    TooLong,
    #[error("it is not valid jq: {0}")]
    Parse(String),
    #[error("{0} is not defined")]
    Undefined(String),
    #[error("{0}")]
    Run(String),
}

fn run_error(cause: impl ToString) -> FilterError {
    FilterError::Run(cause.to_string())
}

/// Runs a filter on a thread of its own, which has a large stack.
pub(crate) async fn run(filter: String, json: String) -> Result<Output, FilterError> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let work = move || drop(sender.send(run_on_this_thread(&filter, &json, TIME_LIMIT)));
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map_err(run_error)?;
    receiver.await.map_err(run_error)?
}

fn run_on_this_thread(filter: &str, json: &str, time_limit: Duration) -> Result<Output, FilterError> {
    if filter.len() > MAX_FILTER_BYTES {
        return Err(FilterError::TooLong);
    }
    let input = jaq_json::read::parse_single(json.as_bytes()).map_err(run_error)?;
    let attempt = |filter: &str| {
        let ran = catch_unwind(AssertUnwindSafe(|| evaluate(filter, input.clone(), time_limit)));
        ran.unwrap_or_else(|stop| Err(run_error(stop.downcast_ref::<&str>().unwrap_or(&"it crashed"))))
    };
    match attempt(filter) {
        // Content iterates over lists that Kubernetes leaves out when they are empty.
        Err(FilterError::Run(cause)) if cause.contains("null as iterable") => {
            attempt(&filter.replace("[]", "[]?"))
        }
        result => result,
    }
}

fn evaluate(filter: &str, input: Val, time_limit: Duration) -> Result<Output, FilterError> {
    let replacements = jaq_core::load::parse(REPLACEMENTS, |parser| parser.defs()).unwrap_or_default();
    let definitions =
        replacements.into_iter().chain(jaq_core::defs()).chain(jaq_std::defs()).chain(jaq_json::defs());
    let natives = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let arena = Arena::default();
    let modules = Loader::new(definitions).load(&arena, File { code: filter, path: () });
    let modules = modules.map_err(|_| FilterError::Parse(filter.into()))?;
    let compiler = Compiler::default().with_funs(natives.filter(|(name, ..)| !WITHHELD.contains(name)));
    let compiled: jaq_core::Filter<Limited> = compiler.compile(modules).map_err(|errors| {
        FilterError::Undefined(errors.iter().flat_map(|(_, names)| names).map(|(name, _)| name).join(", "))
    })?;
    let limits = Limits::new(time_limit);
    let mut results = compiled.id.run((Ctx::<Limited>::new((&compiled.lut, &limits), Vars::new([])), input));
    let first = results.next().transpose().map_err(|stop| {
        FilterError::Run(stop.get_err().map_or("it halted".into(), |error| redact_values(&error.to_string())))
    })?;
    Ok(Output { text: first.map(as_file_text).unwrap_or_default(), had_more: results.next().is_some() })
}

/// Hides the value that a jq error quotes, because it may come from a Secret.
fn redact_values(message: &str) -> String {
    let is_data = |character| matches!(character, '"' | '{' | '[');
    match (message.find(is_data), message.rfind(['"', '}', ']'])) {
        (Some(start), Some(end)) if start < end => format!("{}…{}", &message[..start], &message[end + 1..]),
        _ => message.to_owned(),
    }
}

/// Formats a result as a file. A string is usually a whole file from a ConfigMap, so it is not quoted.
fn as_file_text(value: Val) -> String {
    match &value {
        Val::TStr(bytes) | Val::BStr(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        _ => value.to_string(),
    }
}

struct Limited;

impl DataT for Limited {
    type V<'a> = Val;
    type Data<'a> = (&'a Lut<Self>, &'a Limits);
}

impl<'a> HasLut<'a, Limited> for (&'a Lut<Limited>, &'a Limits) {
    fn lut(&self) -> &'a Lut<Limited> {
        if let Some(exceeded) = self.1.exceeded() {
            resume_unwind(Box::new(exceeded));
        }
        self.0
    }
}

struct Limits {
    deadline: Instant,
    stack_top: usize,
    memory_at_start: usize,
    next_memory_check: std::cell::Cell<Instant>,
}

impl Limits {
    fn new(time_limit: Duration) -> Self {
        let now = Instant::now();
        Self {
            deadline: now + time_limit,
            stack_top: (&raw const now).addr(),
            memory_at_start: resident_bytes(),
            next_memory_check: now.into(),
        }
    }

    /// Returns the message for the first limit that the filter has exceeded.
    fn exceeded(&self) -> Option<&'static str> {
        let now = Instant::now();
        if self.stack_top.abs_diff((&raw const now).addr()) > MAX_STACK_IN_STEPS {
            return Some("it recurses too deeply");
        }
        if now < self.next_memory_check.get() {
            return None;
        }
        self.next_memory_check.set(now + Duration::from_millis(10));
        if now > self.deadline {
            return Some("it runs for too long");
        }
        (resident_bytes() > self.memory_at_start + MAX_GROWTH_BYTES).then_some("it needs too much memory")
    }
}

fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok());
    kibibytes.unwrap_or(0_usize) << 10
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn text(filter: &str, json: &str) -> Result<String, FilterError> {
        run(filter.into(), json.into()).await.map(|output| output.text)
    }

    #[tokio::test]
    async fn writes_results_as_content_expects() {
        assert_eq!(
            text("[.data.a | fromjson]", r#"{"data": {"a": "{\"b\": 1}"}}"#).await.unwrap(),
            r#"[{"b":1}]"#
        );
        assert_eq!(text(".a", r#"{"a": "b: c"}"#).await.unwrap(), "b: c");
        assert_eq!(text("[.items[].ports[]]", r#"{"items": [{}, {"ports": [1]}]}"#).await.unwrap(), "[1]");
        assert_eq!(text("[range(3)], env", "null").await.unwrap(), "[0,1,2]");
        assert_eq!(text("env", "null").await.unwrap(), "{}");
        assert_eq!(text("empty", "null").await.unwrap(), "");
        assert!(run("1, 2".into(), "null".into()).await.unwrap().had_more);
    }

    #[tokio::test]
    async fn names_the_cause_but_not_the_data() {
        assert!(text(".[", "null").await.unwrap_err().to_string().contains("not valid jq"));
        assert_eq!(text("nope", "null").await.unwrap_err().to_string(), "nope is not defined");
        let problem = text(".token[]", r#"{"token": "hunter2"}"#).await.unwrap_err().to_string();
        assert!(problem.contains("iterable") && !problem.contains("hunter2"), "{problem}");
    }

    #[tokio::test]
    async fn stops_a_runaway() {
        assert_eq!(text("def f: 1 + f; f", "null").await.unwrap_err().to_string(), "it recurses too deeply");
        assert_eq!(
            run_on_this_thread("last(range(1e15))", "null", Duration::ZERO).unwrap_err().to_string(),
            "it runs for too long"
        );
        assert!(text(&"(".repeat(MAX_FILTER_BYTES), "null").await.is_err());
    }
}

//! jq filters from content, under limits. jaq has none of its own, but asks for its table of
//! functions at every step, and that is where a filter is stopped.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use jaq_core::data::HasLut;
use jaq_core::load::{Arena, File, Loader};
use jaq_core::{Compiler, Ctx, DataT, Lut, Vars};
use jaq_json::Val;

const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_FILTER_BYTES: usize = 16 << 10;
/// Only reserved. The parser and the dropping of nested values recurse as well, unwatched.
const STACK_BYTES: usize = 512 << 20;
const MAX_STACK_IN_STEPS: usize = 16 << 20;
const MAX_GROWTH_BYTES: usize = 1 << 30;
/// These reach outside the filter, or can run for ever within one step.
const WITHHELD: [&str; 5] = ["env", "range", "stderr_empty", "debug_empty", "input"];
const STAND_INS: &str = "def env: {}; def stderr_empty: {}[]; def debug_empty: {}[];
    def range($from; $to; $by): def next: if ($by > 0 and . < $to) or ($by < 0 and . > $to) then ., (. + $by | next) else {}[] end; $from | next;";

#[derive(Debug, PartialEq)]
pub(crate) struct Output {
    /// The first result, as a file holds it.
    pub text: String,
    pub had_more: bool,
}

pub(crate) async fn run(filter: String, json: String) -> Result<Output, String> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let work = move || drop(sender.send(run_here(&filter, &json, TIME_LIMIT)));
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map_err(|error| error.to_string())?;
    receiver.await.map_err(|error| error.to_string())?
}

fn run_here(filter: &str, json: &str, time: Duration) -> Result<Output, String> {
    if filter.len() > MAX_FILTER_BYTES {
        return Err(format!("it is longer than {MAX_FILTER_BYTES} bytes"));
    }
    let input = jaq_json::read::parse_single(json.as_bytes()).map_err(|error| error.to_string())?;
    let attempt = |filter: &str| {
        let ran = catch_unwind(AssertUnwindSafe(|| evaluate(filter, input.clone(), time)));
        ran.unwrap_or_else(|stop| Err(stop.downcast_ref::<&str>().unwrap_or(&"it crashed").to_string()))
    };
    match attempt(filter) {
        // Content iterates over lists that Kubernetes leaves out when they are empty.
        Err(cause) if cause.contains("null as iterable") => attempt(&filter.replace("[]", "[]?")),
        result => result,
    }
}

fn evaluate(filter: &str, input: Val, time: Duration) -> Result<Output, String> {
    let stand_ins = jaq_core::load::parse(STAND_INS, |parser| parser.defs()).unwrap_or_default();
    let definitions =
        stand_ins.into_iter().chain(jaq_core::defs()).chain(jaq_std::defs()).chain(jaq_json::defs());
    let natives = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let arena = Arena::default();
    let modules = Loader::new(definitions).load(&arena, File { code: filter, path: () });
    let modules = modules.map_err(|_| format!("it is not valid jq: {filter}"))?;
    let compiler = Compiler::default().with_funs(natives.filter(|(name, ..)| !WITHHELD.contains(name)));
    let compiled: jaq_core::Filter<Limited> = compiler.compile(modules).map_err(|errors| {
        let names: Vec<_> =
            errors.iter().flat_map(|(_, undefined)| undefined).map(|(name, _)| *name).collect();
        format!("{} is not defined", names.join(", "))
    })?;
    let watch = Watch::new(time);
    let mut results = compiled.id.run((Ctx::<Limited>::new((&compiled.lut, &watch), Vars::new([])), input));
    let first = results
        .next()
        .transpose()
        .map_err(|stop| stop.get_err().map_or("it halted".into(), |e| without_data(&e.to_string())))?;
    Ok(Output { text: first.map(as_file).unwrap_or_default(), had_more: results.next().is_some() })
}

/// jq's messages quote the value at fault, which may be from a Secret.
fn without_data(message: &str) -> String {
    let is_data = |character| matches!(character, '"' | '{' | '[');
    match (message.find(is_data), message.rfind(['"', '}', ']'])) {
        (Some(start), Some(end)) if start < end => format!("{}…{}", &message[..start], &message[end + 1..]),
        _ => message.to_owned(),
    }
}

/// A string is most often a whole configuration file out of a ConfigMap, and is given as it is.
fn as_file(value: Val) -> String {
    match &value {
        Val::TStr(bytes) | Val::BStr(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        _ => value.to_string(),
    }
}

struct Limited;

impl DataT for Limited {
    type V<'a> = Val;
    type Data<'a> = (&'a Lut<Self>, &'a Watch);
}

impl<'a> HasLut<'a, Limited> for (&'a Lut<Limited>, &'a Watch) {
    fn lut(&self) -> &'a Lut<Limited> {
        if let Some(excess) = self.1.excess() {
            resume_unwind(Box::new(excess));
        }
        self.0
    }
}

struct Watch {
    deadline: Instant,
    stack_top: usize,
    memory_at_start: usize,
    next_memory_check: std::cell::Cell<Instant>,
}

impl Watch {
    fn new(time: Duration) -> Self {
        let now = Instant::now();
        Self {
            deadline: now + time,
            stack_top: (&raw const now).addr(),
            memory_at_start: resident_bytes(),
            next_memory_check: now.into(),
        }
    }

    fn excess(&self) -> Option<&'static str> {
        let now = Instant::now();
        if self.stack_top.abs_diff((&raw const now).addr()) > MAX_STACK_IN_STEPS {
            return Some("it recurses too deeply");
        }
        if now < self.next_memory_check.get() {
            return None;
        }
        self.next_memory_check.set(now + Duration::from_millis(10));
        match now > self.deadline {
            true => Some("it runs for too long"),
            false => (resident_bytes() > self.memory_at_start + MAX_GROWTH_BYTES)
                .then_some("it needs too much memory"),
        }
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

    async fn text(filter: &str, json: &str) -> Result<String, String> {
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
        assert!(text(".[", "null").await.unwrap_err().contains("not valid jq"));
        assert_eq!(text("nope", "null").await.unwrap_err(), "nope is not defined");
        let problem = text(".token[]", r#"{"token": "hunter2"}"#).await.unwrap_err();
        assert!(problem.contains("iterable") && !problem.contains("hunter2"), "{problem}");
    }

    #[tokio::test]
    async fn stops_a_runaway() {
        assert_eq!(text("def f: 1 + f; f", "null").await.unwrap_err(), "it recurses too deeply");
        assert_eq!(
            run_here("last(range(1e15))", "null", Duration::ZERO).unwrap_err(),
            "it runs for too long"
        );
        assert!(text(&"(".repeat(MAX_FILTER_BYTES), "null").await.is_err());
    }
}

//! Patterns, as RE2 reads them.

use regex::{Regex, RegexBuilder};

use crate::{Budget, Fault, Outcome, Value};

const MAX_BYTES: usize = 1 << 20;
const STEPS_TO_COMPILE: usize = 2000;
/// A short pattern with a counted repetition can be a large program.
const STEPS_TO_COMPILE_A_COUNT: usize = 100_000;

pub(crate) fn compile(text: &str) -> Result<Regex, String> {
    RegexBuilder::new(&with_ascii_classes(text)).size_limit(MAX_BYTES).build().map_err(|error| {
        format!("the pattern is not usable ({})", error.to_string().lines().last().unwrap_or_default())
    })
}

/// `matches`, `find` or `findAll`, with a pattern that was not known before.
pub(crate) fn call(name: &str, text: &str, pattern: &str, limit: i64, budget: &mut Budget) -> Outcome {
    let steps = if pattern.contains('{') { STEPS_TO_COMPILE_A_COUNT } else { STEPS_TO_COMPILE };
    budget.spend(steps + 10 * pattern.len() + text.len())?;
    let pattern = compile(pattern).map_err(|_| Fault::failed(name))?;
    match name {
        "matches" => Ok(Value::Bool(pattern.is_match(text))),
        "find" => Ok(pattern.find(text).map_or("", |found| found.as_str()).into()),
        _ => {
            let found = pattern.find_iter(text).take(limit.try_into().unwrap_or(usize::MAX));
            // Each search may read all that is left.
            found
                .map(|it| {
                    budget
                        .make(2 * size_of::<Value>() + it.len())
                        .and(budget.read(text.len()))
                        .map(|()| it.as_str().into())
                })
                .collect()
        }
    }
}

/// Unicode's `\d` and `\w` would let look-alike letters through.
fn with_ascii_classes(pattern: &str) -> String {
    let (mut written, mut letters) = (String::new(), pattern.chars());
    while let Some(letter) = letters.next() {
        match (letter == '\\').then(|| letters.next()).flatten() {
            Some('d') => written += "[0-9]",
            Some('D') => written += "[^0-9]",
            Some('w') => written += "[0-9A-Za-z_]",
            Some('W') => written += "[^0-9A-Za-z_]",
            Some('s') => written += r"[\t\n\f\r ]",
            Some('S') => written += r"[^\t\n\f\r ]",
            Some('b') => written += r"(?-u:\b)",
            Some('B') => written += r"(?-u:\B)",
            escaped => written.extend([letter].into_iter().chain(escaped)),
        }
    }
    written
}

//! Patterns, as RE2 reads them.

use regex::{Error, Regex, RegexBuilder};

use crate::{Budget, Fault, Outcome, Value};

const MAX_BYTES: usize = 1 << 20;
const SMALL: usize = 16 << 10;
const BYTES_PER_STEP: usize = 8;

/// Ten letters can compile to a megabyte, so this also gives a bound on the size. The engine tells it only by refusing.
pub(crate) fn compile(text: &str) -> Result<(Regex, usize), String> {
    let (text, mut limit) = (from_re2(text), SMALL);
    loop {
        match RegexBuilder::new(&text).size_limit(limit).build() {
            Ok(pattern) => return Ok((pattern, limit)),
            Err(Error::CompiledTooBig(_)) if limit < MAX_BYTES => limit *= 8,
            Err(error) => {
                let error = error.to_string();
                return Err(format!(
                    "the pattern is not usable ({})",
                    error.lines().last().unwrap_or_default()
                ));
            }
        }
    }
}

/// The steps of a search with a pattern that compiled to so many bytes.
pub(crate) fn cost(text: &str, bytes: usize) -> usize {
    text.len().saturating_mul(bytes / SMALL)
}

/// `matches`, `find` or `findAll`, with a pattern that was not known before.
pub(crate) fn call(name: &str, text: &str, pattern: &str, limit: i64, budget: &mut Budget) -> Outcome {
    budget.spend(10 * pattern.len())?;
    let compiled = compile(pattern);
    budget.spend(compiled.as_ref().map_or(MAX_BYTES, |(_, bytes)| *bytes) / BYTES_PER_STEP)?;
    let (pattern, bytes) = compiled.map_err(|_| Fault::failed(name))?;
    budget.spend(cost(text, bytes))?;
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

/// Unicode's `\d` and `\w` would let look-alike letters through. `\<`, `&&` and `~~` are plain letters to RE2.
fn from_re2(pattern: &str) -> String {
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
            Some('<') => written += r"\x3C",
            Some('>') => written += r"\x3E",
            None if matches!(letter, '&' | '~') => written.extend(['\\', letter]),
            escaped => written.extend([letter].into_iter().chain(escaped)),
        }
    }
    written
}

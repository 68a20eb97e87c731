//! Patterns, as RE2 reads them.

use std::sync::LazyLock;

use regex::{Error, Regex, RegexBuilder};

use crate::{Budget, Fault, Outcome, Value};

const MAX_BYTES: usize = 1 << 20;
const SMALL: usize = 16 << 10;
const BYTES_PER_STEP: usize = 8;

/// Ten letters can compile to a megabyte, so this also gives a bound on the size. The engine tells it only by refusing.
pub(crate) fn compile(text: &str) -> Result<(Regex, usize), String> {
    let (text, mut limit) = (from_re2(text)?, SMALL);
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

/// Where a token stands. In brackets, that decides what `^`, `]` and `-` mean.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    Opening,
    Negated,
    AfterLetter,
    EndOfRange,
    AfterSet,
}

/// In brackets RE2 has neither nesting nor `&&`, `~~` and `--`: those are plain letters.
fn from_re2(pattern: &str) -> Result<String, String> {
    static TOKEN: LazyLock<Result<Regex, Error>> =
        LazyLock::new(|| Regex::new(r"(?s)\[:\^?[a-z]+:\]|\\[pPx]\{[0-9A-Za-z_^]*\}|\\[pP].|\\x..|\\?."));
    let mut tokens =
        TOKEN.as_ref().map_err(Error::to_string)?.find_iter(pattern).map(|it| it.as_str()).peekable();
    let (mut written, mut place) = (String::new(), Place::Outside);
    while let Some(token) = tokens.next() {
        let is_set = ["[:", r"\p", r"\P", r"\d", r"\D", r"\w", r"\W", r"\s", r"\S"]
            .iter()
            .any(|start| token.starts_with(start));
        let (text, next) = match (place, token) {
            (Place::Outside, "[") => (token, Place::Opening),
            (Place::Outside, _) => (respelled(token), Place::Outside),
            (Place::Opening, "^") => (token, Place::Negated),
            (Place::AfterLetter | Place::AfterSet, "]") => (token, Place::Outside),
            (Place::AfterLetter, "-") if tokens.peek() != Some(&"]") => (token, Place::EndOfRange),
            _ if is_set || place == Place::EndOfRange => (in_brackets(token), Place::AfterSet),
            _ => (in_brackets(token), Place::AfterLetter),
        };
        written += text;
        place = next;
    }
    Ok(written)
}

fn in_brackets(token: &str) -> &str {
    match token {
        "[" => r"\[",
        "]" => r"\]",
        "-" => r"\-",
        "&" => r"\&",
        "~" => r"\~",
        _ => respelled(token),
    }
}

/// Unicode's `\d` and `\w` would let look-alike letters through. `\<` is a plain letter to RE2.
fn respelled(token: &str) -> &str {
    match token {
        r"\d" => "[0-9]",
        r"\D" => "[^0-9]",
        r"\w" => "[0-9A-Za-z_]",
        r"\W" => "[^0-9A-Za-z_]",
        r"\s" => r"[\t\n\f\r ]",
        r"\S" => r"[^\t\n\f\r ]",
        r"\b" => r"(?-u:\b)",
        r"\B" => r"(?-u:\B)",
        r"\<" => r"\x3C",
        r"\>" => r"\x3E",
        _ => token,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_hold_the_letters_that_they_hold_in_re2() {
        for (brackets, held) in [
            ("[[a]", "[a"),
            ("[]a]", "]a"),
            ("[^]!-Z^-~]", r"[\"),
            ("[+--]", "+,-"),
            ("[--/]", "-./"),
            ("[a-c--/]", "-./abc"),
            ("[a-c-e]", "-abce"),
            ("[a-]", "-a"),
            ("[Z-[]", "Z["),
            (r"[\d-a]", "-0123456789a"),
            ("[[:digit:]-a]", "-0123456789a"),
            (r"[\p{Nd}-a]", "-0123456789a"),
            (r"[\x41-\x{43}-E]", "-ABCE"),
            ("[a&&b~~c]", "&abc~"),
            (r"[\]^]", "]^"),
        ] {
            let (pattern, _) = compile(&format!("^{brackets}$")).unwrap();
            let found: String = ('!'..='~').filter(|it| pattern.is_match(&it.to_string())).collect();
            assert_eq!(found, held, "{brackets}");
        }
        assert!(compile("^[a[b]]$").unwrap().0.is_match("a]"));
    }
}

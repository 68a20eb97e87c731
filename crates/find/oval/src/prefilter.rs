//! Rules out texts that lack a literal word which every match of a pattern must contain.
//!
//! A profile tries hundreds of patterns on each of a hundred audit files, and one missing word rules out
//! nearly every pair. Only well-understood syntax is parsed, because a wrong "cannot match" is a false pass.

use std::str::Chars;

const MAX_NESTING: usize = 32;
/// Inline flags that do not change how the rest of a pattern is read.
const FLAGS: &str = "ims-";

pub(crate) struct Prefilter {
    required: Required,
    ignores_case: bool,
}

enum Required {
    Literal(String),
    All(Vec<Required>),
    Any(Vec<Required>),
}

impl Prefilter {
    /// Builds the prefilter for a pattern, or returns `None` if its syntax is not understood here.
    pub fn new(pattern: &str, ignores_case: bool) -> Option<Self> {
        let sets_i =
            |after: &str| after.chars().take_while(|flag| FLAGS.contains(*flag)).any(|flag| flag == 'i');
        let ignores_case = ignores_case || pattern.split("(?").skip(1).any(sets_i);
        let mut rest = pattern.chars();
        let required = parse_alternatives(&mut rest, 0).filter(|_| rest.as_str().is_empty())?;
        match ignores_case {
            true => pattern.is_ascii().then(|| Self { required: required.in_lower_case(), ignores_case }),
            false => Some(Self { required, ignores_case }),
        }
    }

    pub fn may_match(&self, text: &str) -> bool {
        match self.ignores_case {
            // K and S also match non-ASCII letters when case is ignored.
            true => !text.is_ascii() || self.required.is_satisfied_by(&text.to_ascii_lowercase()),
            false => self.required.is_satisfied_by(text),
        }
    }
}

impl Required {
    fn is_satisfied_by(&self, text: &str) -> bool {
        match self {
            Self::Literal(literal) => text.contains(literal.as_str()),
            // The end of a pattern is usually its rarest part, so checking it first rules a text out sooner.
            Self::All(parts) => parts.iter().rev().all(|part| part.is_satisfied_by(text)),
            Self::Any(parts) => parts.iter().any(|part| part.is_satisfied_by(text)),
        }
    }

    fn in_lower_case(self) -> Self {
        match self {
            Self::Literal(literal) => Self::Literal(literal.to_ascii_lowercase()),
            Self::All(parts) => Self::All(parts.into_iter().map(Self::in_lower_case).collect()),
            Self::Any(parts) => Self::Any(parts.into_iter().map(Self::in_lower_case).collect()),
        }
    }
}

fn skip_prefix(rest: &mut Chars, prefix: &str) -> bool {
    rest.as_str().strip_prefix(prefix).map(|after| *rest = after.chars()).is_some()
}

fn parse_alternatives(rest: &mut Chars, nesting: usize) -> Option<Required> {
    let mut branches = vec![parse_sequence(rest, nesting)?];
    while skip_prefix(rest, "|") {
        branches.push(parse_sequence(rest, nesting)?);
    }
    Some(Required::Any(branches))
}

fn parse_sequence(rest: &mut Chars, nesting: usize) -> Option<Required> {
    let (mut parts, mut run) = (Vec::new(), String::new());
    while !rest.as_str().starts_with(['|', ')']) {
        let Some(first) = rest.next() else { break };
        let (literal, group) = match first {
            '(' => (None, parse_group(rest, nesting + 1)?),
            '[' => (None, skip_class(rest).map(|()| None)?),
            '.' | '^' | '$' | '}' => (None, None),
            '\\' => match rest.next()? {
                escaped if escaped.is_ascii_punctuation() || escaped == ' ' => (Some(escaped), None),
                escaped if "sSdDwWbBhHAzZnrt".contains(escaped) => (None, None),
                _ => return None,
            },
            // Whether such a brace is literal depends on the version of PCRE.
            '*' | '+' | '?' | '{' => return None,
            plain => (Some(plain), None),
        };
        let before = rest.as_str();
        *rest = skip_quantifier(before).chars();
        let is_repeated = before.len() != rest.as_str().len();
        if !is_repeated || before.starts_with('+') {
            run.extend(literal);
            parts.extend(group);
        }
        if is_repeated || literal.is_none() {
            parts.extend(required_word(&run));
            run.clear();
        }
    }
    parts.extend(required_word(&run));
    Some(Required::All(parts))
}

/// Requires the last 32 bytes of a run of literal text, the length that the standard library finds fastest.
fn required_word(run: &str) -> Option<Required> {
    (run.len() > 2)
        .then(|| Required::Literal(run[run.ceil_char_boundary(run.len().saturating_sub(32))..].to_owned()))
}

fn skip_quantifier(text: &str) -> &str {
    let is_count = |letter: char| letter.is_ascii_digit() || letter == ',';
    let inside = text.strip_prefix('{').map(|inside| inside.trim_start_matches(is_count));
    let after = inside.and_then(|rest| rest.strip_prefix('}')).or_else(|| text.strip_prefix(['*', '+', '?']));
    after.map_or(text, |after| after.strip_prefix(['+', '?']).unwrap_or(after))
}

/// Parses a group after its `(`. The inner `None` is a group that requires nothing, such as a look-around.
fn parse_group(rest: &mut Chars, nesting: usize) -> Option<Option<Required>> {
    let looks_around = ["?=", "?!", "?<=", "?<!"].iter().any(|opening| skip_prefix(rest, opening));
    if !looks_around && skip_prefix(rest, "?") {
        *rest = rest.as_str().trim_start_matches(|flag| FLAGS.contains(flag)).chars();
        if skip_prefix(rest, ")") {
            return Some(None);
        }
        skip_prefix(rest, ":").then_some(())?;
    }
    // A verb such as `(*ACCEPT)` fails here, as a quantifier with nothing before it.
    let inside = (nesting <= MAX_NESTING).then(|| parse_alternatives(rest, nesting))??;
    skip_prefix(rest, ")").then(|| Some(inside).filter(|_| !looks_around))
}

fn skip_class(rest: &mut Chars) -> Option<()> {
    skip_prefix(rest, "^");
    skip_prefix(rest, "]");
    loop {
        match rest.next()? {
            ']' => return Some(()),
            '\\' => rest.next().filter(|escaped| !"QEc".contains(*escaped)).map(drop)?,
            '[' if skip_prefix(rest, ":") => {
                let after_name = rest.as_str().trim_start_matches(|letter: char| letter.is_ascii_lowercase());
                *rest = after_name.strip_prefix(":]")?.chars();
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Pattern;

    #[test]
    fn rules_out_a_text_that_lacks_a_word() {
        let required =
            Prefilter::new(r"^[\s]*-a[\s]+always,exit.*(-S\s+chmod\s|[,]chmod(?!at))(?:key)?$", false)
                .unwrap();
        assert!(required.may_match("always,exit chmod"));
        assert!(!required.may_match("-a always,exit -S chown key"));
        assert!(
            ["(?x)wo rd", r"\x41word", "(*ACCEPT)word", r"\Qword"]
                .iter()
                .all(|unsure| Prefilter::new(unsure, false).is_none())
        );
    }

    const PIECES: [&str; 33] = [
        "(?i)",
        "(?-i:",
        "ABC",
        "abc",
        "abc",
        "bca",
        "ab",
        "c",
        "(",
        "(",
        ")",
        ")",
        "(?:",
        "(?!",
        "(?=",
        "|",
        "?",
        "*",
        "+",
        "{0}",
        "{,1}",
        "{1,2}",
        "{",
        "}",
        "[",
        "]",
        "[^",
        "[:alpha:]",
        ".",
        r"\.",
        r"\w",
        r"\]",
        "$",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn never_rules_out_what_pcre_matches(pieces in prop::collection::vec(0..PIECES.len(), 1..8)) {
            let source: String = pieces.into_iter().map(|index| PIECES[index]).collect();
            if let (Ok(pattern), Some(required)) = (Pattern::new(&source), Prefilter::new(&source, false)) {
                for text in ["", "a", "c", "ab", "bc", "abc", "bca", "abcc", "abbca", "abab", "ab.", "ab{", "ab]", "abcabc", "aBc"] {
                    prop_assert!(required.may_match(text) || pattern.is_match(text) == Ok(false), "{source} on {text}");
                }
            }
        }
    }
}

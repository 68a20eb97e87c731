//! The literal text that a pattern cannot match without.
//!
//! A profile tries hundreds of patterns on each of a hundred audit files, and nearly every pair can
//! be ruled out by one missing word. This reads only syntax that it is sure of: a wrong "cannot
//! match" would be a false pass.

use std::str::Chars;

const MAX_NESTING: usize = 32;
/// Inline flags that do not change how the rest of a pattern is read.
const FLAGS: &str = "ims-";

/// Tells the texts that a pattern cannot match.
pub(crate) struct Sieve {
    needed: Needed,
    ignores_case: bool,
}

enum Needed {
    Literal(String),
    All(Vec<Needed>),
    Any(Vec<Needed>),
}

impl Sieve {
    /// `None` if the pattern has syntax that is not understood here.
    pub fn new(pattern: &str, ignores_case: bool) -> Option<Self> {
        let sets_i =
            |after: &str| after.chars().take_while(|flag| FLAGS.contains(*flag)).any(|flag| flag == 'i');
        let ignores_case = ignores_case || pattern.split("(?").skip(1).any(sets_i);
        let mut rest = pattern.chars();
        let needed = choices(&mut rest, 0).filter(|_| rest.as_str().is_empty())?;
        match ignores_case {
            true => pattern.is_ascii().then(|| Self { needed: needed.in_lower_case(), ignores_case }),
            false => Some(Self { needed, ignores_case }),
        }
    }

    pub fn lets_through(&self, text: &str) -> bool {
        match self.ignores_case {
            // Outside ASCII there are further forms of K and S.
            true => !text.is_ascii() || self.needed.is_in(&text.to_ascii_lowercase()),
            false => self.needed.is_in(text),
        }
    }
}

impl Needed {
    fn is_in(&self, text: &str) -> bool {
        match self {
            Self::Literal(literal) => text.contains(literal.as_str()),
            // Patterns begin with what many lines share, and end with what is particular.
            Self::All(parts) => parts.iter().rev().all(|part| part.is_in(text)),
            Self::Any(parts) => parts.iter().any(|part| part.is_in(text)),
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

fn take(rest: &mut Chars, prefix: &str) -> bool {
    rest.as_str().strip_prefix(prefix).map(|after| *rest = after.chars()).is_some()
}

fn choices(rest: &mut Chars, nesting: usize) -> Option<Needed> {
    let mut branches = vec![sequence(rest, nesting)?];
    while take(rest, "|") {
        branches.push(sequence(rest, nesting)?);
    }
    Some(Needed::Any(branches))
}

fn sequence(rest: &mut Chars, nesting: usize) -> Option<Needed> {
    let (mut parts, mut run) = (Vec::new(), String::new());
    while !rest.as_str().starts_with(['|', ')']) {
        let Some(first) = rest.next() else { break };
        let (literal, group) = match first {
            '(' => (None, group(rest, nesting + 1)?),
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
            parts.extend(word(&run));
            run.clear();
        }
    }
    parts.extend(word(&run));
    Some(Needed::All(parts))
}

/// The end of a run of literal text. The standard library searches fastest for up to 32 bytes.
fn word(run: &str) -> Option<Needed> {
    (run.len() > 2)
        .then(|| Needed::Literal(run[run.ceil_char_boundary(run.len().saturating_sub(32))..].to_owned()))
}

fn skip_quantifier(text: &str) -> &str {
    let inside = text
        .strip_prefix('{')
        .map(|inside| inside.trim_start_matches(|c: char| c.is_ascii_digit() || c == ','));
    let after = inside.and_then(|rest| rest.strip_prefix('}')).or_else(|| text.strip_prefix(['*', '+', '?']));
    after.map_or(text, |after| after.strip_prefix(['+', '?']).unwrap_or(after))
}

/// What a group needs; a look-around needs nothing.
fn group(rest: &mut Chars, nesting: usize) -> Option<Option<Needed>> {
    let looks_around = ["?=", "?!", "?<=", "?<!"].iter().any(|opening| take(rest, opening));
    if !looks_around && take(rest, "?") {
        *rest = rest.as_str().trim_start_matches(|flag| FLAGS.contains(flag)).chars();
        if take(rest, ")") {
            return Some(None);
        }
        take(rest, ":").then_some(())?;
    }
    // A verb such as `(*ACCEPT)` fails here, as a quantifier with nothing before it.
    let inside = (nesting <= MAX_NESTING).then(|| choices(rest, nesting))??;
    take(rest, ")").then(|| Some(inside).filter(|_| !looks_around))
}

fn skip_class(rest: &mut Chars) -> Option<()> {
    take(rest, "^");
    take(rest, "]");
    loop {
        match rest.next()? {
            ']' => return Some(()),
            '\\' => rest.next().filter(|escaped| !"QEc".contains(*escaped)).map(drop)?,
            '[' if take(rest, ":") => {
                *rest = rest
                    .as_str()
                    .trim_start_matches(|c: char| c.is_ascii_lowercase())
                    .strip_prefix(":]")?
                    .chars()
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
        let needed =
            Sieve::new(r"^[\s]*-a[\s]+always,exit.*(-S\s+chmod\s|[,]chmod(?!at))(?:key)?$", false).unwrap();
        assert!(needed.lets_through("always,exit chmod"));
        assert!(!needed.lets_through("-a always,exit -S chown key"));
        assert!(
            ["(?x)wo rd", r"\x41word", "(*ACCEPT)word", r"\Qword"]
                .iter()
                .all(|unsure| Sieve::new(unsure, false).is_none())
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
            if let (Ok(pattern), Some(needed)) = (Pattern::new(&source), Sieve::new(&source, false)) {
                for text in ["", "a", "c", "ab", "bc", "abc", "bca", "abcc", "abbca", "abab", "ab.", "ab{", "ab]", "abcabc", "aBc"] {
                    prop_assert!(needed.lets_through(text) || pattern.is_match(text) == Ok(false), "{source} on {text}");
                }
            }
        }
    }
}

//! Splits a path into its steps.

use crate::is_plain;

const ESCAPED_DOT: &str = r"\.";

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// `.name`, `["name"]` or `['name']`.
    Key(String),
    /// `['a','b']`.
    Keys(Vec<String>),
    /// `[0]`.
    Index(usize),
    /// `[1,2]`.
    Indices(Vec<usize>),
    /// `[]` or `[:]`.
    AllIndices,
    /// `[*]` or `.*`.
    Wildcard,
    /// A dot before `[` or at the end, which selects nothing further.
    Current,
}

/// A step, and how it was written.
#[derive(Clone, Debug)]
pub struct Segment<'a> {
    pub step: Step,
    pub written: &'a str,
    /// The path from the start of this step to its end.
    pub rest: &'a str,
    /// It is a name that follows `]` without a dot.
    pub lacks_dot: bool,
}

/// Each variant holds the path from the step that cannot be read to its end.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum ParseError<'a> {
    #[error("a quoted key is not closed")]
    UnclosedQuote(&'a str),
    #[error("expected a field, a quoted key or an index at {0:?}")]
    Unexpected(&'a str),
}

/// Parses a path one step at a time, and ends after the first error.
pub fn parse(path: &str) -> impl Iterator<Item = Result<Segment<'_>, ParseError<'_>>> {
    let path = path.trim();
    let unwrapped = path.strip_prefix('{').and_then(|path| path.strip_suffix('}')).unwrap_or(path);
    let whole = unwrapped.trim().trim_start_matches('$');
    let mut unread = whole;
    std::iter::from_fn(move || {
        let rest = std::mem::take(&mut unread);
        if rest.is_empty() {
            return None;
        }
        let parsed = match rest.strip_prefix('[') {
            Some(inside) if inside.starts_with(['"', '\'']) => {
                key_list(inside).or_else(|| key_with_quotes(inside)).ok_or(ParseError::UnclosedQuote(rest))
            }
            Some(inside) => indices(inside).ok_or(ParseError::Unexpected(rest)),
            None => name(rest.strip_prefix('.').unwrap_or(rest)).ok_or(ParseError::Unexpected(rest)),
        };
        Some(parsed.map(|(step, after)| {
            unread = after;
            let lacks_dot = rest.len() < whole.len() && !rest.starts_with(['.', '[']);
            Segment { step, written: &rest[..rest.len() - after.len()], rest, lacks_dot }
        }))
    })
}

/// Reads an unquoted name, up to a bracket or a dot that is not escaped. Also returns what follows it.
fn name(text: &str) -> Option<(Step, &str)> {
    let mut ends = text.match_indices(['.', '[']).map(|(at, _)| at);
    let end = ends.find(|&at| !text[..=at].ends_with(ESCAPED_DOT)).unwrap_or(text.len());
    match text.split_at(end) {
        ("", after) => (!after.starts_with('.')).then_some((Step::Current, after)),
        ("*", after) => Some((Step::Wildcard, after)),
        (name, after) => Some((Step::Key(name.replace(ESCAPED_DOT, ".")), after)),
    }
}

/// Reads one or more quoted keys, and the closing bracket.
fn key_list(mut text: &str) -> Option<(Step, &str)> {
    let mut keys = Vec::new();
    loop {
        let quote = text.chars().next().filter(|first| matches!(first, '\'' | '"'))?;
        let (key, after) = text[1..].split_once(quote)?;
        keys.push(key.to_owned());
        match after.trim_start().split_at_checked(1)? {
            (",", more) => text = more.trim_start(),
            ("]", after) if keys.len() == 1 => return Some((Step::Key(keys.pop()?), after)),
            ("]", after) => return Some((Step::Keys(keys), after)),
            _ => return None,
        }
    }
}

/// Reads a quoted key that has its own kind of quote inside it, and the closing bracket.
fn key_with_quotes(text: &str) -> Option<(Step, &str)> {
    let (key, after) = text[1..].split_once(&format!("{}]", &text[..1]))?;
    Some((Step::Key(key.to_owned()), after))
}

/// Reads indices or a wildcard, and the closing bracket.
fn indices(text: &str) -> Option<(Step, &str)> {
    let (inside, after) = text.split_once(']')?;
    let step = match inside.trim() {
        "" | ":" => Step::AllIndices,
        "*" => Step::Wildcard,
        several if several.contains(',') => {
            Step::Indices(several.split(',').map(|index| index.trim().parse().ok()).collect::<Option<_>>()?)
        }
        one => Step::Index(one.parse().ok()?),
    };
    Some((step, after))
}

impl<'a> Segment<'a> {
    /// Returns the quote that opens this step, if it is a quoted key or a list of them.
    pub fn quote(&self) -> Option<char> {
        self.written.strip_prefix('[')?.chars().next().filter(|first| matches!(first, '\'' | '"'))
    }

    /// Reads this step as a single key, for callers that have no lists of keys and would rather refuse
    /// a typo than take it for a name. An unquoted name must then have only letters, digits, `-`, `_` and
    /// escaped dots, and after such a dot, slashes.
    pub fn strict_key(&self) -> Result<String, ParseError<'a>> {
        if let Some(quote) = self.quote() {
            let key = self.written[2..self.written.len() - 1].strip_suffix(quote);
            return key.map(str::to_owned).ok_or(ParseError::UnclosedQuote(self.rest));
        }
        let Step::Key(key) = &self.step else { return Err(ParseError::Unexpected(self.rest)) };
        let first_escape = self.written.find(ESCAPED_DOT).unwrap_or(usize::MAX);
        let is_stray = |&(at, character): &(usize, char)| match character {
            '.' => false,
            '/' => at < first_escape,
            _ => !is_plain(character) && !self.written[at..].starts_with(ESCAPED_DOT),
        };
        match self.written.char_indices().find(is_stray) {
            None => Ok(key.clone()),
            Some((1, _)) if self.written.starts_with('.') => Err(ParseError::Unexpected(self.rest)),
            Some((at, _)) => Err(ParseError::Unexpected(&self.rest[at..])),
        }
    }
}

//! Why a text could not be read.

use std::fmt;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Error {
    /// Counted from 1. It is 0 if the fault was found after parsing, when lines are no longer known.
    pub line: u32,
    pub kind: ErrorKind,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ErrorKind {
    #[error("it is not valid YAML or JSON{hint}")]
    Syntax { hint: &'static str },
    #[error("an alias refers to what holds it")]
    RecursiveAlias,
    #[error("it is over the limit of {depth} levels, or of {aliased} values added by aliases")]
    TooComplex { depth: usize, aliased: usize },
    #[error("it is over the limit of {0} values")]
    TooManyValues(usize),
    #[error("it has more documents than the limit of {0}")]
    TooManyDocuments(usize),
    #[error("a key is not text")]
    KeyNotText,
    #[error("a key is repeated")]
    RepeatedKey,
    #[error("a key or value has the wrong type")]
    WrongType,
}

impl Error {
    /// Reports a syntax error, with a hint if the lines near it show a common cause.
    pub(crate) fn syntax(text: &str, line: usize, lines_before: u32) -> Self {
        let nearby = || text.lines().skip(line.saturating_sub(2)).take(3);
        let hint = if nearby().any(|line| line.trim_start_matches(' ').starts_with('\t')) {
            "; YAML is indented with spaces, not tabs"
        } else if nearby().any(|line| line.contains('\u{a0}')) {
            "; look for a no-break space"
        } else {
            ""
        };
        Self { line: lines_before + line as u32, kind: ErrorKind::Syntax { hint } }
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self { line: 0, kind }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.kind, self.line) {
            (ErrorKind::Syntax { hint }, line) => write!(out, "there is a syntax error at line {line}{hint}"),
            (kind, 0) => kind.fmt(out),
            (kind, line) => write!(out, "{kind}, at line {line}"),
        }
    }
}

impl serde::de::Error for Error {
    /// Drops serde's message, because it quotes the value.
    fn custom<T: fmt::Display>(_: T) -> Self {
        ErrorKind::WrongType.into()
    }
}

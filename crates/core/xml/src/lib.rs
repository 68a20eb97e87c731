//! A read-only XML tree for documents of tens of megabytes, of which a scan reads a small part.
//!
//! A [`Document`] keeps its text and one small record for each element and attribute. Character data
//! is decoded, and namespaces are resolved, only when asked for. An [`Element`] knows its own bytes,
//! so result files can quote the source without serialising it again.

mod document;
mod element;
mod escape;

pub use document::{Document, MAX_BYTES, MAX_DEPTH};
pub use element::{Element, Piece};
pub use escape::Escaped;

/// A problem in a document, with the file and line where it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Error {
    place: String,
    problem: String,
}

impl Error {
    /// Builds an error. `place` is a file's name, with its line if that is known.
    pub fn new(place: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { place: place.into(), problem: problem.into() }
    }

    /// The file and line.
    pub fn place(&self) -> &str {
        &self.place
    }
}

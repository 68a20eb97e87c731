//! The error of one step of an evaluation.

/// Why a value could not be computed or compared. It makes an error of the tests that depend on the value,
/// and the evaluation goes on. Each message is written for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    /// Reading an element of the document, or following a reference in it.
    #[error("{0}")]
    Content(String),
    /// Collecting an object whose items a variable needs.
    #[error("{0}")]
    Collect(String),
    /// Converting a value to a datatype, or applying an operation to it.
    #[error("{0}")]
    Compare(String),
    /// Compiling or running a regular expression.
    #[error("{0}")]
    Regex(String),
    #[error("{what} grew past the limit of {mebibytes} MiB")]
    MemoryLimit { what: &'static str, mebibytes: u32 },
    #[error("a variable grew past the limit of {values} values or {mebibytes} MiB")]
    VariableLimit { values: usize, mebibytes: usize },
}

impl From<stanchion_xml::Error> for EvalError {
    fn from(error: stanchion_xml::Error) -> Self {
        Self::Content(error.to_string())
    }
}

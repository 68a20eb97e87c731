//! Why an exception could not be read.

use crate::FileError;

#[derive(Debug, thiserror::Error)]
pub enum ExceptionError {
    #[error(transparent)]
    File(#[from] FileError),
    /// Holds the file and line of the document.
    #[error("{0}: {1}")]
    Invalid(String, InvalidException),
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidException {
    #[error("an exception has `kind: RuleException`, and a spec")]
    NoKind,
    #[error("this is of kind {0}, and there is no RuleException")]
    OtherKind(String),
    #[error("it has no spec")]
    NoSpec,
    #[error(transparent)]
    Field(#[from] serde_json::Error),
    #[error("it needs a rule and a reason")]
    NoRuleOrReason,
    #[error("each of its objects needs a kind, a namespace or a name")]
    EmptySelector,
    #[error(r#"it needs objects or nodes; for everything, write objects: [{{name: "*"}}] or nodes: ["*"]"#)]
    CoversNothing,
    #[error("write expires as 2030-12-31 or 2030-12-31T12:00:00Z")]
    Expiry,
}

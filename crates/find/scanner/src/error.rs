//! Why a scan could not run. What cannot be read from a target is a verdict, and not one of these.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ScanError {
    #[error("cannot open the root directory {}", .0.display())]
    OpenRoot(PathBuf, #[source] std::io::Error),
    #[error(transparent)]
    Content(#[from] stanchion_scap::Error),
    /// Holds a line for each profile that could be chosen.
    #[error("the content selects no rule by itself; choose a --profile{0}")]
    NoProfile(String),
    #[error("the profile selects no rule that is not skipped, so there is nothing to check")]
    NoRules,
    #[error("the rule {rule} needs a value; give it as --set {variable}=VALUE")]
    UnsetVariable { rule: String, variable: String },
    #[error("the rule {0}")]
    CompileRule(String, #[source] stanchion_rules::CompileError),
    #[error(transparent)]
    TranslateNodeRules(stanchion_rules::TranslateError),
    #[error("the scan was stopped")]
    Stopped,
}

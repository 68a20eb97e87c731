//! Why content could not be turned into API objects.

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error(transparent)]
    Content(#[from] stanchion_scap::Error),
    #[error("it holds no XCCDF benchmark")]
    NoBenchmark,
    #[error("the rule {0}: {1}")]
    ConvertRule(String, serde_json::Error),
    #[error("two rules are named {0}")]
    DuplicateRule(String),
    #[error("two profiles are named {0}")]
    DuplicateProfile(String),
}

#[derive(Debug, thiserror::Error)]
pub enum ChecklistError {
    #[error("the profile selects no rule")]
    NoRules,
    #[error("the results of {0} and {1} would have one name; disable either")]
    NameClash(String, String),
}

//! How far an install has come, by its `Completed` condition.

use compact_str::CompactString;
use serde::Deserialize;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(from = "Vec<Condition>")]
pub enum Phase {
    #[default]
    Preparing,
    Installing,
    Finished,
}

#[derive(Deserialize)]
struct Condition {
    r#type: Option<CompactString>,
    reason: Option<CompactString>,
}

impl From<Vec<Condition>> for Phase {
    fn from(conditions: Vec<Condition>) -> Self {
        let completed = conditions.iter().find(|condition| condition.r#type.as_deref() == Some("Completed"));
        match completed.and_then(|condition| condition.reason.as_deref()) {
            Some("InstallationInProgress" | "ClusterAlreadyInstalling") => Self::Installing,
            Some("InstallationCompleted" | "InstallationFailed") => Self::Finished,
            _ => Self::Preparing,
        }
    }
}

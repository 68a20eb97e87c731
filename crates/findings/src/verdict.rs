use std::fmt;

use serde::{Deserialize, Serialize};

/// XCCDF's rule results, under XCCDF's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    /// Something that the rule needs could not be read or evaluated.
    Error,
    /// The rule needs something that this kind of target cannot show.
    Unknown,
    NotApplicable,
    /// The rule has no automatic check.
    NotChecked,
    NotSelected,
    /// The rule was checked, but does not count.
    Informational,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Error => "error",
            Self::Unknown => "unknown",
            Self::NotApplicable => "notapplicable",
            Self::NotChecked => "notchecked",
            Self::NotSelected => "notselected",
            Self::Informational => "informational",
        }
    }

    /// Whether the rule's check ran, whatever came of it.
    pub fn is_evaluated(self) -> bool {
        !matches!(self, Self::NotApplicable | Self::NotChecked | Self::NotSelected)
    }

    /// Whether this verdict keeps a target from being compliant.
    pub fn is_problem(self) -> bool {
        matches!(self, Self::Fail | Self::Error | Self::Unknown)
    }
}

/// Ordered from least to most severe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Unknown,
    Info,
    Low,
    Medium,
    High,
}

impl Severity {
    pub const ALL: [Self; 5] = [Self::Unknown, Self::Info, Self::Low, Self::Medium, Self::High];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Info => "info",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.as_str())
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.as_str())
    }
}

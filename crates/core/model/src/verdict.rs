//! A rule's verdict and severity, under XCCDF's names.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

/// XCCDF's rule results, under XCCDF's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[derive(Display, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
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
        self.into()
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

/// How serious a rule's failure is, ordered from least to most severe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[derive(Display, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    #[default]
    Unknown,
    Info,
    Low,
    Medium,
    High,
}

impl Severity {
    /// Returns the severity of this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|severity| severity.as_str().eq_ignore_ascii_case(name))
    }

    pub const ALL: [Self; 5] = [Self::Unknown, Self::Info, Self::Low, Self::Medium, Self::High];

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

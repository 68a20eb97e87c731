use std::fmt;

use serde::{Deserialize, Serialize};
use stanchion_findings::{Finding, Verdict};

/// What a finding asks of its reader, the most pressing first. A rule has the first of its targets'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Fail,
    /// `error` or `unknown`.
    Undecided,
    Excepted,
    Manual,
    Informational,
    Pass,
    NotApplicable,
}

impl Status {
    pub const ALL: [Self; 7] = [
        Self::Fail,
        Self::Undecided,
        Self::Excepted,
        Self::Manual,
        Self::Informational,
        Self::Pass,
        Self::NotApplicable,
    ];

    pub fn of(finding: &Finding) -> Self {
        match finding.result {
            Verdict::Fail if finding.is_excepted() => Self::Excepted,
            Verdict::Fail => Self::Fail,
            Verdict::Error | Verdict::Unknown => Self::Undecided,
            Verdict::NotChecked => Self::Manual,
            Verdict::Informational => Self::Informational,
            Verdict::Pass => Self::Pass,
            Verdict::NotApplicable | Verdict::NotSelected => Self::NotApplicable,
        }
    }

    pub fn is_problem(self) -> bool {
        matches!(self, Self::Fail | Self::Undecided)
    }

    /// Stands for it in the page's classes and data.
    pub(crate) fn letter(self) -> char {
        match self {
            Self::Fail => 'f',
            Self::Undecided => 'u',
            Self::Excepted => 'x',
            Self::Manual => 'm',
            Self::Informational => 'i',
            Self::Pass => 'p',
            Self::NotApplicable => 'n',
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(match self {
            Self::Fail => "Fail",
            Self::Undecided => "Undecided",
            Self::Excepted => "Excepted",
            Self::Manual => "Manual",
            Self::Informational => "Info",
            Self::Pass => "Pass",
            Self::NotApplicable => "Not applicable",
        })
    }
}

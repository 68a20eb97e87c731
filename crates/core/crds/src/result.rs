//! What scans produce.

use stanchion_model::{Exception, FailingObject, Finding, Verdict};

kind! {
    /// The outcome of one rule in one scan.
    ComplianceCheckResult in "compliancecheckresults" {
        /// The rule's id in its content.
        id: String [required],
        /// PASS, FAIL, INFO, MANUAL, ERROR, NOT-APPLICABLE, or INCONSISTENT if nodes differ.
        status: CheckStatus [required],
        /// unknown, info, low, medium or high.
        severity: String [required],
        /// The rule's title, then its description.
        description: String,
        /// Why the rule matters.
        rationale: String,
        /// How to check it by hand.
        instructions: String,
        /// What to know before acting on the result.
        warnings: Vec<String>,
        /// The variables that the check reads.
        values_used: Vec<String>,
        /// Where the check did not pass, and what was expected and seen there. Secrets are redacted.
        evidence: Vec<Evidence>,
        /// The first hundred fields of objects that fail, and the first hundred that are excepted.
        objects: Vec<FailingObject>,
        /// How many there are in all.
        object_count: i64,
        /// Set if the check fails and all of the failure is excepted. The status is then MANUAL.
        exception: Option<Exception>,
    }
}

object! {
    /// The nodes that gave one status for the same reasons.
    Evidence {
        /// The status on these nodes.
        status: CheckStatus [required],
        /// The first of these nodes, by name. Empty for a Platform scan.
        nodes: Vec<String>,
        /// How many there are in all.
        node_count: i64,
        /// What was expected and what was seen, and where.
        findings: Vec<String>,
        /// The tests among those findings, in fields that a program can read.
        tests: Vec<stanchion_model::Evidence>,
    }
}

string_enum! {
    CheckStatus {
        Fail = "FAIL",
        Error = "ERROR",
        Info = "INFO",
        Manual = "MANUAL",
        NotApplicable = "NOT-APPLICABLE",
        Pass = "PASS",
        Inconsistent = "INCONSISTENT",
    } else Error
}

impl CheckStatus {
    /// Returns the API's word for a finding. An excepted failure is MANUAL, because a person has decided it.
    pub fn of(finding: &Finding) -> Self {
        match finding.result {
            Verdict::Pass => Self::Pass,
            Verdict::Fail if finding.is_excepted() => Self::Manual,
            Verdict::Fail => Self::Fail,
            Verdict::Error | Verdict::Unknown => Self::Error,
            Verdict::NotChecked => Self::Manual,
            Verdict::Informational => Self::Info,
            Verdict::NotApplicable | Verdict::NotSelected => Self::NotApplicable,
        }
    }

    /// Returns the verdict that this status stands for, on a rule that has no exception.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Pass => Verdict::Pass,
            Self::Fail => Verdict::Fail,
            Self::Info => Verdict::Informational,
            Self::Manual => Verdict::NotChecked,
            Self::NotApplicable => Verdict::NotApplicable,
            Self::Error | Self::Inconsistent => Verdict::Error,
        }
    }
}

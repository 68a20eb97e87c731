//! What scans produce.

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
        objects: Vec<crate::FailingObject>,
        /// How many there are in all.
        object_count: i64,
        /// Set if the check fails and all of the failure is excepted. The status is then MANUAL.
        exception: Option<crate::Excepted>,
    }
}

object! {
    /// The nodes that gave one status for the same reasons.
    #[derive(Default)]
    Evidence {
        /// The status on these nodes.
        status: CheckStatus [required],
        /// The first of these nodes, by name. Empty for a Platform scan.
        nodes: Vec<String>,
        /// How many there are in all.
        node_count: i64,
        /// What was expected and what was seen, and where.
        findings: Vec<String>,
    }
}

words! {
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

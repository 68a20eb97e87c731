//! Descriptions of rules and their fixes, for people to read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A rule's description, which is the same for every target. All of it is plain text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RuleInfo {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Why it matters.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub rationale: String,
    /// What to do about a failure, in words.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remedy: String,
    /// How to check it by hand.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub instructions: String,
    /// What to know before acting on it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The rule's identifiers in other lists, such as CCE numbers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub identifiers: Vec<String>,
    /// The controls that it serves, by standard: `NIST-800-53` to `["AC-6(1)"]`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub controls: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<FixInfo>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FixInfo {
    /// Its id in the content, or the name of its ComplianceRemediation.
    pub name: String,
    /// Such as `MachineConfig` or `Shell script`.
    pub kind: String,
    /// In a cluster, the remediation's `applicationState`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// Why the fix cannot be used, if it cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    pub parts: Vec<FixPart>,
}

/// A file, unit or object of a fix, decoded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FixPart {
    /// Such as `/etc/issue (mode 0644)`.
    pub title: String,
    pub text: String,
}

/// Strips the XCCDF prefix from an id, so that `xccdf_org.example_rule_no_root` becomes `no_root`.
pub fn short_id(id: &str) -> &str {
    let (kinds, prefix) = (["_rule_", "_profile_", "_value_", "_group_", "_benchmark_"], "xccdf_");
    let find = |kind: &str| Some((id.strip_prefix(prefix)?.find(kind)? + prefix.len(), kind.len()));
    let start = kinds.into_iter().filter_map(find).min();
    start.map_or(id, |(at, length)| &id[at + length..])
}

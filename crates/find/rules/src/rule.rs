//! A rule as it is written. Names and shapes are those of the Compliance Operator's CEL content, to
//! which `forEach`, `node`, `remedy` and `examples` are added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stanchion_cel::Value;
use stanchion_model::Severity;

use crate::NodeCheck;
use crate::exception::matches_id;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    /// What profiles call it. Either this or the id stands in for the other.
    pub name: String,
    pub title: String,
    pub description: String,
    pub rationale: String,
    pub remedy: String,
    pub instructions: String,
    pub warning: String,
    pub severity: String,
    /// By standard.
    pub controls: BTreeMap<String, Vec<String>>,
    pub inputs: Vec<Input>,
    pub variables: Vec<String>,
    pub expression: String,
    pub failure_reason: String,
    pub for_each: Option<ForEach>,
    #[serde(skip_serializing)]
    pub node: Option<NodeCheck>,
    #[serde(skip_serializing)]
    pub examples: Examples,
    #[serde(skip_serializing)]
    pub check_type: String,
    #[serde(skip_serializing)]
    pub scanner_type: String,
    #[serde(skip_serializing)]
    pub available_fixes: serde_json::Value,
}

impl Rule {
    pub fn severity(&self) -> Severity {
        Severity::ALL
            .into_iter()
            .find(|it| it.as_str().eq_ignore_ascii_case(&self.severity))
            .unwrap_or_default()
    }

    /// What it asks for, and how to get there.
    pub fn guidance(&self) -> String {
        format!("{}\n\n{}", self.description.trim(), self.remedy.trim()).trim().to_owned()
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Input {
    pub name: String,
    pub kubernetes_input_spec: crate::Resource,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct ForEach {
    pub resources: Vec<String>,
    /// It judges by what is absent, which a set of files cannot show.
    pub cluster_only: bool,
    pub when: String,
    pub manual_when: String,
    pub manual_reason: String,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Check {
    pub field: String,
    pub expression: String,
    pub message: String,
    pub message_expression: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Examples {
    pub pass: Vec<Value>,
    pub fail: Vec<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Profile {
    pub id: String,
    pub name: String,
    pub title: String,
    pub description: String,
    pub version: String,
    /// Accepted and ignored: a CEL profile is always Platform.
    pub product_type: String,
    pub product_name: String,
    /// Names, in which `*` stands for anything.
    pub rules: Vec<String>,
    pub values: Vec<String>,
}

impl Profile {
    pub fn has(&self, rule: &Rule) -> bool {
        self.rules.iter().any(|pattern| matches_id(pattern, &rule.name))
    }
}

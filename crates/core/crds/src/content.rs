//! Bundles, and what is parsed out of them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Conditions;

kind! {
    /// A SCAP data stream in an image. The operator turns it into Profiles, Rules and Variables.
    ProfileBundle in "profilebundles" with BundleStatus {
        /// Where the content is.
        spec: BundleSpec,
        /// Whether it could be read.
        status: BundleStatus,
    }
}

object! {
    BundleSpec {
        /// The image that holds the content, by tag or digest. It is unpacked and never run. `builtin`
        /// is the benchmark in the operator itself.
        content_image: String [required],
        /// The data stream's path in the image.
        content_file: String [required],
        /// The path of a file of CEL rules in the image.
        cel_content_file: String,
    }
}

object! {
    BundleStatus {
        /// PENDING, VALID or INVALID.
        #[schemars(extend("default" = "PENDING"))]
        data_stream_status: Option<StreamStatus>,
        /// Why the bundle is INVALID.
        error_message: String,
        /// The Ready condition.
        conditions: Conditions,
        /// The SHA-256 of the data stream that the Profiles, Rules and Variables came from, or with a CEL
        /// file, a digest of both.
        content_digest: String,
        /// How many of those objects the data stream gave.
        object_count: i64,
        /// The generation that this status describes.
        observed_generation: Option<i64>,
    }
}

string_enum! { StreamStatus { Pending = "PENDING", Valid = "VALID", Invalid = "INVALID", } else Pending }

kind! {
    /// A named choice of rules from a bundle.
    Profile in "profiles" {
        /// The XCCDF id.
        id: String [required],
        /// The profile's title.
        title: String [required],
        /// What the profile is for.
        description: String [required],
        /// The version of the benchmark that it implements.
        #[serde(default)]
        #[schemars(transform = crate::crd::without_default)]
        version: String [required],
        /// The names of the Rules that it selects.
        rules: Vec<String>,
        /// The XCCDF ids of the values that it sets.
        values: Vec<String>,
    }
}

kind! {
    /// One check from a bundle.
    Rule in "rules" {
        definition: RuleDefinition [flatten],
    }
}

object! {
    RuleDefinition {
        /// The rule's id in its content.
        id: String [required],
        /// What the rule asks for, in a line.
        title: String [required],
        /// What the rule asks for, in full.
        description: String,
        /// Why it matters.
        rationale: String,
        /// What to know before acting on it.
        warning: String,
        /// unknown, info, low, medium or high.
        severity: String,
        /// How to check it by hand.
        instructions: String,
        /// Node or Platform; empty if only a person can check it.
        check_type: String,
        /// The objects that would fix it, before variables are filled in.
        available_fixes: Vec<AvailableFix>,
        /// The engine that evaluates it.
        scanner_type: Option<ScannerType>,
        /// For a CEL rule, an expression that is true when the rule passes.
        expression: String,
        /// For a CEL rule, the resources that the expression reads.
        inputs: Vec<RuleInput>,
        /// For a CEL rule, what to say when it fails.
        failure_reason: String,
        /// For a CEL rule, checks of one object at a time, in place of the expression.
        for_each: Option<crate::ForEach>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum ScannerType {
    #[default]
    #[serde(rename = "OpenSCAP")]
    Scap,
    #[serde(rename = "CEL")]
    Cel,
}

impl ScannerType {
    /// Reads the scanner type from the annotations of a Profile or TailoredProfile.
    pub fn of(annotations: &std::collections::BTreeMap<String, String>) -> Self {
        match annotations.get(crate::keys::SCANNER_TYPE).map(String::as_str) {
            Some("CEL") => Self::Cel,
            _ => Self::Scap,
        }
    }
}

object! {
    AvailableFix {
        /// The platform that the fix is meant for.
        platform: String,
        /// How much applying it disturbs.
        disruption: String,
        /// The object to create or patch.
        #[schemars(schema_with = "crate::crd::embedded_object")]
        fix_object: Option<Value>,
    }
}

object! {
    RuleInput {
        /// The variable that holds the input in the expression.
        #[schemars(length(min = 1))]
        name: String [required],
        /// What to fetch.
        kubernetes_input_spec: KubernetesInput [required],
    }
}

object! {
    KubernetesInput {
        /// The API group; empty for the core group.
        group: String,
        /// The version within the group.
        #[schemars(length(min = 1))]
        api_version: String [required],
        /// The plural resource name.
        #[schemars(length(min = 1))]
        resource: String [required],
        /// One namespace, instead of all.
        resource_namespace: String,
        /// One object, instead of a list.
        resource_name: String,
    }
}

kind! {
    /// A rule written by the cluster's owners, in CEL.
    CustomRule in "customrules" with CustomRuleStatus {
        /// The rule.
        spec: RuleDefinition,
        /// Whether it compiles.
        status: CustomRuleStatus,
    }
}

object! {
    CustomRuleStatus {
        /// Whether the rule can be used.
        phase: Option<CustomRulePhase>,
        /// Why it cannot.
        error_message: String,
        /// When it was last compiled.
        #[schemars(schema_with = "crate::crd::time")]
        last_validation_time: Option<Timestamp>,
        /// The generation that this status describes.
        observed_generation: Option<i64>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum CustomRulePhase {
    Ready,
    Error,
}

kind! {
    /// A value that rules and fixes use, and that a TailoredProfile can set.
    Variable in "variables" {
        /// The XCCDF id.
        id: String [required],
        /// The variable's title.
        title: String [required],
        /// What a value must look like.
        r#type: VariableType [required],
        /// What it controls.
        description: String,
        /// The default.
        value: String,
        /// The values that the content suggests.
        selections: Vec<Selection>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VariableType {
    Number,
    Bool,
    #[default]
    String,
}

object! {
    Selection {
        /// The name of the choice.
        description: String,
        /// Its value.
        value: String,
    }
}

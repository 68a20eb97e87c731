//! The FreezePolicy resource as users write it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use serde::Deserialize;

use crate::catalog::Kind;
use crate::review::User;

pub const GROUP: &str = "stanchion.dev";
pub const VERSION: &str = "v1";
pub const PLURAL: &str = "freezepolicies";

pub fn policies() -> Kind {
    Kind::named(GROUP, VERSION, PLURAL)
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct FreezePolicy {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub target: Target,
    pub immutable: Vec<String>,
    pub phases: Vec<Phase>,
    pub action: Action,
    pub exempt: Exempt,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub namespace_selector: LabelSelector,
    pub object_selector: LabelSelector,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Phase {
    pub name: String,
    pub when: String,
    pub mutable: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum Action {
    #[default]
    Deny,
    Warn,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Exempt {
    pub users: Vec<String>,
    pub groups: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub conditions: Vec<PolicyCondition>,
}

/// A condition with the generation of the policy that it describes, which the other kinds do not store.
#[derive(Clone, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyCondition {
    #[serde(flatten)]
    pub condition: stanchion_crds::Condition,
    pub observed_generation: Option<i64>,
}

impl Target {
    pub fn is_secret(&self) -> bool {
        self.api_version == "v1" && self.kind == "Secret"
    }
}

impl Exempt {
    pub fn includes(&self, user: &User) -> bool {
        self.users.iter().any(|name| user.username == name)
            || user.groups.iter().any(|group| self.groups.iter().any(|name| *group == name))
    }
}

impl FreezePolicy {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }
}

//! The label, and what it means on each kind.

use serde_json::Value;

use crate::cluster::{DEFINITIONS, Kind, NAMESPACES};
use crate::object::Meta;

pub const LABEL: &str = "policy.kruise.io/delete-protection";
pub const SELECTOR: &str = "policy.kruise.io/delete-protection in (Always,Cascading)";
pub const FORBIDDEN: &str = "forbidden by ResourcesProtectionDeletion";

/// Any group with a dot can be a CRD's, which may have replicas. This one is known to have none.
pub const INGRESS_GROUP: &str = "networking.k8s.io";

/// Kubernetes copies a Service's labels to these, and must stay free to delete them.
pub const COPIES: [(&str, &[&str]); 2] = [
    ("endpoints.kubernetes.io/managed-by", &["endpoint-controller"]),
    (
        "endpointslice.kubernetes.io/managed-by",
        &["endpointslice-controller.k8s.io", "endpointslicemirroring-controller.k8s.io"],
    ),
];

/// From the weaker to the stronger.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Protection {
    Cascading,
    Always,
}

impl Protection {
    pub fn named(value: &str) -> Option<Self> {
        match value {
            "Always" => Some(Self::Always),
            "Cascading" => Some(Self::Cascading),
            _ => None,
        }
    }

    /// None for an object that is already being deleted.
    pub fn of(meta: &Meta) -> Option<Self> {
        Self::named(meta.labels.protection.as_deref()?).filter(|_| !meta.is_terminating() && !is_copy(meta))
    }

    /// Whether some state of an object of this kind would have its deletion refused.
    pub fn can_hold(self, kind: &Kind) -> bool {
        self == Self::Always
            || kind.has_subresource("scale")
            || kind.group.contains('.') && kind.group != INGRESS_GROUP
            || is_container(&kind.resource())
    }
}

pub fn is_copy(meta: &Meta) -> bool {
    let managers = [&meta.labels.endpoints_manager, &meta.labels.slice_manager];
    managers
        .iter()
        .zip(COPIES)
        .any(|(manager, (_, known))| manager.as_deref().is_some_and(|is| known.contains(&is)))
}

/// Whether deleting one removes objects that name no owner.
pub fn is_container(resource: &str) -> bool {
    resource == NAMESPACES || resource == DEFINITIONS
}

pub fn spec_replicas(object: &Value) -> Option<i64> {
    object["spec"]["replicas"].as_i64()
}

//! The kinds that fixes may write, and where the API serves them.

use anyhow::ensure;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use stanchion_crds::{Address, names};

/// A fix wants to write a kind that is not on the list.
#[derive(Debug, thiserror::Error)]
#[error("fixes may not write {0}; to allow that, add it to the chart's operator.remediationKinds")]
pub(crate) struct KindNotAllowed(String);

/// The kinds that fixes may write. Each is `RESOURCE.GROUP`, `*.GROUP`, or a resource of the core group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kinds(Vec<String>);

impl Kinds {
    /// The kinds that the ocp4 and rhcos4 content configures.
    pub const DEFAULT: &str = "machineconfigs.machineconfiguration.openshift.io,\
        kubeletconfigs.machineconfiguration.openshift.io,apiservers.config.openshift.io,\
        oauths.config.openshift.io,projects.config.openshift.io,ingresscontrollers.operator.openshift.io,\
        kubeapiservers.operator.openshift.io,openshiftapiservers.operator.openshift.io,\
        prometheusrules.monitoring.coreos.com,templates.template.openshift.io";

    /// Checks that fixes may write this resource.
    pub(crate) fn permit(&self, resource: &str, group: &str) -> Result<(), KindNotAllowed> {
        let full = if group.is_empty() { resource.into() } else { format!("{resource}.{group}") };
        let allows = |allowed: &String| *allowed == full || allowed.strip_prefix("*.") == Some(group);
        if self.0.iter().any(allows) { Ok(()) } else { Err(KindNotAllowed(full)) }
    }
}

impl std::str::FromStr for Kinds {
    type Err = anyhow::Error;

    fn from_str(list: &str) -> anyhow::Result<Self> {
        let kinds: Vec<_> =
            list.split(',').map(|kind| kind.trim().to_lowercase()).filter(|kind| !kind.is_empty()).collect();
        for kind in &kinds {
            let is_valid = names::is_valid(kind.strip_prefix("*.").unwrap_or(kind));
            ensure!(is_valid, "{kind:?} is not RESOURCE.GROUP, *.GROUP or a resource of the core group");
            ensure!(
                kind != "secrets",
                "a fix cannot write Secrets: what it replaces is kept in an annotation"
            );
        }
        Ok(Self(kinds))
    }
}

impl std::fmt::Display for Kinds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.join(","))
    }
}

/// The path of the discovery document for the object's group and version.
pub fn group_path(address: &Address) -> String {
    format!("/{}/{}", if address.group().is_empty() { "api" } else { "apis" }, address.api_version)
}

/// The path to create the object at, or `None` if its kind needs a namespace and it has none.
pub fn collection_path(address: &Address, resource: &APIResource) -> Option<String> {
    let (group, plural) = (group_path(address), &resource.name);
    match (resource.namespaced, address.namespace.as_str()) {
        (true, "") => None,
        (true, namespace) => Some(format!("{group}/namespaces/{namespace}/{plural}")),
        (false, _) => Some(format!("{group}/{plural}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_listed_is_permitted() {
        let kinds: Kinds = "ConfigMaps, *.example.test,,oauths.config.openshift.io".parse().unwrap();
        let permitted = |(resource, group)| kinds.permit(resource, group).is_ok();
        assert!(
            [("configmaps", ""), ("any", "example.test"), ("oauths", "config.openshift.io")]
                .into_iter()
                .all(permitted)
        );
        assert!(
            ![("secrets", ""), ("configmaps", "other.test"), ("any", "sub.example.test")]
                .into_iter()
                .any(permitted)
        );
        for wrong in ["*", "*.", "secrets", "apps/v1"] {
            assert!(wrong.parse::<Kinds>().is_err(), "{wrong}");
        }
    }
}

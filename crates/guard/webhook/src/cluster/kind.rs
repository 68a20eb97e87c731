//! A kind that the cluster serves, and the paths of its objects.

use crate::review::{api_version, qualified};

pub const NAMESPACES: &str = "namespaces";
pub const PODS: &str = "pods";
pub const CLAIMS: &str = "persistentvolumeclaims";
pub const VOLUMES: &str = "persistentvolumes";
pub const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";

/// One resource of the API, as discovery describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kind {
    pub group: String,
    pub plural: String,
    pub kind: String,
    /// The served versions. Objects are read in the first.
    pub versions: Vec<String>,
    pub namespaced: bool,
    pub verbs: Vec<String>,
    pub subresources: Vec<String>,
}

impl Kind {
    /// The kind of CustomResourceDefinitions.
    pub fn definitions() -> Self {
        Self::named("apiextensions.k8s.io", "v1", "customresourcedefinitions")
    }

    /// The kind of PersistentVolumes.
    pub fn volumes() -> Self {
        Self::named("", "v1", VOLUMES)
    }

    pub fn is_volume(&self) -> bool {
        self.group.is_empty() && self.plural == VOLUMES
    }

    /// A kind with just enough filled in to build its paths.
    pub fn named(group: &str, version: &str, plural: &str) -> Self {
        Self { group: group.into(), plural: plural.into(), versions: vec![version.into()], ..Self::default() }
    }

    /// The plural with its group, as in `deployments.apps`.
    pub fn resource(&self) -> String {
        qualified(&self.plural, &self.group)
    }

    /// The version that objects are read in.
    pub fn version(&self) -> &str {
        self.versions.first().map_or("", String::as_str)
    }

    pub fn api_version(&self) -> String {
        api_version(&self.group, self.version())
    }

    /// The path of the kind's list. An empty `namespace` means all namespaces, or a cluster-scoped kind.
    pub fn collection(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope =
            if namespace.is_empty() { String::new() } else { format!("namespaces/{}/", segment(namespace)) };
        format!("/{root}/{}/{scope}{}", self.api_version(), self.plural)
    }

    /// The path of one object.
    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), segment(name))
    }

    pub fn has_verb(&self, verb: &str) -> bool {
        self.verbs.iter().any(|served| served == verb)
    }

    pub fn has_subresource(&self, name: &str) -> bool {
        self.subresources.iter().any(|served| served == name)
    }

    /// Whether the group is outside those that the Kubernetes project keeps for itself.
    pub fn is_third_party(&self) -> bool {
        self.group.contains('.') && !self.group.ends_with(".k8s.io")
    }
}

/// Escapes a name for use in a path. The names of roles and of owners can hold any character.
fn segment(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_inside_their_path_segment() {
        assert_eq!(
            Kind::named("", "v1", "pods").path("a", "../b c?d"),
            "/api/v1/namespaces/a/pods/..%2Fb%20c%3Fd"
        );
    }
}

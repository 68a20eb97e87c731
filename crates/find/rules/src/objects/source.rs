//! Where objects come from.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stanchion_cel::Value;

use crate::schema::{self, Flaw};
use crate::spelling::folded;
use crate::yaml::Located;

/// A cluster, or files.
pub trait Source {
    /// Whether what is not here does not exist.
    fn is_cluster(&self) -> bool;

    /// An object that is asked for by name and does not exist is no gap: nothing is visited.
    fn each(&mut self, resource: &Resource, visit: &mut dyn FnMut(&Object)) -> Result<(), Gap>;

    /// Each kubelet's live configuration, with the `kind` and `metadata` of its node.
    fn each_kubelet(&mut self, visit: &mut dyn FnMut(&Object)) -> Result<(), Gap>;

    /// Objects of custom kinds, any of which may describe pods. In a cluster, those pods stand for them.
    fn each_custom_object(&mut self, _visit: &mut dyn FnMut(&Object)) {}
}

/// Why not everything was visited.
#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    /// The cluster has no such kind.
    NotServed(String),
    /// Its provider keeps that to itself.
    Hidden(String),
    /// The rule misspells a resource, or asks for it in a way that it is not served.
    Mistaken(String),
    Failed(String),
}

#[derive(Clone, Debug)]
pub struct Object {
    pub(crate) content: Located,
    pub(crate) file: Option<Arc<str>>,
    /// Why the API server would refuse it.
    pub(crate) flaw: Option<Arc<Flaw>>,
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self { content: Located { value, ..Located::default() }, file: None, flaw: None }
    }
}

impl Object {
    pub fn value(&self) -> &Value {
        &self.content.value
    }

    pub fn kind(&self) -> &str {
        self.value().text_at(&["kind"])
    }

    pub fn namespace(&self) -> &str {
        self.value().text_at(&["metadata", "namespace"])
    }

    pub fn name(&self) -> &str {
        let metadata = self.value().at(&["metadata"]);
        metadata.at(&["name"]).as_str().unwrap_or_else(|| metadata.text_at(&["generateName"]))
    }
}

/// A list of objects, or one of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Resource {
    pub group: String,
    pub api_version: String,
    pub resource: String,
    pub resource_namespace: String,
    pub resource_name: String,
}

impl Resource {
    pub fn all(group: &str, version: &str, plural: &str) -> Self {
        Self { group: group.into(), api_version: version.into(), resource: plural.into(), ..Self::default() }
    }

    /// In one spelling, so that equal lists are equal, and with nothing that could change a URL's meaning.
    pub(crate) fn checked(&self) -> Result<Self, String> {
        let (group, version) = self.api_version.split_once('/').unwrap_or((&self.group, &self.api_version));
        let plural = self.resource.to_lowercase();
        let checked =
            Self { group: group.into(), api_version: version.into(), resource: plural, ..self.clone() };
        let is_plain = |part: &str| !part.contains(['/', '?', '#', '%', ' ']) && !part.starts_with('.');
        let parts = [group, version, &self.resource, &self.resource_namespace, &self.resource_name];
        if version.is_empty() || self.resource.is_empty() || !parts.into_iter().all(is_plain) {
            return Err(format!("{self} does not name a resource by its group, version and plural"));
        }
        if !schema::has_resource(group, &checked.resource)
            && let Some(meant) = schema::intended_kind(&group.to_lowercase(), &checked.resource)
        {
            return Err(format!(
                "Kubernetes has no resource {}; did you mean {}/{}?",
                checked.whole_list(),
                meant.api_version,
                meant.plural
            ));
        }
        Ok(checked)
    }

    pub fn path(&self) -> String {
        let mut path = match self.group.as_str() {
            "" => format!("/api/{}", self.api_version),
            group => format!("/apis/{group}/{}", self.api_version),
        };
        if !self.resource_namespace.is_empty() {
            path += &format!("/namespaces/{}", self.resource_namespace);
        }
        format!("{path}/{}/{}", self.resource, self.resource_name).trim_end_matches('/').to_owned()
    }

    /// Files have no discovery, so plurals are told by English spelling. `kind` is in lower case.
    pub(crate) fn is_of(&self, group: &str, kind: &str) -> bool {
        self.group == group && {
            let (plural, kind) = (folded(&self.resource), folded(kind));
            plural.strip_prefix(&kind).is_some_and(|ending| ["", "s", "es"].contains(&ending))
                || kind.strip_suffix('y').is_some_and(|stem| plural.strip_prefix(stem) == Some("ies"))
        }
    }

    /// An object in a file that names no namespace could end up in any.
    pub(crate) fn selects(&self, object: &Object) -> bool {
        let (namespace, name) = (&self.resource_namespace, &self.resource_name);
        (namespace.is_empty() || [namespace, ""].contains(&object.namespace()))
            && (name.is_empty() || name == object.name())
    }

    pub(crate) fn whole_list(&self) -> Self {
        Self::all(&self.group, &self.api_version, &self.resource)
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.path())
    }
}

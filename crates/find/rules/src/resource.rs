//! Names a list of Kubernetes objects, or one object.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::schema;
use crate::spelling::fold_name;

#[derive(Debug, thiserror::Error)]
pub enum ResourceError {
    #[error("{0} does not name a resource by its group, version and plural")]
    Malformed(String),
    #[error("Kubernetes has no resource {path}; did you mean {api_version}/{plural}?")]
    Misspelt { path: String, api_version: &'static str, plural: &'static str },
}

/// A list of objects, or one of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Resource {
    pub group: String,
    pub api_version: String,
    pub resource: String,
    pub resource_namespace: String,
    pub resource_name: String,
}

impl Resource {
    /// Names every object of a resource, in all namespaces.
    pub fn all(group: &str, version: &str, plural: &str) -> Self {
        Self { group: group.into(), api_version: version.into(), resource: plural.into(), ..Self::default() }
    }

    /// Returns the resource in one spelling, so that equal lists compare equal. Refuses a misspelt built-in
    /// resource, and any character that could change a URL's meaning.
    pub(crate) fn validated(&self) -> Result<Self, ResourceError> {
        let (group, version) = self.api_version.split_once('/').unwrap_or((&self.group, &self.api_version));
        let plural = self.resource.to_lowercase();
        let normalized =
            Self { group: group.into(), api_version: version.into(), resource: plural, ..self.clone() };
        let is_plain = |part: &str| !part.contains(['/', '?', '#', '%', ' ']) && !part.starts_with('.');
        let parts = [group, version, &self.resource, &self.resource_namespace, &self.resource_name];
        if version.is_empty() || self.resource.is_empty() || !parts.into_iter().all(is_plain) {
            return Err(ResourceError::Malformed(self.path()));
        }
        if !schema::has_resource(group, &normalized.resource)
            && let Some(meant) = schema::intended_kind(&group.to_lowercase(), &normalized.resource)
        {
            let schema::Kind { api_version, plural, .. } = meant;
            return Err(ResourceError::Misspelt {
                path: normalized.whole_list().path(),
                api_version,
                plural,
            });
        }
        Ok(normalized)
    }

    /// Returns the URL path at which the API server serves this list or object.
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

    /// Whether this resource is the plural of a kind. Files have no API discovery, so English spelling
    /// decides.
    pub(crate) fn holds_kind(&self, group: &str, kind: &str) -> bool {
        self.group == group && {
            let (plural, kind) = (fold_name(&self.resource), fold_name(kind));
            plural.strip_prefix(&kind).is_some_and(|ending| ["", "s", "es"].contains(&ending))
                || kind.strip_suffix('y').is_some_and(|stem| plural.strip_prefix(stem) == Some("ies"))
        }
    }

    /// Returns the same resource without its namespace and name.
    pub(crate) fn whole_list(&self) -> Self {
        Self::all(&self.group, &self.api_version, &self.resource)
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.path())
    }
}

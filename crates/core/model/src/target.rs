//! What a scan looked at, and how targets that share a name are told apart.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

const SHORT_ID_LENGTH: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub kind: TargetKind,
    /// A host name, a directory, an API server's address, the paths of manifests, or a name given to it.
    pub name: String,
    /// Which machine, image or cluster it is, as `SCHEME:VALUE`. A node has the id of its cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Shown in place of the name if another target has the same one.
    #[serde(skip)]
    qualified_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TargetKind {
    Host,
    Root,
    Cluster,
    Manifests,
}

impl Target {
    pub fn new(kind: TargetKind, name: String, id: Option<String>) -> Self {
        Self { kind, name, id, qualified_name: None }
    }

    /// Gives the target a name that the user chose. An id that was only inferred from its location is
    /// dropped.
    pub fn renamed(self, name: String) -> Self {
        let is_kept = self.has_own_id();
        Self::new(self.kind, name, self.id.filter(|_| is_kept))
    }

    /// Returns the name to show. After [`Self::qualify`], no other target of the report has the same label.
    pub fn label(&self) -> &str {
        self.qualified_name.as_deref().unwrap_or(&self.name)
    }

    /// Whether the two are known to be different machines or clusters, whatever their names.
    pub fn is_other_than(&self, other: &Self) -> bool {
        self.has_own_id() && self.scheme() == other.scheme() && self.id != other.id
    }

    /// Returns the names that more than one target has. Ids of different schemes cannot be compared, so
    /// results of one machine from two scanners, or with and without an id, count as one target.
    pub fn shared_names<'t>(targets: impl IntoIterator<Item = &'t Self>) -> BTreeSet<String> {
        let mut first_ids = HashMap::new();
        let has_another_id = |target: &&'t Self| {
            *first_ids.entry((&target.name, target.scheme())).or_insert(&target.id) != &target.id
        };
        targets.into_iter().filter(has_another_id).map(|target| target.name.clone()).collect()
    }

    /// Adds the end of the id to the label, if the name is among the shared ones.
    pub fn qualify(&mut self, shared_names: &BTreeSet<String>) {
        self.qualified_name = self.id.as_ref().filter(|_| shared_names.contains(&self.name)).map(|id| {
            let start = id.char_indices().rev().nth(SHORT_ID_LENGTH - 1).map_or(0, |(start, _)| start);
            format!("{} ({})", self.name, &id[start..])
        });
    }

    /// Whether the id comes from the machine or cluster itself, rather than from its location.
    fn has_own_id(&self) -> bool {
        matches!(self.scheme(), Some("machine" | "cluster"))
    }

    /// Returns the part of the id before the colon.
    fn scheme(&self) -> Option<&str> {
        self.id.as_deref()?.split(':').next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(ids: &[Option<&str>]) -> Vec<String> {
        let target = |id: &Option<&str>| Target::new(TargetKind::Host, "web".into(), id.map(Into::into));
        let mut targets: Vec<_> = ids.iter().map(target).collect();
        let shared = Target::shared_names(&targets);
        targets.iter_mut().for_each(|target| target.qualify(&shared));
        targets.iter().map(|target| target.label().to_owned()).collect()
    }

    #[test]
    fn a_name_is_qualified_only_when_two_ids_of_one_scheme_differ() {
        let (one, two) = (Some("machine:0011111111"), Some("machine:0022222222"));
        assert_eq!(labels(&[one, one, None, Some("mac:02:00")]), ["web"; 4]);
        assert_eq!(
            labels(&[one, two, one, None]),
            ["web (11111111)", "web (22222222)", "web (11111111)", "web"]
        );
    }
}

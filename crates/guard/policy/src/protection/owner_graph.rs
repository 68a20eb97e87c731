//! Models the garbage collector. An object is removed with its namespace, with its CRD, and with the last of
//! its owners. A volume is also removed with its claim.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use crate::catalog::{CLAIMS, Catalog, DEFINITIONS, Kind, NAMESPACES, VOLUMES, could_be_custom};
use crate::object::Meta;
use crate::review::{DeleteOptions, split_api_version};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    /// The resource with its group, as in `deployments.apps`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub fn new(resource: &str, namespace: &str, name: &str) -> Self {
        Self { resource: resource.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(resource: &str, meta: &Meta) -> Self {
        Self::new(resource, &meta.namespace, &meta.name)
    }

    /// The owner called `name`, of `kind`, that `dependent` refers to.
    pub fn of_owner(kind: &Kind, dependent: &Meta, name: &str) -> Self {
        Self::new(&kind.resource(), if kind.namespaced { &dependent.namespace } else { "" }, name)
    }

    /// The namespace that the object is in, or that it is.
    pub fn own_namespace(&self) -> &str {
        if self.resource == NAMESPACES { &self.name } else { &self.namespace }
    }

    /// False where namespaces rule it out: nothing in a namespace owns anything outside it.
    pub fn could_be_ancestor_of(&self, other: &Self) -> bool {
        let namespace = self.own_namespace();
        namespace.is_empty()
            || other.namespace == namespace
            || other.resource == VOLUMES
            || other.namespace.is_empty() && self.resource == NAMESPACES
    }

    /// Whether an object of this kind could have this id. Owner references are not validated, and the API
    /// server answers 400 to an impossible name.
    pub fn is_valid_for(&self, kind: &Kind) -> bool {
        !self.name.contains(['/', '%'])
            && !matches!(self.name.as_str(), "" | "." | "..")
            && kind.namespaced != self.namespace.is_empty()
    }

    /// The object's namespace, and its CRD unless it is built in.
    pub fn containers(&self) -> impl Iterator<Item = Self> {
        let namespace = (!self.namespace.is_empty()).then(|| Self::new(NAMESPACES, "", &self.namespace));
        let definition = could_be_custom(&self.resource).then(|| Self::new(DEFINITIONS, "", &self.resource));
        namespace.into_iter().chain(definition)
    }
}

/// Formats the id as kubectl's arguments.
impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.resource, self.name)?;
        if self.namespace.is_empty() { Ok(()) } else { write!(out, " -n {}", self.namespace) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub id: Id,
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Live {
        uid: String,
        owners: Vec<Owner>,
        /// The claim that a volume is bound to.
        claim: Option<Box<Owner>>,
    },
    /// Missing, or already being deleted.
    Gone,
    /// The guard may not read its kind, so it is assumed to exist and to have no owner.
    Unreadable,
}

impl Node {
    /// Builds an object's node. An owner of an unknown kind gets an empty `resource`.
    pub fn new(meta: &Meta, catalog: &Catalog) -> Self {
        if meta.is_terminating() {
            return Self::Gone;
        }
        let owners = meta.owner_references.iter().map(|owner| {
            let id = match catalog.kind(split_api_version(&owner.api_version).0, &owner.kind) {
                Some(kind) => Id::of_owner(kind, meta, &owner.name),
                None => Id::new("", "", &owner.name),
            };
            Owner { id, uid: owner.uid.clone() }
        });
        let claim = meta.claim.as_ref().map(|claim| {
            Box::new(Owner { id: Id::new(CLAIMS, &claim.namespace, &claim.name), uid: claim.uid.clone() })
        });
        Self::Live { uid: meta.uid.clone(), owners: owners.collect(), claim }
    }

    pub fn owners(&self) -> &[Owner] {
        if let Self::Live { owners, .. } = self { owners } else { &[] }
    }
}

#[derive(Default)]
pub struct OwnerGraph {
    pub nodes: HashMap<Id, Node>,
}

impl OwnerGraph {
    /// `id` and its owners, claim, namespace and CRD, transitively. Those not yet in `nodes` are included.
    pub fn with_ancestors(&self, id: &Id) -> BTreeSet<Id> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![id.clone()]);
        while let Some(id) = pending.pop() {
            if !found.contains(&id) {
                pending
                    .extend(id.containers().chain(self.owners_and_claim(&id).map(|owner| owner.id.clone())));
                found.insert(id);
            }
        }
        found
    }

    /// Those of [`Self::with_ancestors`] that are not in the graph yet.
    pub fn unread_ancestors<'a>(&'a self, id: &Id) -> impl Iterator<Item = Id> + use<'a> {
        self.with_ancestors(id).into_iter().filter(|ancestor| !self.nodes.contains_key(ancestor))
    }

    pub fn owners(&self, id: &Id) -> &[Owner] {
        self.nodes.get(id).map_or(&[], Node::owners)
    }

    pub fn owners_and_claim<'a>(&'a self, id: &Id) -> impl Iterator<Item = &'a Owner> + use<'a> {
        self.owners(id).iter().chain(self.claim(id))
    }

    fn claim(&self, id: &Id) -> Option<&Owner> {
        if let Some(Node::Live { claim, .. }) = self.nodes.get(id) { claim.as_deref() } else { None }
    }

    /// Whether deleting `deleted` would remove `id`. With `orphans`, its direct dependents are left alone.
    pub fn would_remove(&self, deleted: &Id, orphans: bool, id: &Id) -> bool {
        let mut remaining = self.with_ancestors(id);
        let mut removed = BTreeSet::from_iter(remaining.take(deleted));
        loop {
            let is_collected = |id: &Id| {
                let mut living = self.owners(id).iter().filter(|owner| self.exists(owner)).peekable();
                id.containers().any(|container| removed.contains(&container))
                    || self.claim(id).is_some_and(|claim| self.exists(claim) && removed.contains(&claim.id))
                    || living.peek().is_some()
                        && living
                            .all(|owner| removed.contains(&owner.id) && !(orphans && owner.id == *deleted))
            };
            let next: Vec<_> = remaining.extract_if(.., is_collected).collect();
            if next.is_empty() {
                return removed.contains(id);
            }
            removed.extend(next);
        }
    }

    /// Whether the owner still exists with the uid that is referred to. An unread owner is assumed to.
    fn exists(&self, owner: &Owner) -> bool {
        match self.nodes.get(&owner.id) {
            Some(Node::Live { uid, .. }) => *uid == owner.uid,
            Some(Node::Gone) => false,
            Some(Node::Unreadable) | None => true,
        }
    }
}

/// Whether a deletion leaves the object's dependents alone, by the API server's order of precedence.
pub fn orphans_dependents(options: &DeleteOptions, resource: &str, meta: &Meta) -> bool {
    let by_finalizer = meta.finalizers.iter().find_map(|finalizer| match finalizer.as_str() {
        "orphan" => Some(true),
        "foregroundDeletion" => Some(false),
        _ => None,
    });
    let by_policy = options.propagation_policy.as_ref().map(|policy| policy == "Orphan");
    let by_default = matches!(resource, "jobs.batch" | "replicationcontrollers");
    options.orphan_dependents.or(by_policy).or(by_finalizer).unwrap_or(by_default)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn id(name: &str) -> Id {
        match name {
            "ns" => Id::new(NAMESPACES, "", "ns"),
            "crd" => Id::new(DEFINITIONS, "", "widgets.example.com"),
            "widget" => Id::new("widgets.example.com", "ns", name),
            "claim" => Id::new(CLAIMS, "ns", name),
            "volume" => Id::new("persistentvolumes", "", name),
            "tenant" => Id::new("nodes", "", name),
            _ => Id::new("configmaps", "ns", name),
        }
    }

    fn live(name: &str, owners: impl IntoIterator<Item = impl AsRef<str>>) -> (Id, Node) {
        let owners =
            owners.into_iter().map(|owner| Owner { id: id(owner.as_ref()), uid: owner.as_ref().into() });
        (id(name), Node::Live { uid: name.into(), owners: owners.collect(), claim: None })
    }

    fn graph_of(edges: &[(&str, &[&str])]) -> OwnerGraph {
        OwnerGraph { nodes: edges.iter().map(|(name, owners)| live(name, *owners)).collect() }
    }

    #[test]
    fn an_object_goes_with_the_last_of_its_owners() {
        let mut graph = graph_of(&[("kept", &["a", "b"]), ("a", &["top"]), ("b", &["top"])]);
        assert!(graph.would_remove(&id("top"), false, &id("kept")));
        assert!(!graph.would_remove(&id("top"), true, &id("kept")));
        assert!(!graph.would_remove(&id("a"), false, &id("kept")));
        for replaced in [Node::Gone, live("namesake", [""; 0]).1] {
            graph.nodes.insert(id("b"), replaced);
            assert!(graph.would_remove(&id("a"), false, &id("kept")));
            assert!(!graph.would_remove(&id("b"), false, &id("kept")));
        }
    }

    #[test]
    fn chains_run_through_namespaces_and_crds_even_when_orphaning() {
        let graph = graph_of(&[("kept", &["widget"]), ("ns", &["tenant"])]);
        assert!(graph.would_remove(&id("crd"), true, &id("kept")));
        assert!(graph.would_remove(&id("tenant"), false, &id("kept")));
        assert!(!graph.would_remove(&id("tenant"), true, &id("kept")));
    }

    #[test]
    fn a_volume_goes_with_its_own_claim_whatever_the_policy() {
        let mut graph = graph_of(&[("claim", &["set"])]);
        let owners = vec![Owner { id: id("tenant"), uid: "tenant".into() }];
        let claim = Some(Box::new(Owner { id: id("claim"), uid: "claim".into() }));
        graph.nodes.insert(id("volume"), Node::Live { uid: "volume".into(), owners, claim });
        for (deleted, orphans, takes) in
            [("claim", true, true), ("ns", true, true), ("set", false, true), ("set", true, false)]
        {
            assert_eq!(graph.would_remove(&id(deleted), orphans, &id("volume")), takes, "{deleted}");
        }
        graph.nodes.insert(id("claim"), live("namesake", [""; 0]).1);
        assert!(!graph.would_remove(&id("claim"), false, &id("volume")));
        assert!(!graph.would_remove(&id("ns"), false, &id("volume")));
    }

    #[test]
    fn jobs_orphan_unless_told_otherwise() {
        let background =
            DeleteOptions { propagation_policy: Some("Background".into()), ..Default::default() };
        assert!(orphans_dependents(&DeleteOptions::default(), "jobs.batch", &Meta::default()));
        assert!(!orphans_dependents(&background, "jobs.batch", &Meta::default()));
        assert!(!orphans_dependents(&DeleteOptions::default(), "deployments.apps", &Meta::default()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn agrees_with_a_garbage_collector_on_any_graph(
            owners in prop::collection::vec(prop::collection::vec(0..6_usize, 0..3), 6)
        ) {
            let names = |indices: &[usize]| indices.iter().map(usize::to_string).collect::<Vec<_>>();
            let nodes = owners.iter().enumerate().map(|(index, of)| live(&index.to_string(), names(of)));
            let graph = OwnerGraph { nodes: nodes.collect() };
            let mut gone = [true, false, false, false, false, false];
            for index in (0..36).map(|step| step % 6) {
                gone[index] |= !owners[index].is_empty() && owners[index].iter().all(|owner| gone[*owner]);
            }
            for (index, gone) in gone.into_iter().enumerate() {
                prop_assert_eq!(graph.would_remove(&id("0"), false, &id(&index.to_string())), gone);
            }
        }
    }
}

//! What goes when something else does: an object goes with its namespace, with its CRD, and with
//! the last of its owners. A volume also goes with its claim.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use crate::cluster::{CLAIMS, Catalog, DEFINITIONS, Definition, Kind, NAMESPACES};
use crate::object::Meta;
use crate::review::{DeleteOptions, split_api_version};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    /// As in `deployments.apps`.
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

    /// A reference is not validated, and the API server answers 400 to names that nothing can have.
    pub fn could_name(&self, kind: &Kind) -> bool {
        !self.name.contains(['/', '%'])
            && !matches!(self.name.as_str(), "" | "." | "..")
            && kind.namespaced != self.namespace.is_empty()
    }

    /// Its namespace, and the CRD that it has if it is not built in.
    pub fn containers(&self) -> impl Iterator<Item = Self> {
        let namespace = (!self.namespace.is_empty()).then(|| Self::new(NAMESPACES, "", &self.namespace));
        let definition =
            Definition::could_be_named(&self.resource).then(|| Self::new(DEFINITIONS, "", &self.resource));
        namespace.into_iter().chain(definition)
    }
}

/// As kubectl takes it.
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
    /// Of a kind that the guard may not read: taken to exist, and to have no owner.
    Opaque,
}

impl Node {
    pub fn new(meta: &Meta, catalog: &Catalog) -> Self {
        if meta.is_terminating() {
            return Self::Gone;
        }
        let owners = meta.owner_references.iter().map(|owner| {
            let id = match catalog.kind(split_api_version(&owner.api_version).0, &owner.kind) {
                Some(kind) => {
                    Id::new(&kind.resource(), if kind.namespaced { &meta.namespace } else { "" }, &owner.name)
                }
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
pub struct Lineage {
    pub nodes: HashMap<Id, Node>,
}

impl Lineage {
    /// `id` and all that is above it, up to and including objects that are not in `nodes` yet.
    pub fn above(&self, id: &Id) -> BTreeSet<Id> {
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

    pub fn owners(&self, id: &Id) -> &[Owner] {
        self.nodes.get(id).map_or(&[], Node::owners)
    }

    pub fn owners_and_claim<'a>(&'a self, id: &Id) -> impl Iterator<Item = &'a Owner> + use<'a> {
        self.owners(id).iter().chain(self.claim(id))
    }

    fn claim(&self, id: &Id) -> Option<&Owner> {
        if let Some(Node::Live { claim, .. }) = self.nodes.get(id) { claim.as_deref() } else { None }
    }

    /// Whether deleting `deleted` would remove `id`.
    pub fn takes(&self, deleted: &Id, orphans: bool, id: &Id) -> bool {
        let mut spared = self.above(id);
        let mut doomed = BTreeSet::from_iter(spared.take(deleted));
        loop {
            let goes = |id: &Id| {
                let mut living = self.owners(id).iter().filter(|owner| self.lives(owner)).peekable();
                id.containers().any(|container| doomed.contains(&container))
                    || self.claim(id).is_some_and(|claim| self.lives(claim) && doomed.contains(&claim.id))
                    || living.peek().is_some()
                        && living
                            .all(|owner| doomed.contains(&owner.id) && !(orphans && owner.id == *deleted))
            };
            let next: Vec<_> = spared.extract_if(.., goes).collect();
            if next.is_empty() {
                return doomed.contains(id);
            }
            doomed.extend(next);
        }
    }

    fn lives(&self, owner: &Owner) -> bool {
        match self.nodes.get(&owner.id) {
            Some(Node::Live { uid, .. }) => *uid == owner.uid,
            Some(Node::Gone) => false,
            Some(Node::Opaque) | None => true,
        }
    }
}

/// Whether a deletion leaves the object's dependents alone, by the API server's order of precedence.
pub fn orphans(options: &DeleteOptions, resource: &str, meta: &Meta) -> bool {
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

    fn lineage(edges: &[(&str, &[&str])]) -> Lineage {
        Lineage { nodes: edges.iter().map(|(name, owners)| live(name, *owners)).collect() }
    }

    #[test]
    fn an_object_goes_with_the_last_of_its_owners() {
        let mut family = lineage(&[("kept", &["a", "b"]), ("a", &["top"]), ("b", &["top"])]);
        assert!(family.takes(&id("top"), false, &id("kept")));
        assert!(!family.takes(&id("top"), true, &id("kept")));
        assert!(!family.takes(&id("a"), false, &id("kept")));
        for replaced in [Node::Gone, live("namesake", [""; 0]).1] {
            family.nodes.insert(id("b"), replaced);
            assert!(family.takes(&id("a"), false, &id("kept")));
            assert!(!family.takes(&id("b"), false, &id("kept")));
        }
    }

    #[test]
    fn chains_run_through_namespaces_and_crds_even_when_orphaning() {
        let family = lineage(&[("kept", &["widget"]), ("ns", &["tenant"])]);
        assert!(family.takes(&id("crd"), true, &id("kept")));
        assert!(family.takes(&id("tenant"), false, &id("kept")));
        assert!(!family.takes(&id("tenant"), true, &id("kept")));
    }

    #[test]
    fn a_volume_goes_with_its_own_claim_whatever_the_policy() {
        let mut family = lineage(&[("claim", &["set"])]);
        let owners = vec![Owner { id: id("tenant"), uid: "tenant".into() }];
        let claim = Some(Box::new(Owner { id: id("claim"), uid: "claim".into() }));
        family.nodes.insert(id("volume"), Node::Live { uid: "volume".into(), owners, claim });
        for (deleted, orphans, takes) in
            [("claim", true, true), ("ns", true, true), ("set", false, true), ("set", true, false)]
        {
            assert_eq!(family.takes(&id(deleted), orphans, &id("volume")), takes, "{deleted}");
        }
        family.nodes.insert(id("claim"), live("namesake", [""; 0]).1);
        assert!(!family.takes(&id("claim"), false, &id("volume")));
        assert!(!family.takes(&id("ns"), false, &id("volume")));
    }

    #[test]
    fn jobs_orphan_unless_told_otherwise() {
        let background =
            DeleteOptions { propagation_policy: Some("Background".into()), ..Default::default() };
        assert!(orphans(&DeleteOptions::default(), "jobs.batch", &Meta::default()));
        assert!(!orphans(&background, "jobs.batch", &Meta::default()));
        assert!(!orphans(&DeleteOptions::default(), "deployments.apps", &Meta::default()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn agrees_with_a_garbage_collector_on_any_graph(
            owners in prop::collection::vec(prop::collection::vec(0..6_usize, 0..3), 6)
        ) {
            let names = |indices: &[usize]| indices.iter().map(usize::to_string).collect::<Vec<_>>();
            let nodes = owners.iter().enumerate().map(|(index, of)| live(&index.to_string(), names(of)));
            let family = Lineage { nodes: nodes.collect() };
            let mut gone = [true, false, false, false, false, false];
            for index in (0..36).map(|turn| turn % 6) {
                gone[index] |= !owners[index].is_empty() && owners[index].iter().all(|owner| gone[*owner]);
            }
            for (index, gone) in gone.into_iter().enumerate() {
                prop_assert_eq!(family.takes(&id("0"), false, &id(&index.to_string())), gone);
            }
        }
    }
}

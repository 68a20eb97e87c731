//! The objects whose deletion could take a protected object along.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::label::is_container;
use super::lineage::{Id, Lineage, Node};
use crate::cluster::{Definition, PODS};

/// What the index knows at one moment.
pub struct Snapshot {
    pub holders: Holders,
    /// The protected objects below each holder, but for those directly in a namespace or CRD.
    pub below: HashMap<Id, Vec<Id>>,
    pub protected: usize,
    pub failing_kinds: usize,
    /// Every kind has been listed, and every ancestor read.
    pub complete: bool,
    /// The kinds whose watch is in order.
    pub current: HashSet<String>,
    /// The kinds that have been listed at some time.
    pub listed: HashSet<String>,
    /// Protected objects, each with an ancestor that could not be read.
    pub untraced: Vec<(Id, Id)>,
}

/// In the terms in which the API server can recognise a request for one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Holders {
    /// Names of namespaces and CRDs.
    pub containers: BTreeSet<String>,
    /// `namespace/uid` of owners, and of volumes' claims.
    pub owners: BTreeSet<String>,
    /// Their kinds, as in `deployments.apps`.
    pub owner_resources: BTreeSet<String>,
    /// `namespace/name` of pods that are protected or are owners, and so must not be evicted.
    pub pods: BTreeSet<String>,
    /// `namespace/uid` of protected objects that may run their replicas through another object.
    pub controllers: BTreeSet<String>,
}

impl Holders {
    /// Also gives [`Snapshot::below`], and every object visited with whether it is above another.
    pub fn find(lineage: &Lineage, protected: &[Id]) -> (Self, HashMap<Id, Vec<Id>>, HashMap<Id, bool>) {
        let (mut below, mut visited) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for id in protected {
            visited.entry(id.clone()).or_insert(false);
            for holder in lineage.above(id).into_iter().filter(|holder| holder != id) {
                if id.containers().all(|container| container != holder) {
                    below.entry(holder.clone()).or_default().push(id.clone());
                }
                visited.insert(holder, true);
            }
        }

        let mut holders = Self::default();
        for id in protected.iter().filter(|id| may_control_replicas(&id.resource)) {
            if let Some(Node::Live { uid, .. }) = lineage.nodes.get(id) {
                holders.controllers.insert(format!("{}/{uid}", id.namespace));
            }
        }
        for (id, is_above) in visited.iter().filter(|(id, _)| lineage.nodes.get(id) != Some(&Node::Gone)) {
            if id.resource == PODS {
                holders.pods.insert(format!("{}/{}", id.namespace, id.name));
            } else if *is_above && is_container(&id.resource) {
                holders.containers.insert(id.name.clone());
            }
            for owner in lineage.owners_and_claim(id) {
                // Anyone can write anything in a reference, and a uid is never this long.
                if !owner.id.resource.is_empty() && !is_container(&owner.id.resource) && owner.uid.len() <= 64
                {
                    holders.owners.insert(format!("{}/{}", owner.id.namespace, owner.uid));
                    holders.owner_resources.insert(owner.id.resource.clone());
                }
            }
        }
        (holders, below, visited)
    }

    pub fn extend(&mut self, other: &Self) {
        self.containers.extend(other.containers.iter().cloned());
        self.owners.extend(other.owners.iter().cloned());
        self.owner_resources.extend(other.owner_resources.iter().cloned());
        self.pods.extend(other.pods.iter().cloned());
        self.controllers.extend(other.controllers.iter().cloned());
    }
}

fn may_control_replicas(resource: &str) -> bool {
    resource == "deployments.apps" || Definition::could_be_named(resource) && !is_container(resource)
}

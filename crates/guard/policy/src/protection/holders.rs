//! Holders are the objects whose deletion could remove a protected object: its owners, namespace and CRD.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::label::is_container;
use super::owner_graph::{Id, Node, OwnerGraph};
use crate::catalog::{PODS, could_be_custom};

/// The holders, as keys that a webhook's match conditions can look a request up by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Holders {
    /// Names of namespaces and CRDs.
    pub containers: BTreeSet<String>,
    /// `namespace/uid` of owners, and of volumes' claims.
    pub owners: BTreeSet<String>,
    /// The resources of those owners, as in `deployments.apps`.
    pub owner_resources: BTreeSet<String>,
    /// `namespace/name` of pods that are protected or are owners, and so must not be evicted.
    pub pods: BTreeSet<String>,
    /// `namespace/uid` of protected objects that may run their replicas through another object.
    pub controllers: BTreeSet<String>,
}

impl Holders {
    /// Finds the holders of the protected objects. Also returns the protected objects that depend on each
    /// holder, and every visited object with whether it is an ancestor of another.
    pub fn find(graph: &OwnerGraph, protected: &[Id]) -> (Self, HashMap<Id, Vec<Id>>, HashMap<Id, bool>) {
        let (mut below, mut visited) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for id in protected {
            visited.entry(id.clone()).or_insert(false);
            for holder in graph.with_ancestors(id).into_iter().filter(|holder| holder != id) {
                if id.containers().all(|container| container != holder) {
                    below.entry(holder.clone()).or_default().push(id.clone());
                }
                visited.insert(holder, true);
            }
        }

        let mut holders = Self::default();
        for id in protected.iter().filter(|id| may_control_replicas(&id.resource)) {
            if let Some(Node::Live { uid, .. }) = graph.nodes.get(id) {
                holders.controllers.insert(format!("{}/{uid}", id.namespace));
            }
        }
        for (id, is_above) in visited.iter().filter(|(id, _)| graph.nodes.get(id) != Some(&Node::Gone)) {
            if id.resource == PODS {
                holders.pods.insert(format!("{}/{}", id.namespace, id.name));
            } else if *is_above && is_container(&id.resource) {
                holders.containers.insert(id.name.clone());
            }
            for owner in graph.owners_and_claim(id) {
                // Owner references are not validated, so skip those whose uid is too long to be real.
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

/// Whether objects of this resource may run their replicas through another object, such as a ReplicaSet.
fn may_control_replicas(resource: &str) -> bool {
    resource == "deployments.apps" || could_be_custom(resource) && !is_container(resource)
}

//! Lists the kinds that make pods, and finds the workload under which a pod is reported.

use std::collections::HashMap;

use stanchion_cel::Value;

use super::Object;
use crate::Resource;

/// Returns the built-in workload resources, with owners before the objects that they make.
pub(super) fn resources() -> Vec<Resource> {
    let groups: [(_, &[_]); _] = [
        ("apps", &["deployments", "statefulsets", "daemonsets"]),
        ("batch", &["cronjobs"]),
        ("", &["podtemplates", "replicationcontrollers"]),
        ("apps", &["replicasets"]),
        ("batch", &["jobs"]),
        ("", &["pods"]),
    ];
    groups
        .iter()
        .flat_map(|(group, all)| all.iter().map(|plural| Resource::all(group, "v1", plural)))
        .collect()
}

/// A kind and a name, in the namespace of what it owns.
pub(super) type Owner = (String, String);

pub(super) struct Ownership {
    /// The topmost owner, if a controller made the object from a template.
    pub owner: Option<Owner>,
    /// It is an old revision or a finished run, kept only as a record.
    pub is_history: bool,
}

/// By namespace, what owns each object that stands between a workload and its pods.
#[derive(Default)]
pub(super) struct Owners(HashMap<(String, Owner), Owner>);

impl Owners {
    /// Finds an object's topmost owner, and remembers it for the pods that the object owns.
    pub fn resolve(&mut self, object: &Object) -> Ownership {
        let value = object.value();
        let is_finished = match object.kind() {
            "Pod" => ["Succeeded", "Failed"].contains(&value.text_at(&["status", "phase"])),
            "Job" => value.at(&["status", "conditions"]).items().iter().any(|condition| {
                ["Complete", "Failed"].contains(&condition.text_at(&["type"]))
                    && condition.text_at(&["status"]) == "True"
            }),
            "ReplicaSet" | "ReplicationController" => {
                matches!(value.at(&["spec", "replicas"]), Value::Int(0))
            }
            _ => return Ownership { owner: None, is_history: false },
        };
        // A static pod is owned by its node, but no template defines it, so it is reported as itself.
        let controller = value.at(&["metadata", "ownerReferences"]).items().iter().find(|owner| {
            owner.at(&["controller"]).as_bool() == Some(true) && owner.text_at(&["kind"]) != "Node"
        });
        let owner = controller.map(|owner| {
            let direct = (owner.text_at(&["kind"]).to_owned(), owner.text_at(&["name"]).to_owned());
            self.0.get(&(object.namespace().to_owned(), direct.clone())).cloned().unwrap_or(direct)
        });
        if let Some(owner) = owner.as_ref().filter(|_| object.kind() != "Pod") {
            let itself = (object.kind().to_owned(), object.name().to_owned());
            self.0.insert((object.namespace().to_owned(), itself), owner.clone());
        }
        Ownership { is_history: is_finished && owner.is_some(), owner }
    }
}

//! Objects that make pods, and which of them answers for a pod.

use std::collections::HashMap;

use stanchion_cel::Value;

use super::{Object, Resource};

/// Owners before what they make.
pub(super) fn resources() -> Vec<Resource> {
    let lists = [
        ("apps", "deployments"),
        ("apps", "statefulsets"),
        ("apps", "daemonsets"),
        ("batch", "cronjobs"),
        ("", "podtemplates"),
        ("", "replicationcontrollers"),
        ("apps", "replicasets"),
        ("batch", "jobs"),
        ("", "pods"),
    ];
    lists.map(|(group, plural)| Resource::all(group, "v1", plural)).into()
}

/// A kind and a name, in the namespace of what it owns.
pub(super) type Owner = (String, String);

pub(super) struct Placed {
    /// The topmost owner, if a controller made the object from a template.
    pub owner: Option<Owner>,
    /// It is an old revision or a finished run, kept only as a record.
    pub is_history: bool,
}

/// By namespace, what owns each object that stands between a workload and its pods.
#[derive(Default)]
pub(super) struct Owners(HashMap<(String, Owner), Owner>);

impl Owners {
    pub fn place(&mut self, object: &Object) -> Placed {
        let value = object.value();
        let is = |path: &[&str], any: &[&str]| any.contains(&value.text_at(path));
        let is_zero = |path: &[&str]| matches!(value.at(path), Value::Int(0));
        let is_over = match object.kind() {
            "Pod" => is(&["status", "phase"], &["Succeeded", "Failed"]),
            "Job" => value.at(&["status", "conditions"]).items().iter().any(|condition| {
                ["Complete", "Failed"].contains(&condition.text_at(&["type"]))
                    && condition.text_at(&["status"]) == "True"
            }),
            "ReplicaSet" | "ReplicationController" => is_zero(&["spec", "replicas"]),
            _ => return Placed { owner: None, is_history: false },
        };
        // A static pod's owner is its node, but it is its own definition.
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
        Placed { is_history: is_over && owner.is_some(), owner }
    }
}

//! Finds the pods that a custom kind describes, by the shape of its fields.

mod partial;
mod shape;

use stanchion_cel::Value;

use self::partial::{FoundContainer, Inherited};
use super::Object;
use super::pod::{Layout, Pod};
use crate::located::Reader;
use crate::schema::{self, Strictness, Violation};

/// Returns every pod that an object of a custom kind describes.
pub(super) fn pods(object: &Object) -> Vec<Pod> {
    let value = object.value();
    if shape::is_of_policy_engine(value) {
        return Vec::new();
    }
    let mut search = PodSearch { only_templates: shape::is_policy(value), ..PodSearch::default() };
    search.visit(value, &Value::Null, &Inherited::default());
    search.pods
}

#[derive(Default)]
struct PodSearch {
    /// Set for a policy, where a lone setting such as `hostNetwork: true` says what is allowed and describes
    /// no pod.
    only_templates: bool,
    is_in_patch: bool,
    path: Vec<Value>,
    pods: Vec<Pod>,
}

impl PodSearch {
    /// Searches a value and everything in it for pods.
    fn visit(&mut self, value: &Value, parent: &Value, inherited: &Inherited) {
        match value {
            Value::List(items) => {
                for (item, index) in items.iter().zip(0..) {
                    self.descend(Value::Int(index), item, value, inherited);
                }
            }
            Value::Map(_) if self.is_template_spec(value) => self.add_template(parent),
            Value::Map(_) => self.visit_map(value, inherited),
            Value::Text(text) if !self.is_in_patch && self.key().ends_with("SpecPatch") => {
                // Argo takes a patch for the pod as YAML or JSON in a string.
                let mut documents = Vec::new();
                if Reader::default().read(text, &mut documents).is_ok() {
                    self.is_in_patch = true;
                    documents.iter().for_each(|patch| self.visit(&patch.value, &Value::Null, inherited));
                    self.is_in_patch = false;
                }
            }
            _ => {}
        }
    }

    /// Searches a child value, with its key or index added to the current path.
    fn descend(&mut self, step: Value, value: &Value, parent: &Value, inherited: &Inherited) {
        self.path.push(step);
        self.visit(value, parent, inherited);
        self.path.pop();
    }

    /// Returns the key of the value that is being visited, or `""` for a list's item.
    fn key(&self) -> &str {
        self.path.last().and_then(Value::as_str).unwrap_or_default()
    }

    /// Whether a map is the `spec` of a whole pod template. Outside `spec.template`, every container must
    /// have an image, since one without only amends a container that a controller makes.
    fn is_template_spec(&self, map: &Value) -> bool {
        if self.key() != "spec" || self.path.len() < 2 {
            return false;
        }
        let containers = map.at(&["containers"]).items();
        let is_usual_place = self.path.iter().map(Value::as_str).eq(["spec", "template", "spec"].map(Some));
        let is_complete =
            |container: &Value| shape::has_image(container) && shape::is_named_container(container);
        is_usual_place
            && shape::has_key_like(map, &["containers"])
            && map.at(&["container"]).entries().is_empty()
            || !containers.is_empty() && containers.iter().all(is_complete)
    }

    /// Adds the pod template whose `spec` is being visited.
    fn add_template(&mut self, template: &Value) {
        let violation =
            schema::first_violation(template.at(&["spec"]), schema::POD_SPEC, Strictness::Template);
        self.pods.push(Pod {
            value: template.clone(),
            layout: Layout::Template(self.path[..self.path.len() - 1].to_vec()),
            violation: violation.map(|violation| Violation {
                path: [&self.path[..], &violation.path[..]].concat(),
                ..violation
            }),
        });
    }

    /// Assembles a pod from a map's containers and pod settings, if it has any, and searches its other
    /// members.
    fn visit_map(&mut self, map: &Value, inherited: &Inherited) {
        let inherited = inherited.with_settings_of(map, &self.path);
        let (mut containers, mut others) = (Vec::new(), Vec::new());
        for (key, member) in map.entries() {
            let name = key.as_str().unwrap_or_default();
            match member {
                _ if shape::is_description(name, member) => {}
                Value::List(items) if shape::names_containers(name) => {
                    for (item, index) in items.iter().zip(0..) {
                        let steps = vec![key.clone(), Value::Int(index)];
                        if shape::is_named_container(item) {
                            containers.push(FoundContainer { value: item, steps });
                        } else {
                            others.push((steps, item));
                        }
                    }
                }
                Value::Map(_) if shape::names_one_container(name) && shape::is_named_container(member) => {
                    containers.push(FoundContainer { value: member, steps: vec![key.clone()] });
                }
                Value::List(items) => {
                    let indexed = items.iter().zip(0..).filter(|(item, _)| !shape::is_description("", item));
                    others.extend(indexed.map(|(item, index)| (vec![key.clone(), Value::Int(index)], item)));
                }
                _ => others.push((vec![key.clone()], member)),
            }
        }
        if shape::is_container(map) {
            containers.push(FoundContainer { value: map, steps: Vec::new() });
        }
        if !self.only_templates && (!containers.is_empty() || shape::has_pod_settings(map)) {
            self.pods.push(partial::assemble(map, &self.path, &containers, &inherited));
        }
        for (steps, value) in others {
            let depth = self.path.len();
            self.path.extend(steps);
            self.visit(value, map, &inherited);
            self.path.truncate(depth);
        }
    }
}

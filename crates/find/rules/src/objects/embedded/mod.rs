//! Finds the pods that a custom kind describes, by the shape of its fields.

mod partial;
mod shape;

use stanchion_cel::Value;

use self::partial::{Found, Inherited};
use super::Object;
use super::pod::{Layout, Pod};
use crate::schema::{self, Flaw, Strictness};
use crate::yaml::Reader;

pub(super) fn pods(object: &Object) -> Vec<Pod> {
    let value = object.value();
    if shape::is_of_policy_engine(value) {
        return Vec::new();
    }
    let mut search = Search { only_templates: shape::is_policy(value), ..Search::default() };
    search.visit(value, &Value::Null, &Inherited::default());
    search.pods
}

#[derive(Default)]
struct Search {
    /// In a policy, a lone setting such as `hostNetwork: true` says what is allowed.
    only_templates: bool,
    is_in_patch: bool,
    trail: Vec<Value>,
    pods: Vec<Pod>,
}

impl Search {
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

    fn descend(&mut self, step: Value, value: &Value, parent: &Value, inherited: &Inherited) {
        self.trail.push(step);
        self.visit(value, parent, inherited);
        self.trail.pop();
    }

    fn key(&self) -> &str {
        self.trail.last().and_then(Value::as_str).unwrap_or_default()
    }

    /// Elsewhere than at `spec.template`, a container without an image amends one that a controller makes.
    fn is_template_spec(&self, map: &Value) -> bool {
        if self.key() != "spec" || self.trail.len() < 2 {
            return false;
        }
        let containers = map.at(&["containers"]).items();
        let is_usual_place = self.trail.iter().map(Value::as_str).eq(["spec", "template", "spec"].map(Some));
        let is_whole =
            |container: &Value| shape::has_image(container) && shape::is_named_container(container);
        is_usual_place
            && shape::has_key_like(map, &["containers"])
            && map.at(&["container"]).entries().is_empty()
            || !containers.is_empty() && containers.iter().all(is_whole)
    }

    fn add_template(&mut self, template: &Value) {
        let flaw = schema::first_flaw(template.at(&["spec"]), schema::POD_SPEC, Strictness::Template);
        self.pods.push(Pod {
            value: template.clone(),
            layout: Layout::Template(self.trail[..self.trail.len() - 1].to_vec()),
            flaw: flaw.map(|flaw| Flaw { trail: [&self.trail[..], &flaw.trail[..]].concat(), ..flaw }),
        });
    }

    fn visit_map(&mut self, map: &Value, inherited: &Inherited) {
        let inherited = inherited.with_settings_of(map, &self.trail);
        let (mut containers, mut others) = (Vec::new(), Vec::new());
        for (key, member) in map.entries() {
            let name = key.as_str().unwrap_or_default();
            match member {
                _ if shape::is_description(name, member) => {}
                Value::List(items) if shape::names_containers(name) => {
                    for (item, index) in items.iter().zip(0..) {
                        let steps = vec![key.clone(), Value::Int(index)];
                        if shape::is_named_container(item) {
                            containers.push(Found { value: item, steps });
                        } else {
                            others.push((steps, item));
                        }
                    }
                }
                Value::Map(_) if shape::names_one_container(name) && shape::is_named_container(member) => {
                    containers.push(Found { value: member, steps: vec![key.clone()] });
                }
                Value::List(items) => {
                    let indexed = items.iter().zip(0..).filter(|(item, _)| !shape::is_description("", item));
                    others.extend(indexed.map(|(item, index)| (vec![key.clone(), Value::Int(index)], item)));
                }
                _ => others.push((vec![key.clone()], member)),
            }
        }
        if shape::is_container(map) {
            containers.push(Found { value: map, steps: Vec::new() });
        }
        if !self.only_templates && (!containers.is_empty() || shape::has_pod_settings(map)) {
            self.pods.push(partial::assemble(map, &self.trail, &containers, &inherited));
        }
        for (steps, value) in others {
            let depth = self.trail.len();
            self.trail.extend(steps);
            self.visit(value, map, &inherited);
            self.trail.truncate(depth);
        }
    }
}

//! A pod as rules see it, and where each of its fields is written in the object that describes it.

use stanchion_cel::Value;

use super::Object;
use crate::schema::Violation;

pub(super) struct Pod {
    /// A map with the pod's `metadata` and `spec`.
    pub value: Value,
    pub layout: Layout,
    /// Why the API server would refuse the pod. The path starts at the top of the object.
    pub violation: Option<Violation>,
}

pub(super) enum Layout {
    /// The object holds the pod as it is, at this path.
    Template(Vec<Value>),
    /// The pod was put together from a custom kind's fields, and its controller adds the rest.
    Partial { spec: Origin, containers: Vec<Origin>, init_containers: Vec<Origin> },
}

/// Where a pod's spec or one of its containers is written.
#[derive(Default)]
pub(super) struct Origin {
    pub path: Vec<Value>,
    /// The paths of fields that have another name or place in the object.
    pub moved: Vec<(&'static str, Vec<Value>)>,
    /// Whether a field that is left out here is also missing from the pod that runs.
    pub is_complete: bool,
}

impl Pod {
    /// Finds the pod template where the built-in workloads keep it. Any other object counts as the pod
    /// itself.
    pub fn of_built_in(object: &Object) -> Self {
        const PATHS: [&[&str]; 3] =
            [&["spec", "jobTemplate", "spec", "template"], &["spec", "template"], &["template"]];
        let keys = PATHS.into_iter().find(|keys| !object.value().at(keys).is_null()).unwrap_or(&[]);
        let path = keys.iter().map(|&key| key.into()).collect();
        Self { value: object.value().at(keys).clone(), layout: Layout::Template(path), violation: None }
    }

    /// Whether the object describes any containers, and not only pod settings such as `hostNetwork`.
    pub fn has_containers(&self) -> bool {
        match &self.layout {
            Layout::Template(_) => true,
            Layout::Partial { containers, init_containers, .. } => {
                containers.len() + init_containers.len() > 0
            }
        }
    }

    /// Whether nothing will fill in this field of the pod if the object leaves it out.
    pub fn is_complete_at(&self, path: &[Value]) -> bool {
        self.origin(path).is_none_or(|(origin, _)| origin.is_complete)
    }

    pub fn path_in_object(&self, path: &[Value]) -> Vec<Value> {
        let (start, rest) = match (&self.layout, self.origin(path)) {
            (Layout::Template(start), _) => (&start[..], path),
            (_, Some((origin, rest))) => {
                let field = rest.first().and_then(Value::as_str);
                match origin.moved.iter().find(|(name, _)| Some(*name) == field) {
                    Some((_, start)) => (&start[..], &rest[1..]),
                    None => (&origin.path[..], rest),
                }
            }
            (_, None) => (&[][..], path),
        };
        [start, rest].concat()
    }

    /// For a partial pod, returns the origin of the spec or container that a path leads into, and the rest of
    /// the path.
    fn origin<'t>(&self, path: &'t [Value]) -> Option<(&Origin, &'t [Value])> {
        let Layout::Partial { spec, containers, init_containers } = &self.layout else { return None };
        match path {
            [top, ..] if top.as_str() != Some("spec") => None,
            [_, list, Value::Int(index), rest @ ..] if list.as_str() == Some("containers") => {
                Some((containers.get(*index as usize)?, rest))
            }
            [_, list, Value::Int(index), rest @ ..] if list.as_str() == Some("initContainers") => {
                Some((init_containers.get(*index as usize)?, rest))
            }
            _ => Some((spec, path.get(1..).unwrap_or_default())),
        }
    }
}

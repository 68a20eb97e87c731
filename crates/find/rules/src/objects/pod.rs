//! A pod as rules see it, and the way back from its fields to those of the object that describes it.

use stanchion_cel::Value;

use super::Object;
use crate::schema::Flaw;

pub(super) struct Pod {
    /// It has `metadata` and `spec`.
    pub value: Value,
    pub layout: Layout,
    /// Its trail starts at the top of the object.
    pub flaw: Option<Flaw>,
}

pub(super) enum Layout {
    /// The object holds the pod as it is, at this trail.
    Template(Vec<Value>),
    /// The pod was put together from a custom kind's fields, and its controller adds the rest.
    Partial { spec: Origin, containers: Vec<Origin>, init_containers: Vec<Origin> },
}

/// Where a pod's spec or one of its containers is written.
#[derive(Default)]
pub(super) struct Origin {
    pub trail: Vec<Value>,
    /// The trails of fields that have another name or place in the object.
    pub moved: Vec<(&'static str, Vec<Value>)>,
    /// Whether a field that is left out here is also missing from the pod that runs.
    pub is_complete: bool,
}

impl Pod {
    /// The pod where the built-in workloads keep it. Of other objects, it is the object itself.
    pub fn usual(object: &Object) -> Self {
        const PATHS: [&[&str]; 3] =
            [&["spec", "jobTemplate", "spec", "template"], &["spec", "template"], &["template"]];
        let path = PATHS.into_iter().find(|path| !object.value().at(path).is_null()).unwrap_or(&[]);
        let trail = path.iter().map(|&key| key.into()).collect();
        Self { value: object.value().at(path).clone(), layout: Layout::Template(trail), flaw: None }
    }

    /// False for settings, such as `hostNetwork`, of pods whose containers the object does not describe.
    pub fn has_containers(&self) -> bool {
        match &self.layout {
            Layout::Template(_) => true,
            Layout::Partial { containers, init_containers, .. } => {
                containers.len() + init_containers.len() > 0
            }
        }
    }

    /// Whether nothing will fill in this field of the pod if the object leaves it out.
    pub fn is_complete_at(&self, trail: &[Value]) -> bool {
        self.origin(trail).is_none_or(|(origin, _)| origin.is_complete)
    }

    /// The trail in the object, for a trail in the pod.
    pub fn trail_in_object(&self, trail: &[Value]) -> Vec<Value> {
        let (start, rest) = match (&self.layout, self.origin(trail)) {
            (Layout::Template(start), _) => (&start[..], trail),
            (_, Some((origin, rest))) => {
                let field = rest.first().and_then(Value::as_str);
                match origin.moved.iter().find(|(name, _)| Some(*name) == field) {
                    Some((_, start)) => (&start[..], &rest[1..]),
                    None => (&origin.trail[..], rest),
                }
            }
            (_, None) => (&[][..], trail),
        };
        [start, rest].concat()
    }

    /// For a partial pod, the part that the trail leads into, and the rest of the trail.
    fn origin<'t>(&self, trail: &'t [Value]) -> Option<(&Origin, &'t [Value])> {
        let Layout::Partial { spec, containers, init_containers } = &self.layout else { return None };
        match trail {
            [top, ..] if top.as_str() != Some("spec") => None,
            [_, list, Value::Int(index), rest @ ..] if list.as_str() == Some("containers") => {
                Some((containers.get(*index as usize)?, rest))
            }
            [_, list, Value::Int(index), rest @ ..] if list.as_str() == Some("initContainers") => {
                Some((init_containers.get(*index as usize)?, rest))
            }
            _ => Some((spec, trail.get(1..).unwrap_or_default())),
        }
    }
}

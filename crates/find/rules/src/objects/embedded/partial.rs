//! Puts a pod together from containers and settings that a custom kind keeps in its own way.

use stanchion_cel::Value;

use super::shape;
use crate::objects::pod::{Layout, Origin, Pod};
use crate::schema::{self, Flaw, Strictness};
use crate::spelling::resembles;

/// A container, and the steps to it from the map that holds it. With none, it is that map.
pub(super) struct Found<'v> {
    pub value: &'v Value,
    pub steps: Vec<Value>,
}

/// A pod's settings that hold for everything below the map where they are written, each with its trail.
#[derive(Clone, Default)]
pub(super) struct Inherited(Vec<(&'static str, Value, Vec<Value>)>);

impl Inherited {
    pub fn with_settings_of(&self, map: &Value, trail: &[Value]) -> Self {
        const PLACES: [(&str, &[&str]); 5] = [
            ("securityContext", &["taskRunTemplate", "podTemplate", "securityContext"]),
            ("securityContext", &["podTemplate", "securityContext"]),
            ("securityContext", &["securityContext"]),
            ("securityContext", &["podSecurityContext"]),
            ("serviceAccountName", &["serviceAccountName"]),
        ];
        let mut inherited = self.clone();
        for (field, path) in PLACES {
            let value = map.at(path);
            if !value.is_null() && !(path == ["securityContext"] && shape::has_container_context(map)) {
                let trail = trail.iter().cloned().chain(path.iter().map(|&key| key.into())).collect();
                inherited.0.retain(|(known, ..)| *known != field);
                inherited.0.push((field, value.clone(), trail));
            }
        }
        inherited
    }
}

pub(super) fn assemble(holder: &Value, trail: &[Value], found: &[Found], inherited: &Inherited) -> Pod {
    // A custom kind's `resources` are those of its main container, and its lists were taken apart already.
    let is_taken =
        |key: &str| ["resources", "securityContext"].contains(&key) || shape::POD_LISTS.contains(&key);
    let mut spec = fields_of(holder, schema::POD_SPEC, &shape::HOST_NAMESPACES);
    spec.retain(|(key, _)| !key.as_str().is_some_and(is_taken));
    let mut origin = Origin { trail: trail.to_vec(), ..Origin::default() };
    for (field, value, trail) in &inherited.0 {
        spec.push(((*field).into(), value.clone()));
        origin.moved.push((*field, trail.clone()));
    }

    let list_of = |found: &Found| found.steps.first().and_then(Value::as_str).unwrap_or_default().to_owned();
    let [(containers, origins), (init_containers, init_origins)] = [false, true].map(|is_init| {
        let own = found.iter().filter(|found| (list_of(found) == "initContainers") == is_init);
        own.map(|found| container(found, holder, trail)).unzip::<_, _, Vec<_>, Vec<_>>()
    });
    spec.push(("containers".into(), Value::List(containers.into())));
    spec.push(("initContainers".into(), Value::List(init_containers.into())));
    let spec = Value::map(spec);

    let flaw = schema::first_flaw(&spec, schema::POD_SPEC, Strictness::Partial);
    let mut pod = Pod {
        value: Value::map([("spec".into(), spec)]),
        layout: Layout::Partial { spec: origin, containers: origins, init_containers: init_origins },
        flaw: None,
    };
    let placed = flaw.map(|flaw| {
        let in_pod = [&[Value::from("spec")][..], &flaw.trail[..]].concat();
        Flaw { trail: pod.trail_in_object(&in_pod), ..flaw }
    });
    pod.flaw = placed.or_else(|| {
        found.iter().filter(|found| found.steps.len() == 2).find_map(|found| {
            let meant = shape::misspelt_list(&list_of(found))?;
            let problem = format!("there is no such field; did you mean {meant}?");
            Some(Flaw { trail: [trail, &found.steps[..1]].concat(), problem })
        })
    });
    pod
}

fn container(found: &Found, holder: &Value, holder_trail: &[Value]) -> (Value, Origin) {
    let list = found.steps.first().and_then(Value::as_str);
    // Tekton's steps start from the step template.
    let written = match list {
        Some("steps") => overlaid(holder.at(&["stepTemplate"]), found.value),
        _ => found.value.clone(),
    };
    let is_complete = match list {
        Some("stepTemplate") => false,
        Some(_) => shape::has_image(&written),
        None => shape::has_program(&written),
    };
    let mut origin =
        Origin { trail: [holder_trail, &found.steps[..]].concat(), moved: Vec::new(), is_complete };
    let mut fields = fields_of(&written, schema::CONTAINER, &["securityContext"]);
    if list.is_none() && !is_complete && !shape::has_container_context(&written) {
        // That security context is the pod's.
        fields.retain(|(key, _)| key.as_str() != Some("securityContext"));
    }
    for (field, alias) in [("resources", "computeResources"), ("securityContext", "containerSecurityContext")]
    {
        if let Some(value @ Value::Map(_)) = written.get(alias) {
            fields.push((field.into(), value.clone()));
            origin.moved.push((field, [&origin.trail[..], &[Value::from(alias)][..]].concat()));
        }
    }
    (Value::map(fields), origin)
}

/// The members that are fields of the type. A custom kind may give a field's name another form, such as
/// a map for `env`, and that is left out. What resembles a `vital` field stays, so that its flaw is found.
fn fields_of(map: &Value, type_name: &str, vital: &[&str]) -> Vec<(Value, Value)> {
    let is_kept = |key: &str, value: &Value| match schema::field_type(type_name, key) {
        Some(list) if list.starts_with("[]core.") => {
            matches!(value, Value::List(items) if items.iter().all(|item| matches!(item, Value::Map(_))))
        }
        Some(field) => {
            vital.contains(&key) || schema::first_flaw(value, field, Strictness::Partial).is_none()
        }
        None => vital.iter().chain(&["securityContext"]).any(|name| resembles(key, name)),
    };
    map.entries()
        .iter()
        .filter(|(key, value)| is_kept(key.as_str().unwrap_or_default(), value))
        .cloned()
        .collect()
}

/// Maps are merged. Lists are not taken from `base`, where they are judged already, except in a security context.
fn overlaid(base: &Value, over: &Value) -> Value {
    fn merged(base: &Value, over: &Value) -> Value {
        let (Value::Map(below), Value::Map(above)) = (base, over) else { return over.clone() };
        let above = above
            .iter()
            .map(|(key, value)| (key.clone(), merged(base.at(&[key.as_str().unwrap_or_default()]), value)));
        Value::map(below.iter().cloned().chain(above))
    }
    let defaults = base.entries().iter().filter(|(_, value)| !matches!(value, Value::List(_)));
    merged(&Value::map(defaults.cloned()), over)
}

//! Puts a pod together from containers and settings that a custom kind keeps in its own way.

use stanchion_cel::Value;

use super::shape;
use crate::objects::pod::{Layout, Origin, Pod};
use crate::schema::{self, Strictness, Violation};
use crate::spelling::resembles;

/// A container, and the keys and indexes that lead to it from the map that holds it. Without any, the
/// container is that map.
pub(super) struct FoundContainer<'v> {
    pub value: &'v Value,
    pub steps: Vec<Value>,
}

/// Pod settings that apply to everything below the map where they are written, each with its path.
#[derive(Clone, Default)]
pub(super) struct Inherited(Vec<(&'static str, Value, Vec<Value>)>);

impl Inherited {
    /// Returns these settings, overridden by those that are written in `map`, which is at `path`.
    pub fn with_settings_of(&self, map: &Value, path: &[Value]) -> Self {
        const PLACES: [(&str, &[&str]); 5] = [
            ("securityContext", &["taskRunTemplate", "podTemplate", "securityContext"]),
            ("securityContext", &["podTemplate", "securityContext"]),
            ("securityContext", &["securityContext"]),
            ("securityContext", &["podSecurityContext"]),
            ("serviceAccountName", &["serviceAccountName"]),
        ];
        let mut inherited = self.clone();
        for (field, keys) in PLACES {
            let value = map.at(keys);
            let is_for_a_container = keys == ["securityContext"] && shape::has_container_context(map);
            if !value.is_null() && !is_for_a_container {
                let path = path.iter().cloned().chain(keys.iter().map(|&key| key.into())).collect();
                inherited.0.retain(|(known, ..)| *known != field);
                inherited.0.push((field, value.clone(), path));
            }
        }
        inherited
    }
}

/// Builds a pod from the settings in `holder`, the containers found in it, and the inherited settings.
pub(super) fn assemble(
    holder: &Value,
    path: &[Value],
    found: &[FoundContainer],
    inherited: &Inherited,
) -> Pod {
    // A custom kind's `resources` are those of its main container, and its container lists are in `found`.
    let is_taken =
        |key: &str| ["resources", "securityContext"].contains(&key) || shape::POD_LISTS.contains(&key);
    let mut spec = fields_of(holder, schema::POD_SPEC, &shape::HOST_NAMESPACES);
    spec.retain(|(key, _)| !key.as_str().is_some_and(is_taken));
    let mut origin = Origin { path: path.to_vec(), ..Origin::default() };
    for (field, value, path) in &inherited.0 {
        spec.push(((*field).into(), value.clone()));
        origin.moved.push((*field, path.clone()));
    }

    let list_of =
        |found: &FoundContainer| found.steps.first().and_then(Value::as_str).unwrap_or_default().to_owned();
    let [(containers, origins), (init_containers, init_origins)] = [false, true].map(|is_init| {
        let own = found.iter().filter(|found| (list_of(found) == "initContainers") == is_init);
        own.map(|found| build_container(found, holder, path)).unzip::<_, _, Vec<_>, Vec<_>>()
    });
    spec.push(("containers".into(), Value::List(containers.into())));
    spec.push(("initContainers".into(), Value::List(init_containers.into())));
    let spec = Value::map(spec);

    let violation = schema::first_violation(&spec, schema::POD_SPEC, Strictness::Partial);
    let mut pod = Pod {
        value: Value::map([("spec".into(), spec)]),
        layout: Layout::Partial { spec: origin, containers: origins, init_containers: init_origins },
        violation: None,
    };
    let located = violation.map(|violation| {
        let in_pod = [&[Value::from("spec")][..], &violation.path[..]].concat();
        Violation { path: pod.path_in_object(&in_pod), ..violation }
    });
    pod.violation = located.or_else(|| {
        found.iter().filter(|found| found.steps.len() == 2).find_map(|found| {
            let meant = shape::misspelt_list(&list_of(found))?;
            let problem = format!("there is no such field; did you mean {meant}?");
            Some(Violation { path: [path, &found.steps[..1]].concat(), problem })
        })
    });
    pod
}

/// Converts a custom kind's container to Kubernetes' form, and records where its fields came from.
fn build_container(found: &FoundContainer, holder: &Value, holder_path: &[Value]) -> (Value, Origin) {
    let list = found.steps.first().and_then(Value::as_str);
    // Tekton's steps start from the step template.
    let written = match list {
        Some("steps") => apply_step_template(holder.at(&["stepTemplate"]), found.value),
        _ => found.value.clone(),
    };
    let is_complete = match list {
        Some("stepTemplate") => false,
        Some(_) => shape::has_image(&written),
        None => shape::has_program(&written),
    };
    let mut origin =
        Origin { path: [holder_path, &found.steps[..]].concat(), moved: Vec::new(), is_complete };
    let mut fields = fields_of(&written, schema::CONTAINER, &["securityContext"]);
    if list.is_none() && !is_complete && !shape::has_container_context(&written) {
        // That security context is the pod's.
        fields.retain(|(key, _)| key.as_str() != Some("securityContext"));
    }
    for (field, alias) in [("resources", "computeResources"), ("securityContext", "containerSecurityContext")]
    {
        if let Some(value @ Value::Map(_)) = written.get(alias) {
            fields.push((field.into(), value.clone()));
            origin.moved.push((field, [&origin.path[..], &[Value::from(alias)][..]].concat()));
        }
    }
    (Value::map(fields), origin)
}

/// Returns the members that are valid fields of a Kubernetes type. A custom kind may give a field another
/// form, such as a map for `env`, and that is left out. A member that is or resembles one of `always_kept`
/// stays, so that a mistake in it is reported.
fn fields_of(map: &Value, type_name: &str, always_kept: &[&str]) -> Vec<(Value, Value)> {
    let is_kept = |key: &str, value: &Value| match schema::field_type(type_name, key) {
        Some(list) if list.starts_with("[]core.") => {
            matches!(value, Value::List(items) if items.iter().all(|item| matches!(item, Value::Map(_))))
        }
        Some(field) => {
            always_kept.contains(&key) || schema::first_violation(value, field, Strictness::Partial).is_none()
        }
        None => always_kept.iter().chain(&["securityContext"]).any(|name| resembles(key, name)),
    };
    let entries = map.entries().iter();
    entries.filter(|(key, value)| is_kept(key.as_str().unwrap_or_default(), value)).cloned().collect()
}

/// Merges a Tekton step over its template. The template's top-level lists are left out, since they are
/// checked in the template itself.
fn apply_step_template(base: &Value, over: &Value) -> Value {
    fn merged(base: &Value, over: &Value) -> Value {
        let (Value::Map(below), Value::Map(above)) = (base, over) else { return over.clone() };
        let merge = |key: &Value, value| merged(base.at(&[key.as_str().unwrap_or_default()]), value);
        Value::map(
            below.iter().cloned().chain(above.iter().map(|(key, value)| (key.clone(), merge(key, value)))),
        )
    }
    let defaults = base.entries().iter().filter(|(_, value)| !matches!(value, Value::List(_)));
    merged(&Value::map(defaults.cloned()), over)
}

//! Finds what the API server would refuse in an object. A rule reads a misspelt field as a missing
//! one, and `"0"` as something other than `0`, so it would pass such an object.

use stanchion_cel::Value;

use super::{Fields, POD_SPEC, SCHEMA, field_type};
use crate::spelling::typo_distance;

const SECURITY_CONTEXTS: [&str; 2] = ["core.v1.SecurityContext", "core.v1.PodSecurityContext"];

/// By type and field, the closed sets of values that the built-in rules compare with.
const CHOICES: [(&str, &str, &[&str]); 3] = [
    ("rbac.v1.Subject", "kind", &["User", "Group", "ServiceAccount"]),
    ("rbac.v1.RoleRef", "kind", &["Role", "ClusterRole"]),
    ("networking.v1.NetworkPolicySpec", "policyTypes", &["Ingress", "Egress"]),
];

/// Returns the field without which there would be nothing to check in a value of this type.
fn required_field(type_name: &str) -> Option<&'static str> {
    Some(match type_name {
        "apps.v1.DaemonSet" | "apps.v1.Deployment" | "apps.v1.StatefulSet" | "batch.v1.CronJob" => "spec",
        "batch.v1.Job" | "batch.v1.JobTemplateSpec" | "core.v1.Pod" | "core.v1.PodTemplateSpec" => "spec",
        "apps.v1.DaemonSetSpec" | "apps.v1.DeploymentSpec" | "apps.v1.StatefulSetSpec" => "template",
        "batch.v1.JobSpec" => "template",
        "batch.v1.CronJobSpec" => "jobTemplate",
        "core.v1.HostPathVolumeSource" => "path",
        "core.v1.PodSpec" => "containers",
        _ => return None,
    })
}

/// Something that the API server would refuse. It never quotes a value, since values may be secret.
#[derive(Clone, Debug)]
pub(crate) struct Violation {
    /// The keys and indexes that lead to the offending value.
    pub path: Vec<Value>,
    pub problem: String,
}

impl Violation {
    fn new(problem: impl Into<String>) -> Self {
        Self { path: Vec::new(), problem: problem.into() }
    }

    /// Puts a parent's key or index at the front of the path.
    fn nested_in(mut self, step: Value) -> Self {
        self.path.insert(0, step);
        self
    }
}

/// Decides which unknown fields are violations. A misspelling of a known field always is one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strictness {
    /// Also refuses a field that belongs elsewhere, and any unknown field in a security context. Other fields
    /// may come from a newer Kubernetes.
    BuiltIn,
    /// Also refuses a security field in the wrong place. A custom kind may add other fields to its pod
    /// template.
    Template,
    /// Refuses no other unknown field, and requires no field.
    Partial,
}

/// Validates a value against a type of the schema, and returns the first thing that is wrong.
pub(crate) fn first_violation(value: &Value, type_name: &str, strictness: Strictness) -> Option<Violation> {
    let mismatch =
        |wanted: &str| Some(Violation::new(format!("it must be {wanted}, not {}", describe_type(value))));
    if value.is_null() {
        return None;
    }
    if let Some(item_type) = type_name.strip_prefix("[]") {
        let Value::List(items) = value else { return mismatch("a list") };
        let mut indexed = items.iter().zip(0..);
        return indexed.find_map(|(item, index)| {
            Some(first_violation(item, item_type, strictness)?.nested_in(Value::Int(index)))
        });
    }
    if let Some(member_type) = type_name.strip_prefix("{}") {
        let Value::Map(members) = value else { return mismatch("a map") };
        return members.iter().find_map(|(key, member)| {
            Some(first_violation(member, member_type, strictness)?.nested_in(key.clone()))
        });
    }
    let is_text = value.as_str().is_some();
    let is_number = matches!(value, Value::Int(_) | Value::Uint(_) | Value::Double(_));
    let is_whole = is_number && !matches!(value, Value::Double(number) if number.fract() != 0.0);
    match type_name {
        "string" if !is_text => mismatch("text"),
        "bool" if value.as_bool().is_none() => mismatch("true or false"),
        "int" if !is_whole => mismatch("a whole number"),
        "number" if !is_number => mismatch("a number"),
        "intOrString" if !is_whole && !is_text => mismatch("a whole number or text"),
        "quantity" if !is_number && !is_text => mismatch("a quantity"),
        _ => match (SCHEMA.types.get(type_name)?, value) {
            (fields, Value::Map(_)) => violation_in_fields(value, type_name, fields, strictness),
            _ => mismatch("a map"),
        },
    }
}

/// Finds the first member of a map that is invalid, unknown, or required but missing.
fn violation_in_fields(
    value: &Value,
    type_name: &str,
    fields: &Fields,
    strictness: Strictness,
) -> Option<Violation> {
    let violation_in = |name: &str, member: &Value| match fields.get(name) {
        Some(member_type) => {
            first_violation(member, member_type, strictness).or_else(|| bad_choice(type_name, name, member))
        }
        None => unknown_field(name, type_name, fields, strictness),
    };
    let in_member =
        |(key, member): &(Value, Value)| Some(violation_in(key.as_str()?, member)?.nested_in(key.clone()));
    value.entries().iter().find_map(in_member).or_else(|| {
        let required = required_field(type_name).filter(|_| strictness != Strictness::Partial)?;
        let is_missing = match value.at(&[required]) {
            Value::List(items) => items.iter().all(Value::is_null),
            member => member.is_null(),
        };
        is_missing.then(|| Violation::new("it is missing or empty").nested_in(required.into()))
    })
}

/// Reports a value that is not one of the [`CHOICES`] for its field.
fn bad_choice(type_name: &str, field: &str, value: &Value) -> Option<Violation> {
    let (.., choices) = CHOICES.iter().find(|(owner, name, _)| *name == field && *owner == type_name)?;
    let mut texts = value.items().iter().chain([value]).filter_map(Value::as_str);
    let is_wrong = texts.any(|text| !choices.contains(&text));
    is_wrong.then(|| Violation::new(format!("it must be one of {}", choices.join(", "))))
}

/// Decides whether a field that the type does not have is a violation.
fn unknown_field(name: &str, type_name: &str, fields: &Fields, strictness: Strictness) -> Option<Violation> {
    let misspelt = fields.keys().filter_map(|known| Some((typo_distance(name, known)?, known)));
    if let Some((_, meant)) = misspelt.min() {
        return Some(Violation::new(format!("there is no such field; did you mean {meant}?")));
    }
    let is_security_field = SECURITY_CONTEXTS.iter().any(|context| field_type(context, name).is_some())
        || name.starts_with("host") && field_type(POD_SPEC, name) == Some("bool");
    let is_refused = match strictness {
        Strictness::BuiltIn => SCHEMA.field_names.contains(name) || SECURITY_CONTEXTS.contains(&type_name),
        Strictness::Template => is_security_field || SECURITY_CONTEXTS.contains(&type_name),
        Strictness::Partial => false,
    };
    is_refused.then(|| Violation::new("there is no such field here; check its spelling and indentation"))
}

fn describe_type(value: &Value) -> &'static str {
    match value {
        Value::Text(_) => "text",
        Value::Bool(_) => "true or false",
        Value::List(_) => "a list",
        Value::Map(_) => "a map",
        Value::Double(_) => "a decimal number",
        _ => "a number",
    }
}

//! Finds what the API server would refuse in an object. A rule reads a misspelt field as a missing
//! one, and `"0"` as something other than `0`, so it would pass such an object.

use stanchion_cel::Value;

use super::{Fields, POD_SPEC, SCHEMA, field_type};
use crate::spelling::slips;

const SECURITY_CONTEXTS: [&str; 2] = ["core.v1.SecurityContext", "core.v1.PodSecurityContext"];

/// By type and field, the closed sets of values that the built-in rules compare with.
const CHOICES: [(&str, &str, &[&str]); 3] = [
    ("rbac.v1.Subject", "kind", &["User", "Group", "ServiceAccount"]),
    ("rbac.v1.RoleRef", "kind", &["Role", "ClusterRole"]),
    ("networking.v1.NetworkPolicySpec", "policyTypes", &["Ingress", "Egress"]),
];

/// By type, the field without which there would be nothing to judge.
const REQUIRED: [(&str, &str); 15] = [
    ("apps.v1.DaemonSet", "spec"),
    ("apps.v1.DaemonSetSpec", "template"),
    ("apps.v1.Deployment", "spec"),
    ("apps.v1.DeploymentSpec", "template"),
    ("apps.v1.StatefulSet", "spec"),
    ("apps.v1.StatefulSetSpec", "template"),
    ("batch.v1.CronJob", "spec"),
    ("batch.v1.CronJobSpec", "jobTemplate"),
    ("batch.v1.Job", "spec"),
    ("batch.v1.JobSpec", "template"),
    ("batch.v1.JobTemplateSpec", "spec"),
    ("core.v1.HostPathVolumeSource", "path"),
    ("core.v1.Pod", "spec"),
    ("core.v1.PodSpec", "containers"),
    ("core.v1.PodTemplateSpec", "spec"),
];

/// It never quotes a value, since values may be secret.
#[derive(Clone, Debug)]
pub(crate) struct Flaw {
    /// Keys and indexes that lead to it.
    pub trail: Vec<Value>,
    pub problem: String,
}

impl Flaw {
    fn new(problem: impl Into<String>) -> Self {
        Self { trail: Vec::new(), problem: problem.into() }
    }

    fn under(mut self, step: Value) -> Self {
        self.trail.insert(0, step);
        self
    }
}

/// Which unknown fields are flaws. One that resembles a known field always is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strictness {
    /// So is one that belongs elsewhere, and any in a security context. Others may be from a newer Kubernetes.
    BuiltIn,
    /// So is a security field in the wrong place. A custom kind may add others to its pod template.
    Template,
    /// No other is, and no field is required.
    Partial,
}

pub(crate) fn first_flaw(value: &Value, type_name: &str, strictness: Strictness) -> Option<Flaw> {
    let mismatch = |wanted: &str| Some(Flaw::new(format!("it must be {wanted}, not {}", described(value))));
    if value.is_null() {
        return None;
    }
    if let Some(item_type) = type_name.strip_prefix("[]") {
        let Value::List(items) = value else { return mismatch("a list") };
        let mut indexed = items.iter().zip(0..);
        return indexed.find_map(|(item, index)| {
            Some(first_flaw(item, item_type, strictness)?.under(Value::Int(index)))
        });
    }
    if let Some(member_type) = type_name.strip_prefix("{}") {
        let Value::Map(members) = value else { return mismatch("a map") };
        return members
            .iter()
            .find_map(|(key, member)| Some(first_flaw(member, member_type, strictness)?.under(key.clone())));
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
            (fields, Value::Map(_)) => flaw_in_fields(value, type_name, fields, strictness),
            _ => mismatch("a map"),
        },
    }
}

fn flaw_in_fields(value: &Value, type_name: &str, fields: &Fields, strictness: Strictness) -> Option<Flaw> {
    let flaw_in = |name: &str, member: &Value| match fields.get(name) {
        Some(member_type) => {
            first_flaw(member, member_type, strictness).or_else(|| bad_choice(type_name, name, member))
        }
        None => unknown_field(name, type_name, fields, strictness),
    };
    let mut members = value.entries().iter();
    members.find_map(|(key, member)| Some(flaw_in(key.as_str()?, member)?.under(key.clone()))).or_else(|| {
        let &(_, required) = REQUIRED.iter().find(|(owner, _)| *owner == type_name)?;
        let is_missing = match value.at(&[required]) {
            Value::List(items) => items.iter().all(Value::is_null),
            member => member.is_null(),
        };
        (is_missing && strictness != Strictness::Partial)
            .then(|| Flaw::new("it is missing or empty").under(required.into()))
    })
}

fn bad_choice(type_name: &str, field: &str, value: &Value) -> Option<Flaw> {
    let (.., choices) = CHOICES.iter().find(|(owner, name, _)| *name == field && *owner == type_name)?;
    let mut texts = value.items().iter().chain([value]).filter_map(Value::as_str);
    texts
        .any(|text| !choices.contains(&text))
        .then(|| Flaw::new(format!("it must be one of {}", choices.join(", "))))
}

fn unknown_field(name: &str, type_name: &str, fields: &Fields, strictness: Strictness) -> Option<Flaw> {
    if let Some((_, meant)) = fields.keys().filter_map(|known| Some((slips(name, known)?, known))).min() {
        return Some(Flaw::new(format!("there is no such field; did you mean {meant}?")));
    }
    let is_security_field = SECURITY_CONTEXTS.iter().any(|context| field_type(context, name).is_some())
        || name.starts_with("host") && field_type(POD_SPEC, name) == Some("bool");
    let is_refused = match strictness {
        Strictness::BuiltIn => SCHEMA.field_names.contains(name) || SECURITY_CONTEXTS.contains(&type_name),
        Strictness::Template => is_security_field || SECURITY_CONTEXTS.contains(&type_name),
        Strictness::Partial => false,
    };
    is_refused.then(|| Flaw::new("there is no such field here; check its spelling and indentation"))
}

fn described(value: &Value) -> &'static str {
    match value {
        Value::Text(_) => "text",
        Value::Bool(_) => "true or false",
        Value::List(_) => "a list",
        Value::Map(_) => "a map",
        Value::Double(_) => "a decimal number",
        _ => "a number",
    }
}

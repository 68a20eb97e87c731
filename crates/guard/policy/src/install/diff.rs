//! Formats a difference as assisted-service does, with Go's `%+v`. Where Go would print a memory address,
//! this prints the value.

use itertools::Itertools;
use serde_json_borrow::Value;

use super::spec::MANIFESTS;
use crate::compare::{Difference, Field, Shape, Step};

/// Appends a line for a difference inside `field`.
pub fn write_line(out: &mut String, field: &Field, difference: &Difference<'_>) {
    out.extend(["\n\t", field.name]);
    for step in &difference.path {
        if let Step::Field(name) = step {
            out.extend([".", name]);
        }
    }
    // This is the only type in the spec that has its own `String` method in Go.
    let is_local_reference = field.key == MANIFESTS.key && difference.path.is_empty();
    let [old, new] = [difference.old, difference.new].map(|side| match side {
        None => "<invalid reflect.Value>".to_owned(),
        Some(Value::Null) if is_local_reference => "nil".to_owned(),
        Some(value) if is_local_reference => {
            format!("&LocalObjectReference{{Name:{},}}", text(value.get("name")))
        }
        Some(value) => go_format(difference.shape, value),
    });
    out.extend([": (", &old, " => ", &new, ")"]);
}

/// The value as a string, or "" if it is not one.
pub fn text<'a>(value: &'a Value) -> &'a str {
    value.as_str().unwrap_or_default()
}

/// Formats a value as Go's `%+v` does.
fn go_format(shape: Shape, value: &Value) -> String {
    match shape {
        Shape::Text | Shape::Any => text(value).to_owned(),
        Shape::Integer => value.as_i64().unwrap_or_default().to_string(),
        Shape::Boolean => value.as_bool().unwrap_or_default().to_string(),
        Shape::Pointer(_) if value.is_null() => "<nil>".to_owned(),
        Shape::Pointer(record @ Shape::Record(_)) => format!("&{}", go_format(*record, value)),
        Shape::Pointer(target) => go_format(*target, value),
        Shape::List(entry) => {
            let items = value.as_array().unwrap_or_default();
            format!("[{}]", items.iter().map(|item| go_format(*entry, item)).format(" "))
        }
        Shape::Record(fields) => {
            let named =
                |field: &Field| format!("{}:{}", field.name, go_format(field.shape, value.get(field.key)));
            format!("{{{}}}", fields.iter().map(named).format(" "))
        }
    }
}

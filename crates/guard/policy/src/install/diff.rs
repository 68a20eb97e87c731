//! Formats a difference as assisted-service does, with Go's `%+v`. Where Go would print a memory address,
//! this prints the value.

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
    for (before, side) in [(": (", difference.old), (" => ", difference.new)] {
        out.push_str(before);
        match side {
            None => out.push_str("<invalid reflect.Value>"),
            Some(Value::Null) if is_local_reference => out.push_str("nil"),
            Some(value) if is_local_reference => {
                out.extend(["&LocalObjectReference{Name:", text(value.get("name")), ",}"])
            }
            Some(value) => write_value(out, difference.shape, value),
        }
    }
    out.push(')');
}

/// The value as a string, or "" if it is not one.
pub fn text<'a>(value: &'a Value) -> &'a str {
    value.as_str().unwrap_or_default()
}

/// Appends a value as Go's `%+v` prints it.
fn write_value(out: &mut String, shape: Shape, value: &Value) {
    let separator = |index| if index == 0 { "" } else { " " };
    match shape {
        Shape::Text | Shape::Any => out.push_str(text(value)),
        Shape::Integer => out.push_str(&value.as_i64().unwrap_or_default().to_string()),
        Shape::Boolean => out.push_str(if value.as_bool() == Some(true) { "true" } else { "false" }),
        Shape::Pointer(_) if value.is_null() => out.push_str("<nil>"),
        Shape::Pointer(target) => {
            out.extend(matches!(target, Shape::Record(_)).then_some('&'));
            write_value(out, *target, value);
        }
        Shape::List(entry) => {
            out.push('[');
            for (index, item) in value.as_array().unwrap_or_default().iter().enumerate() {
                out.push_str(separator(index));
                write_value(out, *entry, item);
            }
            out.push(']');
        }
        Shape::Record(fields) => {
            out.push('{');
            for (index, field) in fields.iter().enumerate() {
                out.extend([separator(index), field.name, ":"]);
                write_value(out, field.shape, value.get(field.key));
            }
            out.push('}');
        }
    }
}

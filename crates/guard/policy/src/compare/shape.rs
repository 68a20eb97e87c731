//! Describes the type of a JSON value, so that it can be checked and compared as Go would.

use serde_json_borrow::Value;

/// How to read a value. Typed shapes follow Go's decoding: unknown fields are dropped, and what is
/// absent is the zero value, except behind a pointer.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Any JSON. Absent, `null` and `[]` are the same; `{}`, `""`, `0` and `false` are values.
    Any,
    Text,
    Integer,
    Boolean,
    List(&'static Shape),
    Record(&'static [Field]),
    Pointer(&'static Shape),
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub key: &'static str,
    /// The field's name in Go, which differences are reported under.
    pub name: &'static str,
    pub shape: Shape,
}

impl Shape {
    /// Whether two leaf values are equal, counting an absent value as this shape's zero value.
    pub(super) fn same(self, old: &Value, new: &Value) -> bool {
        let is_zero = |value: &Value| match self {
            _ if value.is_null() => true,
            Self::Text => value.as_str() == Some(""),
            Self::Integer => value.as_i64() == Some(0),
            Self::Boolean => value.as_bool() == Some(false),
            Self::Any | Self::List(_) => value.as_array().is_some_and(<[_]>::is_empty),
            Self::Record(_) | Self::Pointer(_) => false,
        };
        old == new || is_zero(old) && is_zero(new)
    }

    /// Checks the value's types. The error has the path of the first wrong value, and the expected type.
    pub fn check(self, value: &Value) -> Result<(), (String, &'static str)> {
        let expected = match (self, value) {
            (Self::Any, _) | (_, Value::Null) => return Ok(()),
            (Self::Text, Value::Str(_)) | (Self::Boolean, Value::Bool(_)) => return Ok(()),
            (Self::Integer, _) if value.is_i64() => return Ok(()),
            (Self::Pointer(target), _) => return target.check(value),
            (Self::List(entry), Value::Array(items)) => {
                return items.iter().try_for_each(|item| entry.check(item));
            }
            (Self::Record(fields), Value::Object(_)) => {
                return fields.iter().try_for_each(|Field { key, shape, .. }| {
                    shape
                        .check(value.get(*key))
                        .map_err(|(path, expected)| (format!(".{key}{path}"), expected))
                });
            }
            (Self::Text, _) => "a string",
            (Self::Integer, _) => "an integer",
            (Self::Boolean, _) => "a boolean",
            (Self::List(_), _) => "a list",
            (Self::Record(_), _) => "an object",
        };
        Err((String::new(), expected))
    }
}

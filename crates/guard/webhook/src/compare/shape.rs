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
    /// What a difference calls it.
    pub name: &'static str,
    pub shape: Shape,
}

impl Shape {
    /// Whether two values are the same, for those without parts to compare.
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

    /// Gives the path of the first value of a wrong type, and the type that it should have.
    pub fn check(self, value: &Value) -> Result<(), (String, &'static str)> {
        let expected = match (self, value) {
            (Self::Any, _)
            | (_, Value::Null)
            | (Self::Text, Value::Str(_))
            | (Self::Boolean, Value::Bool(_)) => {
                return Ok(());
            }
            (Self::Integer, _) if value.is_i64() => return Ok(()),
            (Self::Pointer(to), _) => return to.check(value),
            (Self::List(entry), Value::Array(all)) => return all.iter().try_for_each(|one| entry.check(one)),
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

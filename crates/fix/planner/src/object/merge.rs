//! JSON merge patches (RFC 7386), and taking one back.

use serde_json::{Map, Value};

pub type Fields = Map<String, Value>;

pub fn merge(object: &mut Fields, patch: &Fields) {
    for (key, wanted) in patch {
        match (wanted, object.get_mut(key)) {
            (Value::Null, _) => drop(object.remove(key)),
            (Value::Object(wanted), Some(Value::Object(present))) => merge(present, wanted),
            (Value::Object(wanted), _) => {
                let mut fresh = Fields::new();
                merge(&mut fresh, wanted);
                object.insert(key.clone(), fresh.into());
            }
            _ => drop(object.insert(key.clone(), wanted.clone())),
        }
    }
}

/// Extends `patch` to have the effect of `later` too. Where they disagree, `later` wins.
pub fn combine(patch: &mut Fields, later: &Fields) {
    for (key, wanted) in later {
        match (wanted, patch.get_mut(key)) {
            (Value::Object(wanted), Some(Value::Object(earlier))) => combine(earlier, wanted),
            _ => drop(patch.insert(key.clone(), wanted.clone())),
        }
    }
}

/// Walks `patch` and `other` together, and keeps what `leaf` returns for each of the patch's leaf fields.
fn select(patch: &Fields, other: &Fields, leaf: fn(&Value, Option<&Value>) -> Option<Value>) -> Fields {
    let field = |(key, wanted): (&String, &Value)| match (wanted, other.get(key)) {
        (Value::Object(wanted), Some(Value::Object(other))) => Some(select(wanted, other, leaf).into()),
        (_, other) => leaf(wanted, other),
    };
    patch.iter().filter_map(|entry| Some((entry.0.clone(), field(entry)?))).collect()
}

/// What `patch` would replace in `object`. A field that is not there is left out.
pub fn replaced(object: &Fields, patch: &Fields) -> Fields {
    select(patch, object, |_, present| present.cloned())
}

/// Puts `original` back wherever `patch` is still in force. What others have changed since stays.
pub fn undo(object: &mut Fields, patch: &Fields, original: &Fields) {
    for (key, written) in patch {
        let before = original.get(key);
        let restore = match (written, object.get_mut(key)) {
            (Value::Object(written), Some(Value::Object(present))) => {
                let nested = before.and_then(Value::as_object);
                undo(present, written, nested.unwrap_or(&Fields::new()));
                nested.is_none() && present.is_empty()
            }
            (_, present) => satisfies(present.as_deref(), written),
        };
        match before {
            Some(before) if restore => drop(object.insert(key.clone(), before.clone())),
            None if restore => drop(object.remove(key)),
            _ => {}
        }
    }
}

pub fn in_force(object: &Fields, patch: &Fields) -> Fields {
    select(patch, object, |wanted, present| satisfies(present, wanted).then(|| wanted.clone()))
}

/// Whether `present` has what is `wanted`, allowing for the API server's defaults and dropped empty values.
pub fn satisfies(present: Option<&Value>, wanted: &Value) -> bool {
    match (present.unwrap_or(&Value::Null), wanted) {
        (Value::Object(present), Value::Object(wanted)) => {
            wanted.iter().all(|(key, wanted)| satisfies(present.get(key), wanted))
        }
        (Value::Array(present), Value::Array(wanted)) => {
            present.len() == wanted.len()
                && present.iter().zip(wanted).all(|(present, wanted)| satisfies(Some(present), wanted))
        }
        (Value::Null, Value::Object(wanted)) => wanted.values().all(|wanted| satisfies(None, wanted)),
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        (Value::Number(present), Value::Number(wanted)) => present.as_f64() == wanted.as_f64(),
        (present, wanted) => present == wanted,
    }
}

/// The fields that both patches set, to different values, as dotted paths.
pub fn disagreements(one: &Fields, other: &Fields) -> Vec<String> {
    let field = |(key, value): (&String, &Value)| match (value, other.get(key)) {
        (Value::Object(one), Some(Value::Object(other))) => {
            disagreements(one, other).into_iter().map(|path| format!("{key}.{path}")).collect()
        }
        (_, Some(different)) if different != value => vec![key.clone()],
        _ => Vec::new(),
    };
    one.iter().flat_map(field).collect()
}

/// The fields that both patches set, to one value.
pub fn shared(one: &Fields, other: &Fields) -> Fields {
    select(one, other, |value, other| other.filter(|other| *other == value).cloned())
}

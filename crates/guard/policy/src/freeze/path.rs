//! Paths such as `spec.containers[*].image` and `metadata.labels["example.com/tier"]`.

use std::str::FromStr;

use serde_json::{Map, Value};
use stanchion_field_path::{self as field_path, ParseError, Part};

use crate::compare::Step;
use crate::schema::{SchemaCursor, UnknownField};

const MAX_SEGMENTS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Segment {
    Field(String),
    EveryEntry,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Path(pub Vec<Segment>);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PathError {
    #[error("a quoted key is not closed")]
    UnclosedQuote,
    #[error("expected .field, [\"key\"] or [*] at {rest:?}{}", hint(.rest))]
    Unexpected { rest: String },
    #[error("it is over the limit of {MAX_SEGMENTS} levels")]
    TooDeep,
    #[error("it must start with a field")]
    NoLeadingField,
    #[error("a label or annotation has no fields{QUOTE_KEYS}")]
    InsideLabel,
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let segments = field_path::parse(text).map(|parsed| match parsed? {
            parsed if parsed.written == "[*]" => Ok(Segment::EveryEntry),
            parsed if parsed.lacks_dot => Err(ParseError::Unexpected(parsed.rest)),
            parsed => parsed.strict_key().map(Segment::Field),
        });
        let segments = segments.collect::<Result<Vec<_>, _>>().map_err(|error| match error {
            ParseError::UnclosedQuote(_) => PathError::UnclosedQuote,
            ParseError::Unexpected(rest) => PathError::Unexpected { rest: rest.to_owned() },
        })?;
        match segments.first() {
            _ if segments.len() > MAX_SEGMENTS => Err(PathError::TooDeep),
            Some(Segment::Field(_)) => Self(segments).unless_inside_a_label(),
            _ => Err(PathError::NoLeadingField),
        }
    }
}

const QUOTE_KEYS: &str = r#"; a key with dots or a slash is written ["example.com/key"]"#;

fn hint(rest: &str) -> &'static str {
    match rest.as_bytes() {
        [b'/', ..] => QUOTE_KEYS,
        [b'[', ..] | [b'.', b'*', ..] => "; a list's entries can only be named all together, with [*]",
        _ => "",
    }
}

/// Where a difference is, written as a path but with indices.
pub fn spell(steps: &[Step<'_>]) -> String {
    field_path::print(steps.iter().map(|step| match *step {
        Step::Field(name) => Part::Key(name),
        Step::Entry(index) => Part::Index(index),
    }))
}

impl Path {
    /// No CRD has a schema for its labels, so `metadata.labels.app.tier` would pass and freeze nothing.
    fn unless_inside_a_label(self) -> Result<Self, PathError> {
        let fields: Vec<_> = self.leading_fields().collect();
        if matches!(fields[..], ["metadata", "labels" | "annotations", _, _, ..]) {
            return Err(PathError::InsideLabel);
        }
        Ok(self)
    }

    /// The fields before the first list.
    pub fn leading_fields(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map_while(|segment| match segment {
            Segment::Field(name) => Some(name.as_str()),
            Segment::EveryEntry => None,
        })
    }

    /// Checks that the path exists in a kind's schema.
    pub fn check(&self, root: SchemaCursor<'_>) -> Result<(), SchemaMismatch> {
        let mut place = root;
        for segment in &self.0 {
            place = match segment {
                Segment::Field(name) if place.is_text() => {
                    return Err(SchemaMismatch::InString(name.clone()));
                }
                Segment::Field(name) => place.field(name)?,
                Segment::EveryEntry => stanchion_cel::Shape::entry(place).ok_or(SchemaMismatch::NotAList)?,
            };
        }
        Ok(())
    }

    /// Returns a copy of `object` that has only this path.
    pub fn keep(&self, object: &Value) -> Value {
        keep(&self.0, object)
    }

    /// Removes this path, and the objects on the way to it that are then empty.
    pub fn remove(&self, object: &mut Value) {
        remove(&self.0, object);
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SchemaMismatch {
    #[error("a string has no field {0:?}{QUOTE_KEYS}")]
    InString(String),
    #[error("[*] follows something that is not a list")]
    NotAList,
    #[error(transparent)]
    UnknownField(#[from] UnknownField),
}

fn keep(path: &[Segment], value: &Value) -> Value {
    match (path.split_first(), value) {
        (Some((Segment::Field(name), rest)), _) => {
            Map::from_iter([(name.clone(), keep(rest, &value[name]))]).into()
        }
        (Some((Segment::EveryEntry, rest)), Value::Array(all)) => {
            all.iter().map(|entry| keep(rest, entry)).collect()
        }
        _ => value.clone(),
    }
}

/// Removes `path` from `value`, and returns whether nothing is left of `value`.
fn remove(path: &[Segment], value: &mut Value) -> bool {
    match (path.split_first(), value) {
        (None | Some((Segment::EveryEntry, [])), _) => true,
        (Some((Segment::EveryEntry, rest)), Value::Array(all)) => {
            for entry in all {
                remove(rest, entry);
            }
            false
        }
        (Some((Segment::Field(name), rest)), Value::Object(fields)) => {
            if fields.get_mut(name).is_some_and(|field| remove(rest, field)) {
                fields.remove(name);
            }
            fields.is_empty()
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn common_spellings_are_one_path() {
        let expected =
            Path(vec![Segment::Field("spec".into()), Segment::EveryEntry, Segment::Field("a.b/c".into())]);
        for text in [
            r"{.spec[*].a\.b/c}",
            r#"spec[*]["a.b/c"]"#,
            ".spec[*]['a.b/c']\r\n",
            r#" $["spec"][*]['a.b/c']"#,
        ] {
            assert_eq!(text.parse(), Ok(expected.clone()));
        }
        for wrong in ["", "spec.", "spec..a", "spec[0]", "spec.*", "spec['a", "[*]", "spec[*]a", "/spec/a"] {
            assert!(wrong.parse::<Path>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn common_mistakes_name_their_remedy() {
        for (wrong, remedy) in [
            ("metadata.labels.app.kubernetes.io/name", QUOTE_KEYS),
            ("metadata.annotations.team.owner", QUOTE_KEYS),
            ("spec.containers[0].image", "all together"),
            ("spec.containers.*.image", "all together"),
        ] {
            assert!(wrong.parse::<Path>().unwrap_err().to_string().contains(remedy), "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_reported_field_can_be_pasted_into_a_policy(names in prop::collection::vec("[a-cé./ *\\[-]{1,4}", 1..5)) {
            let steps: Vec<_> = names.iter().map(|name| Step::Field(name)).collect();
            prop_assert_eq!(spell(&steps).parse(), Ok(Path(names.iter().cloned().map(Segment::Field).collect())));
        }

        #[test]
        fn any_text_is_a_path_or_an_error(text in "[aé.$*'\"\\[\\] ]{0,12}") {
            prop_assert!(text.parse::<Path>().map_or_else(|error| !error.to_string().is_empty(), |path| !path.0.is_empty()));
        }
    }
}

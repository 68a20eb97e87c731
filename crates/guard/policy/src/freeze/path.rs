//! Paths such as `spec.containers[*].image` and `metadata.labels["example.com/tier"]`.

use std::fmt::Write;
use std::str::FromStr;

use serde_json::{Map, Value};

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

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Also as kubectl's JSONPath has it: `{.metadata.labels.example\.com/tier}`.
        let text = text.trim();
        let bare = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
        let mut rest = bare.trim().trim_start_matches('$');
        let mut segments = Vec::new();
        while !rest.is_empty() {
            let (segment, after) = if let Some(after) = rest.strip_prefix("[*]") {
                (Segment::EveryEntry, after)
            } else if let Some(quote) = ["[\"", "['"].into_iter().find(|quote| rest.starts_with(quote)) {
                let (key, after) =
                    rest[2..].split_once(&format!("{}]", &quote[1..])).ok_or("a quoted key is not closed")?;
                (Segment::Field(key.to_owned()), after)
            } else {
                let name = rest.strip_prefix('.').or(segments.is_empty().then_some(rest)).unwrap_or_default();
                let (name, after) = split_name(name);
                if name.is_empty() {
                    return Err(format!("expected .field, [\"key\"] or [*] at {rest:?}{}", hint(rest)));
                }
                (Segment::Field(name), after)
            };
            segments.push(segment);
            rest = after;
        }
        match segments.first() {
            _ if segments.len() > MAX_SEGMENTS => {
                Err(format!("it is over the limit of {MAX_SEGMENTS} levels"))
            }
            Some(Segment::Field(_)) => Self(segments).unless_inside_a_label(),
            _ => Err("it must start with a field".to_owned()),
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

/// A name, and what follows it. Once a dot in it is escaped, it may have a slash too.
fn split_name(mut rest: &str) -> (String, &str) {
    let mut name = String::new();
    loop {
        let has_dot = !name.is_empty();
        let end = rest.find(|letter| !(is_plain(letter) || has_dot && letter == '/')).unwrap_or(rest.len());
        name.push_str(&rest[..end]);
        let Some(after) = rest[end..].strip_prefix("\\.") else { return (name, &rest[end..]) };
        name.push('.');
        rest = after;
    }
}

fn is_plain(letter: char) -> bool {
    letter.is_alphanumeric() || "-_".contains(letter)
}

/// Where a difference is, written as a path but with indices.
pub fn spell(steps: &[Step<'_>]) -> String {
    let mut text = String::new();
    for step in steps {
        let _ = match step {
            Step::Field(name) if name.chars().all(is_plain) => write!(text, ".{name}"),
            Step::Field(name) => write!(text, "[{name:?}]"),
            Step::Entry(index) => write!(text, "[{index}]"),
        };
    }
    text.trim_start_matches('.').to_owned()
}

impl Path {
    /// No CRD has a schema for its labels, so `metadata.labels.app.tier` would pass and freeze nothing.
    fn unless_inside_a_label(self) -> Result<Self, String> {
        let fields: Vec<_> = self.leading_fields().collect();
        if matches!(fields[..], ["metadata", "labels" | "annotations", _, _, ..]) {
            return Err(format!("a label or annotation has no fields{QUOTE_KEYS}"));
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

/// Why a path does not fit a kind's schema.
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
            assert!(wrong.parse::<Path>().unwrap_err().contains(remedy), "{wrong}");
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
            prop_assert!(text.parse::<Path>().map_or_else(|error| !error.is_empty(), |path| !path.0.is_empty()));
        }
    }
}

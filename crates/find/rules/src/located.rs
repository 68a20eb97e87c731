//! Reads YAML and JSON as kubectl does, into CEL values that know their line numbers.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use stanchion_cel::Value;
use stanchion_yaml::{Builder, Error, ErrorKind, Limits, Style, Typed};

const LIMITS: Limits = Limits { depth: 200, values: usize::MAX, aliased: 5_000_000, bytes_per_value: 64 };
/// Texts up to this length are interned, since keys and short values repeat in every object.
const MAX_SHARED_TEXT: usize = 48;

/// The line of a value, and the positions of its items or members in the value's own order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Position {
    pub line: u32,
    children: Option<Arc<[Position]>>,
}

/// A value with the line numbers of all its parts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Located {
    pub value: Value,
    pub position: Position,
}

impl Located {
    pub fn at_line(value: Value, line: u32) -> Self {
        Self { value, position: Position { line, children: None } }
    }

    /// Pairs the item or member at `index` with its position.
    fn child(&self, index: usize, value: &Value) -> Self {
        let position = self.position.children.as_ref().and_then(|children| children.get(index));
        Self {
            value: value.clone(),
            position: position.cloned().unwrap_or(Position { line: self.position.line, children: None }),
        }
    }

    pub fn get(&self, key: &str) -> Option<Self> {
        self.value.position(key).map(|index| self.child(index, &self.value.entries()[index].1))
    }

    pub fn items(&self) -> impl Iterator<Item = Self> {
        self.value.items().iter().enumerate().map(|(index, item)| self.child(index, item))
    }

    fn members(&self) -> impl Iterator<Item = (Value, Self)> {
        self.value.entries().iter().enumerate().map(|(at, (key, value))| (key.clone(), self.child(at, value)))
    }

    /// Returns this map with more text members, located at the map's own line.
    pub fn with_texts(&self, texts: &[(&str, &str)]) -> Self {
        let line = self.position.line;
        let added = texts.iter().map(|&(key, text)| (Value::from(key), Self::at_line(text.into(), line)));
        map_of(self.members().chain(added).collect(), line)
    }

    /// Returns the line of the value at a path of keys and indexes, or of the deepest part of the path that
    /// exists.
    pub fn line_of(&self, path: &[Value]) -> u32 {
        let next = match path.first() {
            Some(Value::Text(key)) => self.get(key),
            Some(&Value::Int(at)) => {
                self.value.items().get(at as usize).map(|item| self.child(at as usize, item))
            }
            _ => None,
        };
        next.map_or(self.position.line, |next| next.line_of(&path[1..]))
    }

    /// Deserializes the value into a Rust type.
    pub fn read<T: serde::de::DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_value(to_json(&self.value))
    }
}

fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(value) => (*value).into(),
        Value::Int(number) => (*number).into(),
        Value::Double(number) => (*number).into(),
        Value::Text(text) => (**text).into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(entries) => {
            entries.iter().map(|(key, member)| (key.as_str().unwrap_or(""), to_json(member))).collect()
        }
        _ => serde_json::Value::Null,
    }
}

/// Reads documents, and keeps one copy of each short text over all the files that it reads.
#[derive(Default)]
pub(crate) struct Reader {
    texts: HashSet<Arc<str>>,
}

impl Reader {
    /// Appends each document that is not blank to `documents`, up to the first that has an error.
    pub fn read(&mut self, text: &str, documents: &mut Vec<Located>) -> Result<(), Error> {
        let outcome = stanchion_yaml::read_json_stream(text, LIMITS, self, documents);
        documents.retain(|document| !document.value.is_null());
        outcome
    }

    fn intern(&mut self, text: &str) -> Arc<str> {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            self.texts.extend((text.len() <= MAX_SHARED_TEXT).then(|| text.clone()));
            text
        })
    }
}

impl Builder for Reader {
    type Value = Located;

    fn scalar(&mut self, text: &str, style: Style, is_key: bool, line: u32) -> Located {
        let typed = if style == Style::Text || is_key { None } else { Typed::yaml_1_1(text) };
        let value = match typed {
            Some(Typed::Null) => Value::Null,
            Some(Typed::Bool(value)) => Value::Bool(value),
            Some(Typed::Int(number)) => Value::Int(number),
            Some(Typed::Float(number)) => Value::Double(number),
            None => Value::Text(self.intern(text)),
        };
        Located::at_line(value, line)
    }

    fn list(&mut self, items: Vec<Located>, line: u32) -> Located {
        let (values, positions): (Vec<_>, Vec<_>) =
            items.into_iter().map(|item| (item.value, item.position)).unzip();
        Located {
            value: Value::List(values.into()),
            position: Position { line, children: Some(positions.into()) },
        }
    }

    /// As in kubectl, the keys that `<<` merges in override the keys written before it.
    fn map(&mut self, keys_and_values: Vec<Located>, line: u32) -> Result<Located, Error> {
        let mut members = Vec::with_capacity(keys_and_values.len() / 2);
        for (key, mut member) in keys_and_values.into_iter().tuples() {
            match key.value.as_str() {
                Some("<<") => {
                    let maps: Vec<_> = member.items().chain([member.clone()]).collect();
                    maps.iter().rev().for_each(|map| members.extend(map.members()));
                }
                Some(_) => {
                    member.position.line = key.position.line;
                    members.push((key.value, member));
                }
                None => return Err(Error { line: key.position.line, kind: ErrorKind::KeyNotText }),
            }
        }
        Ok(map_of(members, line))
    }
}

/// Builds a map in which the last of equal keys wins. Null members are dropped, as the API server drops them.
fn map_of(mut members: Vec<(Value, Located)>, line: u32) -> Located {
    members.reverse();
    members.sort_by(|a, b| a.0.key_order(&b.0));
    members.dedup_by(|a, b| a.0.as_str() == b.0.as_str());
    members.retain(|(_, member)| !member.value.is_null());
    let children = Some(members.iter().map(|(_, member)| member.position.clone()).collect());
    let value = Value::Map(members.into_iter().map(|(key, member)| (key, member.value)).collect());
    Located { value, position: Position { line, children } }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Vec<Located>, Error> {
        let mut documents = Vec::new();
        Reader::default().read(text, &mut documents).map(|()| documents)
    }

    #[test]
    fn scalars_merges_and_lines() {
        let text = "---\n# blank\n---\nbase: &base {on: yes, mode: 0644, q: 'no', gone: 1}\nuse:\n  <<: *base\n  gone:\n  l:\n  - 1.5\n  - 1.2.3\n";
        let [document] = &read(text).unwrap()[..] else { panic!("one document is not blank") };
        assert_eq!(
            to_json(&document.value)["use"],
            json!({"on": true, "mode": 420, "q": "no", "l": [1.5, "1.2.3"]})
        );
        assert_eq!(document.line_of(&["use".into(), "l".into(), Value::Int(1)]), 10);
        assert_eq!(document.line_of(&["use".into(), "missing".into()]), 5);
        assert_eq!(document.line_of(&["use".into(), "mode".into()]), 4);
    }

    #[test]
    fn json_objects_can_follow_each_other() {
        let documents = read("{\"a\":1}\r\n{\n\"a\":2}{\"a\":3}\n\n{\"a\":4}\n").unwrap();
        let lines: Vec<_> = documents.iter().map(|document| document.line_of(&["a".into()])).collect();
        assert_eq!(lines, [1, 3, 3, 5]);
        assert_eq!(read("{}\n{}\n{\"a\":]}").unwrap_err().line, 3);
    }

    #[test]
    fn what_only_begins_like_a_number_is_text() {
        for text in ["0-3", "0+1", "0x-1", "-0b+1", "1e999"] {
            assert_eq!(to_json(&read(text).unwrap()[0].value), text);
        }
    }

    #[test]
    fn excess_is_refused() {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
        let laughs = "a0: &a0 x\n".to_owned() + &(1..12).map(level).collect::<String>();
        let copies = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 16), "*a,".repeat(5000));
        for text in [laughs, copies, "- ".repeat(300)] {
            assert!(read(&text).unwrap_err().kind.to_string().contains("limit"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn json_reads_back(members in prop::collection::btree_map("[a-z\"é:]{0,4}", ("\\PC{0,8}", any::<i32>(), any::<bool>()), 0..6)) {
            let written = json!(members);
            for text in [written.to_string(), format!("{written:#}").replace("\n  ", "\r\n\t")] {
                prop_assert_eq!(&to_json(&read(&text).unwrap()[0].value), &written);
            }
        }
    }
}

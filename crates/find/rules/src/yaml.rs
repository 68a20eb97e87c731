//! YAML and JSON as kubectl reads them, with the line of every value.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle};
use stanchion_cel::Value;

const MAX_DEPTH: usize = 200;
/// Values that aliases may add to a file. Sharing makes them free to hold, but not to search.
const MAX_ALIASED: usize = 5_000_000;
/// A long text counts as several, since each use of it may be copied.
const BYTES_PER_VALUE: usize = 64;
const MAX_SHARED_TEXT: usize = 48;

/// Where a value and its parts are. The parts are in the value's own order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    pub line: u32,
    parts: Option<Arc<[Place]>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Located {
    pub value: Value,
    pub place: Place,
}

impl Located {
    fn part(&self, position: usize, value: &Value) -> Self {
        let place = self.place.parts.as_ref().and_then(|parts| parts.get(position));
        Self {
            value: value.clone(),
            place: place.cloned().unwrap_or(Place { line: self.place.line, parts: None }),
        }
    }

    pub fn get(&self, key: &str) -> Option<Self> {
        self.value.position(key).map(|position| self.part(position, &self.value.entries()[position].1))
    }

    pub fn items(&self) -> impl Iterator<Item = Self> {
        self.value.items().iter().enumerate().map(|(position, item)| self.part(position, item))
    }

    fn members(&self) -> impl Iterator<Item = (Value, Self)> {
        self.value.entries().iter().enumerate().map(|(at, (key, value))| (key.clone(), self.part(at, value)))
    }

    /// A map with more members, which are at its own line.
    pub fn with(&self, texts: &[(&str, &str)]) -> Self {
        let line = self.place.line;
        let added = texts.iter().map(|&(key, text)| {
            (Value::from(key), Self { value: text.into(), place: Place { line, parts: None } })
        });
        of_members(self.members().chain(added).collect(), line)
    }

    /// The line of as much of `trail`, keys and indexes, as is there.
    pub fn line_of(&self, trail: &[Value]) -> u32 {
        let next = match trail.first() {
            Some(Value::Text(key)) => self.get(key),
            Some(&Value::Int(at)) => self.value.items().get(at as usize).map(|it| self.part(at as usize, it)),
            _ => None,
        };
        next.map_or(self.place.line, |next| next.line_of(&trail[1..]))
    }

    /// For documents that have a type of their own.
    pub fn read<T: serde::de::DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_value(json(&self.value))
    }
}

fn json(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(value) => (*value).into(),
        Value::Int(number) => (*number).into(),
        Value::Double(number) => (*number).into(),
        Value::Text(text) => (**text).into(),
        Value::List(items) => items.iter().map(json).collect(),
        Value::Map(entries) => {
            entries.iter().map(|(key, it)| (key.as_str().unwrap_or(""), json(it))).collect()
        }
        _ => serde_json::Value::Null,
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Broken {
    pub line: u32,
    pub problem: String,
}

#[derive(Default)]
struct Open {
    parts: Vec<Located>,
    is_map: bool,
    anchor: usize,
    line: u32,
    size: usize,
    height: usize,
}

/// Keeps one copy of each short text, over all the files that it reads.
#[derive(Default)]
pub(crate) struct Reader {
    texts: HashSet<Arc<str>>,
}

impl Reader {
    /// Adds each document that is not blank, up to the first that is broken.
    pub fn read(&mut self, text: &str, documents: &mut Vec<Located>) -> Result<(), Broken> {
        let (mut rest, mut lines_before) = (text, 0);
        while let Some((first, others)) = split_json_stream(rest) {
            self.read_part(first, lines_before, documents)?;
            lines_before += first.matches('\n').count() as u32;
            rest = others;
        }
        self.read_part(rest, lines_before, documents)
    }

    fn read_part(
        &mut self,
        text: &str,
        lines_before: u32,
        documents: &mut Vec<Located>,
    ) -> Result<(), Broken> {
        let (mut open, mut anchors, mut aliased) = (Vec::<Open>::new(), HashMap::new(), 0);
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| invalid(text, error.marker().line(), lines_before))?;
            let line = lines_before + span.start.line() as u32;
            let broken = |problem: &str| Broken { line, problem: problem.to_owned() };
            let is_key = open.last().is_some_and(|holder| holder.is_map && holder.parts.len() % 2 == 0);
            let (anchor, (done, size, height)): (_, (Located, usize, usize)) = match event {
                Event::Scalar(text, style, anchor, tag) => {
                    let is_plain =
                        tag.map_or(style == ScalarStyle::Plain, |it| !it.to_string().ends_with("str"));
                    let typed = if is_plain && !is_key { typed(&text) } else { None };
                    let value = typed.unwrap_or_else(|| self.text(&text));
                    (
                        anchor,
                        (
                            Located { value, place: Place { line, parts: None } },
                            1 + text.len() / BYTES_PER_VALUE,
                            0,
                        ),
                    )
                }
                Event::Alias(anchor) => {
                    let target: &(Located, usize, usize) =
                        anchors.get(&anchor).ok_or_else(|| broken("an alias refers to what holds it"))?;
                    aliased += target.1;
                    (0, target.clone())
                }
                Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                    let is_map = matches!(event, Event::MappingStart(..));
                    open.push(Open { is_map, anchor, line, ..Open::default() });
                    if open.len() <= MAX_DEPTH {
                        continue;
                    }
                    Default::default()
                }
                Event::SequenceEnd | Event::MappingEnd => {
                    let Open { parts, is_map, anchor, line, size, height } = open.pop().unwrap_or_default();
                    let done = if is_map { map(parts, line)? } else { list(parts, line) };
                    (anchor, (done, size + 1, height + 1))
                }
                _ => continue,
            };
            if height + open.len() > MAX_DEPTH || aliased > MAX_ALIASED {
                let limits = format!("{MAX_DEPTH} levels, or of {MAX_ALIASED} values added by aliases");
                return Err(broken(&format!("it is over the limit of {limits}")));
            }
            if anchor != 0 {
                anchors.insert(anchor, (done.clone(), size, height));
            }
            match open.last_mut() {
                Some(holder) => {
                    holder.parts.push(done);
                    (holder.size, holder.height) = (holder.size + size, holder.height.max(height));
                }
                None => documents.extend((!done.value.is_null()).then_some(done)),
            }
        }
        Ok(())
    }

    fn text(&mut self, text: &str) -> Value {
        Value::Text(self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            self.texts.extend((text.len() <= MAX_SHARED_TEXT).then(|| text.clone()));
            text
        }))
    }
}

/// The first JSON object and what follows, if that is another. YAML would need `---` between them.
fn split_json_stream(text: &str) -> Option<(&str, &str)> {
    let is_object = |text: &str| text.trim_start().starts_with('{');
    if !is_object(text) {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    values.next()?.ok()?;
    text.split_at_checked(values.byte_offset()).filter(|&(_, rest)| is_object(rest))
}

/// The parser's own message can quote the text, which may be secret.
fn invalid(text: &str, line: usize, lines_before: u32) -> Broken {
    let near = || text.lines().skip(line.saturating_sub(2)).take(3);
    let hint = if near().any(|line| line.trim_start_matches(' ').starts_with('\t')) {
        "; YAML is indented with spaces, not tabs"
    } else if near().any(|line| line.contains('\u{a0}')) {
        "; look for a no-break space"
    } else {
        ""
    };
    Broken { line: lines_before + line as u32, problem: format!("it is not valid YAML or JSON{hint}") }
}

/// Kubernetes reads YAML 1.1, where `yes` is true and `0644` is octal.
fn typed(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Some(Value::Null),
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => {
            return Some(Value::Bool(true));
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => {
            return Some(Value::Bool(false));
        }
        _ => {}
    }
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let (unsigned, sign) = (unsigned.replace('_', ""), if text.starts_with('-') { -1 } else { 1 });
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter();
    // The standard library would take a sign after the prefix, and read the range `0-3` as a number.
    let digits = |prefix| unsigned.strip_prefix(prefix).filter(|rest: &&str| !rest.starts_with(['-', '+']));
    let mut wholes = prefixes.filter_map(|(it, radix)| i64::from_str_radix(digits(it)?, radix).ok());
    let real = || {
        unsigned
            .parse::<f64>()
            .ok()
            .filter(|size| size.is_finite())
            .map(|size| Value::Double(size * sign as f64))
    };
    wholes.next().map(|size| Value::Int(size.saturating_mul(sign))).or_else(real)
}

fn list(parts: Vec<Located>, line: u32) -> Located {
    let (values, places): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.value, part.place)).unzip();
    Located { value: Value::List(values.into()), place: Place { line, parts: Some(places.into()) } }
}

/// A null member is left out, as the API server leaves it out. Of equal keys the last holds, and for
/// kubectl that includes the keys that `<<` brings in.
fn map(parts: Vec<Located>, line: u32) -> Result<Located, Broken> {
    let (mut members, mut parts) = (Vec::with_capacity(parts.len() / 2), parts.into_iter());
    while let (Some(key), Some(mut member)) = (parts.next(), parts.next()) {
        match key.value.as_str() {
            Some("<<") => {
                let maps: Vec<_> = member.items().chain([member.clone()]).collect();
                maps.iter().rev().for_each(|map| members.extend(map.members()));
            }
            Some(_) => {
                member.place.line = key.place.line;
                members.push((key.value, member));
            }
            None => return Err(Broken { line: key.place.line, problem: "a key is not text".to_owned() }),
        }
    }
    Ok(of_members(members, line))
}

fn of_members(mut members: Vec<(Value, Located)>, line: u32) -> Located {
    members.reverse();
    members.sort_by(|a, b| a.0.key_order(&b.0));
    members.dedup_by(|a, b| a.0.as_str() == b.0.as_str());
    members.retain(|(_, member)| !member.value.is_null());
    let parts = Some(members.iter().map(|(_, member)| member.place.clone()).collect());
    let value = Value::Map(members.into_iter().map(|(key, member)| (key, member.value)).collect());
    Located { value, place: Place { line, parts } }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Vec<Located>, Broken> {
        let mut documents = Vec::new();
        Reader::default().read(text, &mut documents).map(|()| documents)
    }

    #[test]
    fn scalars_merges_and_lines() {
        let text = "---\n# blank\n---\nbase: &base {on: yes, mode: 0644, q: 'no', gone: 1}\nuse:\n  <<: *base\n  gone:\n  l:\n  - 1.5\n  - 1.2.3\n";
        let [document] = &read(text).unwrap()[..] else { panic!("one document is not blank") };
        assert_eq!(
            json(&document.value)["use"],
            json!({"on": true, "mode": 420, "q": "no", "l": [1.5, "1.2.3"]})
        );
        assert_eq!(document.line_of(&["use".into(), "l".into(), Value::Int(1)]), 10);
        assert_eq!(document.line_of(&["use".into(), "missing".into()]), 5);
        assert_eq!(document.line_of(&["use".into(), "mode".into()]), 4);
    }

    #[test]
    fn json_objects_can_follow_each_other() {
        let documents = read("{\"a\":1}\r\n{\n\"a\":2}{\"a\":3}\n\n{\"a\":4}\n").unwrap();
        let lines: Vec<_> = documents.iter().map(|it| it.line_of(&["a".into()])).collect();
        assert_eq!(lines, [1, 3, 3, 5]);
        assert_eq!(read("{}\n{}\n{\"a\":]}").unwrap_err().line, 3);
    }

    #[test]
    fn what_only_begins_like_a_number_is_text() {
        for text in ["0-3", "0+1", "0x-1", "-0b+1", "1e999"] {
            assert_eq!(json(&read(text).unwrap()[0].value), text);
        }
    }

    #[test]
    fn excess_is_refused() {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
        let laughs = "a0: &a0 x\n".to_owned() + &(1..12).map(level).collect::<String>();
        let copies = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 16), "*a,".repeat(5000));
        for text in [laughs, copies, "- ".repeat(300)] {
            assert!(read(&text).unwrap_err().problem.contains("limit"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn json_reads_back(members in prop::collection::btree_map("[a-z\"é:]{0,4}", ("\\PC{0,8}", any::<i32>(), any::<bool>()), 0..6)) {
            let written = json!(members);
            for text in [written.to_string(), format!("{written:#}").replace("\n  ", "\r\n\t")] {
                prop_assert_eq!(&json(&read(&text).unwrap()[0].value), &written);
            }
        }
    }
}

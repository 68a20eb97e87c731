//! `yamlfilecontent`, OpenSCAP's addition to OVAL. What a path selects is flattened into records.

use stanchion_oval::{Datatype, Item, Query, REDACTED, Sink, Value};

use super::Text;
use super::yaml_path::{self, Step};
use super::yaml_tree::{self, Node};
use crate::error::{ProbeError, Result};
use crate::files::item_for_path;
use crate::secrets::{self, Access, Redactor};

/// The field of a value that has no key.
const SCALAR: &str = "#";

const ALTERNATIVES: &str = "# Each document is from a different node.\n";

/// One file that stands for several systems' own. A rule sees the values of them all, and misses a
/// setting that it needs if any of them lacks it.
pub fn yaml_alternatives(documents: impl Iterator<Item = String>) -> String {
    documents.fold(ALTERNATIVES.to_owned(), |all, document| format!("{all}---\n{document}\n"))
}

pub(super) fn read(query: &Query, text: &Text, access: Access, sink: &mut Sink) -> Result<()> {
    let documents = text.yaml.get_or_init(|| yaml_tree::parse(&text.body)).as_ref().map_err(Clone::clone)?;
    if text.body.starts_with(ALTERNATIVES) && query.must_exist() {
        for stated in query.required("yamlpath")?.values() {
            let steps = yaml_path::parse(&stated.text())?;
            if documents.iter().any(|document| yaml_path::select(document, &steps).is_none()) {
                return Ok(());
            }
        }
    }
    let is_secret = secrets::is_secret_resource(&text.path);
    select(query, documents, &item_for_path(&text.path), access, is_secret, sink)
}

/// The form in which the object holds the YAML itself.
pub(crate) fn inline_yaml(query: &Query, sink: &mut Sink) -> Result<()> {
    for content in query.required("content")?.values() {
        let access = if content.is_secret() { Access::Private } else { Access::Public };
        let is_secret = content.is_secret() && content.to_string() == REDACTED;
        let item = Item::default().with("content", content.clone());
        select(query, &yaml_tree::parse(&content.text())?, &item, access, is_secret, sink)?;
    }
    Ok(())
}

fn select(
    query: &Query,
    documents: &[Node],
    item: &Item,
    access: Access,
    is_secret: bool,
    sink: &mut Sink,
) -> Result<()> {
    for stated in query.required("yamlpath")?.values() {
        let steps = yaml_path::parse(&stated.text())?;
        let last_key =
            steps.iter().rev().find_map(|step| if let Step::Key(key) = step { Some(&**key) } else { None });
        let mut records = Records {
            redactor: Redactor::new(query, access),
            last_key: last_key.unwrap_or(""),
            done: Vec::new(),
            scalars: Vec::new(),
        };
        for selected in documents.iter().filter_map(|document| yaml_path::select(document, &steps)) {
            records
                .add(&selected)
                .map_err(|shape| ProbeError::Query(format!("the YAML path {stated} selects {shape}")))?;
        }
        records.close();
        let is_secret = is_secret || documents.iter().any(holds_a_secret);
        let redactor = records.redactor;
        let values = records.done.into_iter().map(|record| {
            without_unknown_keys(if is_secret { record.concealed() } else { record }, redactor)
        });
        if values.len() > 0 {
            sink.push(item.clone().with("yamlpath", stated.clone()).with_each("value", values));
        }
    }
    Ok(())
}

/// A key can be a secret too, as in a map from tokens to their users.
fn without_unknown_keys(record: Value<'static>, redactor: Redactor) -> Value<'static> {
    let Value::Record(fields) = &record else { return record };
    let is_safe = |name: &str| redactor.may_show(&name.replace('^', ""));
    if fields.iter().all(|(name, _)| is_safe(name)) {
        return record;
    }
    let renamed = |(name, value): &(String, Value<'static>)| {
        (if is_safe(name) { name.clone() } else { REDACTED.to_owned() }, value.clone())
    };
    let shown = Value::Record(fields.iter().map(renamed).collect()).to_string().into();
    Value::Secret { real: Box::new(record), shown }
}

fn holds_a_secret(node: &Node) -> bool {
    match node {
        Node::List(nodes) => nodes.iter().any(holds_a_secret),
        _ => {
            matches!(
                node.get("kind").and_then(Node::text),
                Some("Secret" | "SecretList" | "EncryptionConfiguration")
            ) || node.get("items").is_some_and(holds_a_secret)
        }
    }
}

struct Records<'p> {
    redactor: Redactor<'p>,
    last_key: &'p str,
    done: Vec<Value<'static>>,
    /// Scalars in a row share a record.
    scalars: Vec<(String, Value<'static>)>,
}

impl Records<'_> {
    fn add(&mut self, node: &Node) -> Result<(), &'static str> {
        let Node::List(nodes) = node else { return self.add_element(node) };
        nodes.iter().try_for_each(|node| self.add_element(node))
    }

    fn add_element(&mut self, node: &Node) -> Result<(), &'static str> {
        match node {
            Node::Scalar { .. } => self.scalars.extend(fields(self.redactor, SCALAR, self.last_key, node)?),
            Node::List(nodes) if nodes.iter().any(|inner| inner.text().is_none()) => {
                self.close();
                nodes.iter().try_for_each(|inner| self.add_element(inner))?;
                self.close();
            }
            Node::List(_) => self.push(fields(self.redactor, SCALAR, self.last_key, node)?),
            Node::Map(_) => {
                let members =
                    node.members().map(|(key, value)| fields(self.redactor, &escaped(key), key, value));
                self.push(members.collect::<Result<Vec<_>, _>>()?.concat());
            }
        }
        Ok(())
    }

    fn push(&mut self, fields: Vec<(String, Value<'static>)>) {
        self.done.extend((!fields.is_empty()).then_some(Value::Record(fields)));
    }

    fn close(&mut self) {
        let scalars = std::mem::take(&mut self.scalars);
        self.push(scalars);
    }
}

/// One field for a scalar, or one for each scalar in a list.
fn fields(
    redactor: Redactor,
    name: &str,
    key: &str,
    node: &Node,
) -> Result<Vec<(String, Value<'static>)>, &'static str> {
    let nodes = if let Node::List(nodes) = node { nodes } else { std::slice::from_ref(node) };
    // A name tells which object is at fault. The other fields of a map may be of no concern to the check.
    let is_wanted = matches!(name, SCALAR | "name" | "namespace") || redactor.vocabulary.compares_field(name);
    let redactor = if is_wanted { redactor } else { redactor.strict() };
    let field = |node: &Node| match node {
        Node::Scalar { text, plain } => {
            let typed = plain.then(|| typed(text)).flatten();
            let typed =
                typed.filter(|value| matches!(value, Value::Bool(_)) || !secrets::is_secret_name(key));
            let value = match typed {
                Some(value) if redactor.may_show(text) => value,
                Some(value) => value.concealed(),
                None => redactor.setting(key, text),
            };
            Ok((name.to_owned(), value))
        }
        _ => Err("a map with further maps or lists of lists inside it"),
    };
    nodes.iter().map(field).collect()
}

/// YAML 1.2's core schema, in which `yes` is a string.
fn typed(text: &str) -> Option<Value<'static>> {
    let integer = match text.split_at_checked(2) {
        Some((_, digits)) if digits.starts_with(['+', '-']) => text.parse(),
        Some(("0o", digits)) => i64::from_str_radix(digits, 8),
        Some(("0x", digits)) => i64::from_str_radix(digits, 16),
        _ => text.parse(),
    };
    let is_float = text.contains(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok();
    match text {
        "true" | "True" | "TRUE" => Some(true.into()),
        "" | "~" | "null" | "Null" | "NULL" => Some("(null)".into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ => integer
            .ok()
            .map(Value::Int)
            .or_else(|| is_float.then(|| Value::Typed(Datatype::Float, text.into()))),
    }
}

/// OVAL allows no capitals in a field's name, so `fooBar` becomes `foo^bar`.
fn escaped(key: &str) -> String {
    let caret = |character: char| (character.is_ascii_uppercase() || character == '^').then_some('^');
    key.chars()
        .flat_map(|character| caret(character).into_iter().chain([character.to_ascii_lowercase()]))
        .collect()
}

#[test]
fn a_sign_after_a_prefix_makes_no_number() {
    assert_eq!(
        ["0x-1", "0o+7", "0x1", "-1"].map(typed),
        [None, None, Some(Value::Int(1)), Some(Value::Int(-1))]
    );
}

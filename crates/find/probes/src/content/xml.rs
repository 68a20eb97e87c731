//! The `xmlfilecontent` probe, and the view of a document that XPath needs.

use std::borrow::Cow;
use std::cell::Cell;
use std::cmp::Ordering;

use stanchion_oval::{Datatype, Query, Sink, Value};
use stanchion_xml::{Document, Element, Piece};
use xpath_eval::{EvaluationContext, ExpandedName, Node as _, NodeKind};

use super::Text;
use crate::error::{ProbeError, Result};
use crate::files::item_for_path;
use crate::secrets::{Access, Redactor};

/// Bounds the parser's recursion. The longest in the SCAP Security Guide has 120.
const MAX_EXPRESSION_BYTES: usize = 1000;

/// Each level takes the parser and the evaluator a dozen frames of stack.
const MAX_NESTING: usize = 32;

const MAX_STEPS: usize = 5_000_000;
const BYTES_PER_STEP: usize = 64;

/// Adds an item for each of the query's XPaths that selects something in the document.
pub(super) fn read(query: &Query, text: &Text, access: Access, sink: &mut Sink) -> Result<()> {
    // The parser's own message can quote the text, as when a password holds an ampersand.
    let invalid = |place: &str| ProbeError::Parse(format!("not valid XML at {}", place.replace(':', " ")));
    let document = Document::from_bytes("line", text.body.clone().into_bytes());
    let document = document.map_err(|error| invalid(error.place()))?;
    let redactor = Redactor::new(query, access);
    let tree = Tree::new(document.root());
    for stated in query.required("xpath")?.values() {
        let xpath = stated.text();
        if xpath.len() > MAX_EXPRESSION_BYTES {
            return Err(ProbeError::Limit(format!("the XPath is longer than {MAX_EXPRESSION_BYTES} bytes")));
        }
        if max_nesting(&xpath) > MAX_NESTING {
            return Err(ProbeError::Limit(format!("the XPath is nested more than {MAX_NESTING} deep")));
        }
        let expression = xpath_eval::parse(&xpath)
            .map_err(|error| ProbeError::Query(format!("bad XPath {xpath}: {error}")))?;
        let found =
            xpath_eval::evaluate(&expression, &EvaluationContext::new(Node { tree: &tree, index: 0 }));
        if !tree.charge(0) {
            return Err(ProbeError::Limit(format!("the XPath {xpath} takes more than {MAX_STEPS} steps")));
        }
        let found = found.map_err(|error| ProbeError::Query(format!("XPath {xpath}: {error}")))?;
        let values: Vec<Value> = match found {
            xpath_eval::Value::NodeSet(nodes) if nodes.is_empty() => continue,
            xpath_eval::Value::NodeSet(nodes) => {
                nodes.into_iter().filter_map(|node| node.value(redactor)).collect()
            }
            xpath_eval::Value::Boolean(holds) => vec![holds.into()],
            number @ xpath_eval::Value::Number(_) => {
                let digits = number.to_xpath_string();
                let is_safe = redactor.may_show(&digits);
                let number = Value::Typed(Datatype::Float, digits.into());
                vec![if is_safe { number } else { number.concealed() }]
            }
            other => vec![tree.redact_computed(redactor, &other.to_xpath_string())],
        };
        sink.push(item_for_path(&text.path).with("xpath", stated.clone()).with_each("value_of", values));
    }
    Ok(())
}

fn max_nesting(xpath: &str) -> usize {
    let (mut depth, mut deepest, mut quote) = (0_usize, 0, None);
    for character in xpath.chars() {
        match (quote, character) {
            (Some(_), _) => quote = quote.filter(|open| *open != character),
            (None, '"' | '\'') => quote = Some(character),
            (None, '(' | '[') => depth += 1,
            (None, ')' | ']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// XPath's view of a document, in which attributes and texts are nodes too, in document order.
struct Tree<'d> {
    slots: Vec<Slot<'d>>,
    /// Once these are spent the tree looks empty, which ends any expression quickly.
    steps_left: Cell<usize>,
}

struct Slot<'d> {
    kind: NodeKind,
    namespace: &'d str,
    name: &'d str,
    text: Cow<'d, str>,
    parent: usize,
    /// The index that follows everything inside it.
    after: usize,
}

impl<'d> Tree<'d> {
    fn new(root: Element<'d>) -> Self {
        let mut tree = Self { slots: Vec::new(), steps_left: Cell::new(MAX_STEPS) };
        tree.push(NodeKind::Root, ("", ""), "".into(), 0);
        tree.add_element(root, 0);
        tree.slots[0].after = tree.slots.len();
        tree
    }

    /// Appends a node that has no children yet.
    fn push(&mut self, kind: NodeKind, name: (&'d str, &'d str), text: Cow<'d, str>, parent: usize) {
        let (namespace, name) = name;
        self.slots.push(Slot { kind, namespace, name, text, parent, after: self.slots.len() + 1 });
    }

    /// Subtracts from the remaining steps, and returns whether any are left.
    fn charge(&self, steps: usize) -> bool {
        self.steps_left.set(self.steps_left.get().saturating_sub(steps));
        self.steps_left.get() > 0
    }

    /// Redacts a string that XPath computed, which could contain any of the document's secrets.
    fn redact_computed(&self, redactor: Redactor, computed: &str) -> Value<'static> {
        let mut values = (0..self.slots.len()).filter_map(|index| Node { tree: self, index }.value(redactor));
        let has_secrets = values.any(|value| value.is_secret());
        if has_secrets { Value::from(computed).concealed() } else { redactor.setting("", computed) }
    }

    fn add_element(&mut self, element: Element<'d>, parent: usize) {
        let index = self.slots.len();
        self.push(NodeKind::Element, (element.namespace(), element.name()), "".into(), parent);
        for (name, value) in element.attributes().filter(|(name, _)| name.split(':').next() != Some("xmlns"))
        {
            let qualified = name.split_once(':').map(|(prefix, name)| (element.namespace_of(prefix), name));
            let name = qualified.unwrap_or(("", name));
            self.push(NodeKind::Attribute, name, value.into(), index);
        }
        for piece in element.content() {
            match piece {
                Piece::Text(text) => self.push(NodeKind::Text, ("", ""), text, index),
                Piece::Element(child) => self.add_element(child, index),
            }
        }
        self.slots[index].after = self.slots.len();
    }
}

#[derive(Clone, Copy)]
struct Node<'t> {
    tree: &'t Tree<'t>,
    index: usize,
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Node<'_> {}

impl<'t> Node<'t> {
    fn slot(self) -> &'t Slot<'t> {
        &self.tree.slots[self.index]
    }

    fn attributes_and_children(self) -> impl Iterator<Item = Self> + 't {
        let at =
            move |index| (index < self.slot().after && self.tree.charge(1)).then_some(Self { index, ..self });
        std::iter::successors(at(self.index + 1), move |node| at(node.slot().after))
    }

    /// Returns the redacted value of a text or an attribute. An element makes an item exist, but has no
    /// value.
    fn value(self, redactor: Redactor) -> Option<Value<'static>> {
        let named =
            if self.kind() == NodeKind::Text { Self { index: self.slot().parent, ..self } } else { self };
        matches!(self.kind(), NodeKind::Text | NodeKind::Attribute)
            .then(|| redactor.setting(named.slot().name, &self.slot().text))
    }
}

impl<'t> xpath_eval::Node<'t> for Node<'t> {
    fn kind(self) -> NodeKind {
        self.slot().kind
    }

    fn parent(self) -> Option<Self> {
        (self.index > 0 && self.tree.charge(1)).then(|| Self { index: self.slot().parent, ..self })
    }

    fn children(self) -> impl Iterator<Item = Self> + 't {
        self.attributes_and_children().filter(|node| node.kind() != NodeKind::Attribute)
    }

    fn attributes(self) -> impl Iterator<Item = Self> + 't {
        self.attributes_and_children().take_while(|node| node.kind() == NodeKind::Attribute)
    }

    fn namespaces(self) -> impl Iterator<Item = Self> + 't {
        std::iter::empty()
    }

    fn expanded_name(self) -> Option<ExpandedName> {
        let Slot { namespace, name, .. } = *self.slot();
        let namespace_uri = (!namespace.is_empty()).then(|| namespace.to_owned());
        (!name.is_empty()).then(|| ExpandedName { namespace_uri, local_name: name.to_owned() })
    }

    fn string_value(self) -> String {
        if !self.tree.charge(self.slot().after - self.index) {
            return String::new();
        }
        let inside = self.tree.slots[self.index + 1..self.slot().after].iter();
        let inside = inside.filter(|slot| slot.kind == NodeKind::Text);
        let texts = [self.slot()].into_iter().chain(inside).map(|slot| &*slot.text);
        texts.take_while(|text| self.tree.charge(text.len() / BYTES_PER_STEP)).collect()
    }

    fn document_order(self, other: Self) -> Ordering {
        self.index.cmp(&other.index)
    }
}

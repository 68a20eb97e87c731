//! Navigates a parsed document, and reads or copies its elements.

use std::borrow::Cow;
use std::io::{self, Write};

use quick_xml::events::Event;

use crate::document::{Attribute, Node, Span, referenced};
use crate::{Document, Error, Escaped};

/// A cheap handle to one element of a [`Document`].
#[derive(Clone, Copy)]
pub struct Element<'d> {
    document: &'d Document,
    index: u32,
}

/// A part of an element's mixed content.
pub enum Piece<'d> {
    Text(Cow<'d, str>),
    Element(Element<'d>),
}

impl Document {
    pub fn root(&self) -> Element<'_> {
        Element::new(self, 0)
    }
}

impl<'d> Element<'d> {
    #[inline]
    fn new(document: &'d Document, index: u32) -> Self {
        Self { document, index }
    }

    #[inline]
    fn node(self) -> &'d Node {
        &self.document.nodes[self.index as usize]
    }

    pub fn document(self) -> &'d Document {
        self.document
    }

    /// Returns the element's name without its prefix.
    #[inline]
    pub fn name(self) -> &'d str {
        &self.document.text[self.node().local_name.range()]
    }

    /// Returns the element's namespace, or `""` if it has none.
    pub fn namespace(self) -> &'d str {
        self.namespace_of(self.qualified_name().split_once(':').map_or("", |(prefix, _)| prefix))
    }

    /// Returns the namespace that a prefix stands for at this element. `""` asks for the default namespace.
    pub fn namespace_of(self, prefix: &str) -> &'d str {
        let mut declared = self.ancestors().flat_map(Self::declarations);
        declared.find(|(name, _)| *name == prefix).map_or("", |(_, namespace)| namespace)
    }

    /// Returns the prefix and namespace of each `xmlns` attribute on this element.
    fn declarations(self) -> impl Iterator<Item = (&'d str, &'d str)> {
        self.attributes().filter_map(|(name, value)| match name.strip_prefix("xmlns")? {
            "" => Some(("", value)),
            prefixed => Some((prefixed.strip_prefix(':')?, value)),
        })
    }

    /// Returns each attribute's name, with any prefix, and its value.
    pub fn attributes(self) -> impl Iterator<Item = (&'d str, &'d str)> {
        let document = self.document;
        let pair =
            |attribute: &Attribute| (&document.text[attribute.name.range()], document.value(attribute));
        self.own_attributes().iter().map(pair)
    }

    #[inline]
    fn own_attributes(self) -> &'d [Attribute] {
        let next = self.document.nodes.get(self.index as usize + 1);
        let end = next.map_or(self.document.attributes.len(), |next| next.first_attribute as usize);
        &self.document.attributes[self.node().first_attribute as usize..end]
    }

    /// Whether the text at `span` equals `word`. Lengths are compared first, because the text is rarely in
    /// the processor's cache.
    #[inline]
    fn span_equals(self, span: Span, word: &str) -> bool {
        span.range().len() == word.len() && self.document.text.as_bytes()[span.range()] == *word.as_bytes()
    }

    /// Returns the value of the attribute with exactly this name.
    pub fn attribute(self, name: &str) -> Option<&'d str> {
        let found = self.own_attributes().iter().find(|attribute| self.span_equals(attribute.name, name));
        found.map(|attribute| self.document.value(attribute))
    }

    /// Returns an attribute such as `xlink:href` by its local name, whatever prefix the document gave it.
    pub fn prefixed_attribute(self, name: &str) -> Option<&'d str> {
        let matches = |key: &str| key.split_once(':').is_some_and(|(_, local)| local == name);
        self.attributes().find(|(key, _)| matches(key)).map(|(_, value)| value)
    }

    /// Returns an attribute's value, or an error if it is missing.
    pub fn required(self, name: &str) -> Result<&'d str, Error> {
        self.attribute(name).ok_or_else(|| self.error(format!("<{}> has no {name} attribute", self.name())))
    }

    /// Parses an `xsd:boolean` attribute.
    pub fn flag(self, name: &str) -> Result<Option<bool>, Error> {
        match self.attribute(name).map(str::trim) {
            None => Ok(None),
            Some("true" | "1") => Ok(Some(true)),
            Some("false" | "0") => Ok(Some(false)),
            Some(other) => {
                Err(self.error(format!("{name}=\"{other}\" must be true or false, in lower case")))
            }
        }
    }

    /// Parses an attribute that must be one of `words`, and returns the value paired with that word.
    pub fn choice<T, W>(self, name: &str, words: W) -> Result<Option<T>, Error>
    where
        W: IntoIterator<Item = (&'static str, T)> + Clone,
    {
        let Some(given) = self.attribute(name) else { return Ok(None) };
        let found = words.clone().into_iter().find(|(word, _)| *word == given.trim());
        found.map(|(_, meaning)| Some(meaning)).ok_or_else(|| {
            let allowed: Vec<_> = words.into_iter().map(|(word, _)| word).collect();
            self.error(format!("{name}=\"{given}\" is not one of: {}", allowed.join(", ")))
        })
    }

    pub fn parent(self) -> Option<Self> {
        (self.index != 0).then(|| Self::new(self.document, self.node().parent))
    }

    /// Returns this element, then its parent, and so on up to the root.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |element| element.parent())
    }

    pub fn children(self) -> impl Iterator<Item = Self> + Clone {
        let end = self.node().after;
        let within = move |index| (index < end).then(|| Self::new(self.document, index));
        std::iter::successors(within(self.index + 1), move |child| within(child.node().after))
    }

    /// Returns the children with this local name.
    pub fn named(self, name: &str) -> impl Iterator<Item = Self> + Clone {
        self.children().filter(move |child| child.span_equals(child.node().local_name, name))
    }

    /// Returns the first child with this local name.
    pub fn child(self, name: &str) -> Option<Self> {
        self.named(name).next()
    }

    /// Returns every element below this one, in document order.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        (self.index + 1..self.node().after).map(move |index| Self::new(self.document, index))
    }

    /// Returns the text and child elements in order, without comments and processing instructions.
    pub fn content(self) -> impl Iterator<Item = Piece<'d>> {
        let inner = self.node().inner;
        let mut from = inner.0;
        self.children().map(Some).chain([None]).flat_map(move |child| {
            let (to, next) = child.map_or((inner.1, inner.1), |c| (c.node().outer.0, c.node().outer.1));
            let text = decode(&self.document.text[from as usize..to as usize]);
            from = next;
            [(!text.is_empty()).then_some(Piece::Text(text)), child.map(Piece::Element)].into_iter().flatten()
        })
    }

    /// Returns all the text inside the element, including that of its descendants.
    pub fn text(self) -> Cow<'d, str> {
        if self.children().next().is_none() {
            return decode(&self.document.text[self.node().inner.range()]);
        }
        let text = |piece| match piece {
            Piece::Text(text) => text,
            Piece::Element(element) => element.text(),
        };
        self.content().map(text).collect::<String>().into()
    }

    /// Returns the element as the document has it, tags included.
    pub fn source(self) -> &'d str {
        &self.document.text[self.node().outer.range()]
    }

    /// Writes the start tag with the namespaces that it inherits, so that it is valid in another document.
    pub fn write_start_tag(self, out: &mut dyn Write) -> io::Result<()> {
        let node = self.node();
        let tag = &self.document.text[node.outer.0 as usize..node.inner.0 as usize];
        out.write_all(tag.trim_end_matches('>').trim_end_matches('/').as_bytes())?;
        let mut declared: Vec<_> = self.declarations().map(|(prefix, _)| prefix).collect();
        for (prefix, namespace) in self.ancestors().flat_map(Self::declarations).chain([("", "")]) {
            if !declared.contains(&prefix) {
                declared.push(prefix);
                let colon = if prefix.is_empty() { "" } else { ":" };
                write!(out, " xmlns{colon}{prefix}=\"{}\"", Escaped(namespace))?;
            }
        }
        out.write_all(b">")
    }

    pub fn write_end_tag(self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "</{}>", self.qualified_name())
    }

    /// Writes the whole element so that it is valid in another document.
    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        self.write_start_tag(out)?;
        out.write_all(self.document.text[self.node().inner.range()].as_bytes())?;
        self.write_end_tag(out)
    }

    fn qualified_name(self) -> &'d str {
        let node = self.node();
        self.document.text.get(node.outer.0 as usize + 1..node.local_name.1 as usize).unwrap_or_default()
    }

    /// Builds an error that names this element's file and line.
    pub fn error(self, problem: impl Into<String>) -> Error {
        let line = self.document.line_at(self.node().outer.0 as usize);
        Error::new(format!("{}:{line}", self.document.name()), problem)
    }
}

impl PartialEq for Element<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.document, other.document) && self.index == other.index
    }
}

impl Eq for Element<'_> {}

/// Decodes the text between two tags. Parsing has already shown that it is well formed.
fn decode(source: &str) -> Cow<'_, str> {
    if !source.bytes().any(|byte| matches!(byte, b'<' | b'&' | b'\r')) {
        return Cow::Borrowed(source);
    }
    // The reader would take this character for a byte-order mark, and drop it.
    let rest = source.trim_start_matches('\u{feff}');
    let mut reader = quick_xml::Reader::from_str(rest);
    let mut text = String::with_capacity(source.len());
    text.push_str(&source[..source.len() - rest.len()]);
    loop {
        match reader.read_event() {
            Ok(Event::Text(part)) => text.push_str(&part.xml10_content()),
            Ok(Event::CData(part)) => text.push_str(&part.xml10_content()),
            Ok(Event::GeneralRef(reference)) => text.extend(referenced(&reference)),
            Ok(Event::Eof) | Err(_) => return Cow::Owned(text),
            Ok(_) => {}
        }
    }
}

//! Parses XML into flat lists of elements and attributes that point into the text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use quick_xml::XmlVersion;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};

use crate::Error;

/// Vendors' vulnerability feeds, the largest real documents, reach about 250 MiB.
pub const MAX_BYTES: usize = 512 << 20;
/// Real content nests about 20 deep. Code that recurses over a tree relies on this bound.
pub const MAX_DEPTH: usize = 128;
const MAX_ELEMENTS: usize = 10_000_000;
const MAX_ATTRIBUTES: usize = 256;
const BYTES_PER_LINE_MARK: usize = 4096;

/// Why a text is not a document that this crate accepts.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ParseError {
    #[error(transparent)]
    Syntax(#[from] quick_xml::Error),
    #[error(transparent)]
    Attribute(#[from] quick_xml::events::attributes::AttrError),
    #[error("{0}")]
    Invalid(&'static str),
    #[error("unknown entity &{0};")]
    UnknownEntity(String),
    #[error("elements are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("more than {MAX_ELEMENTS} elements")]
    TooManyElements,
    #[error("more than {MAX_ATTRIBUTES} attributes on one element")]
    TooManyAttributes,
    #[error("the attribute {0} is given twice")]
    DuplicateAttribute(String),
    #[error("the file ends inside <{0}>; it may be truncated")]
    Truncated(String),
}

/// A parsed XML document, which owns its text.
pub struct Document {
    name: String,
    pub(crate) text: String,
    /// The elements in document order, so an element's descendants follow it directly.
    pub(crate) nodes: Vec<Node>,
    pub(crate) attributes: Vec<Attribute>,
    /// The attribute values that had to be decoded, and so cannot point into `text`.
    decoded: String,
    /// The line number at every few thousand bytes. It keeps finding a line cheap, which matters when every
    /// line of a document gets a warning.
    line_marks: OnceLock<Vec<usize>>,
}

/// A range of byte offsets in the document's text.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span(pub u32, pub u32);

impl Span {
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

/// An element. `outer` includes its tags, and `inner` is what lies between them.
pub(crate) struct Node {
    pub outer: Span,
    pub inner: Span,
    pub local_name: Span,
    pub first_attribute: u32,
    pub parent: u32,
    /// The index that follows the last descendant.
    pub after: u32,
}

pub(crate) struct Attribute {
    pub name: Span,
    /// Offsets past the end of the text continue in `decoded`.
    value: Span,
}

impl Document {
    /// Reads UTF-8, or UTF-16 with a byte-order mark. `name` is what error messages call it.
    pub fn from_bytes(name: &str, mut bytes: Vec<u8>) -> Result<Self, Error> {
        if bytes.len() > MAX_BYTES {
            return Err(Error::new(name, format!("larger than the limit of {} MiB", MAX_BYTES >> 20)));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let line = line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
            return Err(Error::new(format!("{name}:{line}"), "not UTF-8 text; save the file as UTF-8"));
        }
        let text = match text {
            Cow::Owned(text) => text,
            // Reusing the buffer halves the peak memory of a scan.
            Cow::Borrowed(text) => {
                let byte_order_mark = bytes.len() - text.len();
                bytes.drain(..byte_order_mark);
                // SAFETY: the decoder lends out its input only when that is valid UTF-8 as it stands.
                #[allow(unsafe_code)]
                unsafe {
                    String::from_utf8_unchecked(bytes)
                }
            }
        };

        let mut builder = Builder { text: &text, ..Builder::default() };
        if let Err(error) = builder.read() {
            return Err(Error::new(format!("{name}:{}", line_at(&text, builder.offset)), error.to_string()));
        }
        let Builder { nodes, attributes, decoded, .. } = builder;
        Ok(Self { name: name.to_owned(), text, nodes, attributes, decoded, line_marks: OnceLock::new() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the line number of a byte offset, using the cached line marks.
    pub(crate) fn line_at(&self, offset: usize) -> usize {
        let (bytes, mark) = (self.text.as_bytes(), offset / BYTES_PER_LINE_MARK);
        let marks = self.line_marks.get_or_init(|| {
            let advance = |line: &mut usize, block| Some(std::mem::replace(line, *line + line_breaks(block)));
            bytes.chunks(BYTES_PER_LINE_MARK).scan(1, advance).collect()
        });
        marks[mark] + line_breaks(&bytes[mark * BYTES_PER_LINE_MARK..offset])
    }

    /// Returns an attribute's decoded value. A range past the end of the source points into `decoded`, which
    /// has the values that differ from their source text.
    pub(crate) fn value(&self, attribute: &Attribute) -> &str {
        let Range { start, end } = attribute.value.range();
        match start.checked_sub(self.text.len()) {
            Some(start) => &self.decoded[start..end - self.text.len()],
            None => &self.text[start..end],
        }
    }
}

/// Returns the line number of a byte offset by counting from the start of the text.
fn line_at(text: &str, offset: usize) -> usize {
    1 + line_breaks(&text.as_bytes()[..offset.min(text.len())])
}

fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}

/// Returns the character that a reference such as `&amp;` stands for. Only XML's predefined entities are
/// known, so a document cannot expand entities of its own.
pub(crate) fn referenced(reference: &BytesRef) -> Result<char, ParseError> {
    let character = reference.resolve_char_ref()?.or_else(|| resolve_xml_entity(reference)?.chars().next());
    character.ok_or_else(|| ParseError::UnknownEntity((**reference).to_owned()))
}

/// Collects a document's elements and attributes from the reader's events.
#[derive(Default)]
struct Builder<'t> {
    text: &'t str,
    nodes: Vec<Node>,
    attributes: Vec<Attribute>,
    decoded: String,
    /// The elements whose end tags are still to come.
    open: Vec<u32>,
    /// The byte offset that an error refers to.
    offset: usize,
}

impl Builder<'_> {
    /// Reads the whole text, and checks that it is well formed and within the limits.
    fn read(&mut self) -> Result<(), ParseError> {
        // The reader would skip a second byte-order mark, and its offsets would then not match the text.
        if self.text.starts_with('\u{feff}') {
            return Err(ParseError::Invalid("more than one byte-order mark"));
        }
        let mut reader = quick_xml::Reader::from_str(self.text);
        loop {
            self.offset = reader.buffer_position() as usize;
            let event =
                reader.read_event().inspect_err(|_| self.offset = reader.error_position() as usize)?;
            let at = Span(self.offset as u32, reader.buffer_position() as u32);
            match event {
                Event::Start(tag) => self.open(&tag, at)?,
                Event::Empty(tag) => self.open(&tag, at).map(|()| self.close(Span(at.1, at.1)))?,
                Event::End(_) => self.close(at),
                Event::GeneralRef(reference) => referenced(&reference).map(drop)?,
                Event::Text(text) if self.open.is_empty() && !text.trim().is_empty() => {
                    return Err(ParseError::Invalid("not XML: there is text outside the root element"));
                }
                Event::DocType(declaration) if declaration.contains("<!ENTITY") => {
                    return Err(ParseError::Invalid("entity declarations are not allowed"));
                }
                Event::Eof => return self.finish(),
                _ => {}
            }
        }
    }

    /// Records an element at its start tag.
    fn open(&mut self, tag: &BytesStart, at: Span) -> Result<(), ParseError> {
        if self.open.len() == MAX_DEPTH {
            return Err(ParseError::TooDeep);
        }
        if self.nodes.len() == MAX_ELEMENTS {
            return Err(ParseError::TooManyElements);
        }
        if self.open.is_empty() && !self.nodes.is_empty() {
            return Err(ParseError::Invalid("a second root element"));
        }
        let name = tag.name().0;
        let prefix = name.bytes().position(|byte| byte == b':').map_or(0, |colon| colon + 1);
        if prefix == name.len() || name.ends_with('/') {
            return Err(ParseError::Invalid("an element has no proper name"));
        }
        self.nodes.push(Node {
            outer: at,
            inner: Span(at.1, at.1),
            local_name: self.span_of(&name[prefix..]),
            first_attribute: self.attributes.len() as u32,
            parent: self.open.last().copied().unwrap_or(0),
            after: 0,
        });
        self.open.push(self.nodes.len() as u32 - 1);
        self.read_attributes(tag)
    }

    /// Records a start tag's attributes, decoding the values that need it.
    fn read_attributes(&mut self, tag: &BytesStart) -> Result<(), ParseError> {
        let first = self.attributes.len();
        // The reader's own check for duplicates allocates for every element.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute?;
            let earlier = &self.attributes[first..];
            if earlier.len() == MAX_ATTRIBUTES {
                return Err(ParseError::TooManyAttributes);
            }
            if earlier.iter().any(|other| self.text[other.name.range()] == *attribute.key.0) {
                return Err(ParseError::DuplicateAttribute(attribute.key.0.to_owned()));
            }
            let is_plain =
                attribute.value.bytes().fold(true, |plain, byte| plain & (byte != b'&') & (byte >= b' '));
            let normalized = match is_plain {
                true => attribute.value,
                false => attribute.normalized_value(XmlVersion::Implicit1_0)?,
            };
            let value = match normalized {
                Cow::Borrowed(value) => self.span_of(value),
                Cow::Owned(value) => {
                    let start = self.text.len() + self.decoded.len();
                    self.decoded.push_str(&value);
                    Span(start as u32, (start + value.len()) as u32)
                }
            };
            self.attributes.push(Attribute { name: self.span_of(attribute.key.0), value });
        }
        Ok(())
    }

    /// Completes the innermost open element at its end tag.
    fn close(&mut self, at: Span) {
        let after = self.nodes.len() as u32;
        if let Some(index) = self.open.pop() {
            let node = &mut self.nodes[index as usize];
            (node.inner.1, node.outer.1, node.after) = (at.0, at.1, after);
        }
    }

    /// Checks at the end of the text that there is a root element and that it was closed.
    fn finish(&self) -> Result<(), ParseError> {
        match self.open.last() {
            Some(&index) => {
                let name = &self.text[self.nodes[index as usize].local_name.range()];
                Err(ParseError::Truncated(name.to_owned()))
            }
            None if self.nodes.is_empty() => Err(ParseError::Invalid("not XML: there is no root element")),
            None => Ok(()),
        }
    }

    /// Returns the offsets of `part`, which must be a slice of the text.
    fn span_of(&self, part: &str) -> Span {
        if part.is_empty() {
            return Span::default();
        }
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        Span(start as u32, (start + part.len()) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Document, Error> {
        Document::from_bytes("f", text.into())
    }

    #[test]
    fn an_error_names_its_line_however_far_down() {
        let document = read(&format!("<a>\n{}</a>", "<bc/>\n".repeat(3000))).unwrap();
        for (element, line) in document.root().children().zip(2..) {
            assert_eq!(element.error("x").to_string(), format!("f:{line}: x"));
        }
    }

    #[test]
    fn a_name_that_could_not_be_written_again_is_refused() {
        for text in ["<a:/>", "<></>", "<a/ ></a/>"] {
            assert!(read(text).err().unwrap().to_string().contains("no proper name"), "{text}");
        }
    }

    #[test]
    fn a_text_may_begin_like_a_byte_order_mark() {
        assert_eq!(read("<a>\u{feff}&amp;</a>").unwrap().root().text(), "\u{feff}&");
    }
}

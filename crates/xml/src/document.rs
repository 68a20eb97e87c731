use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use quick_xml::XmlVersion;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};

use crate::{Element, Error};

/// Vendors' vulnerability feeds, the largest real documents, reach about 250 MiB.
pub const MAX_BYTES: usize = 512 << 20;
/// Real content nests about 20 deep. Code that recurses over a tree relies on this bound.
pub const MAX_DEPTH: usize = 128;
const MAX_ELEMENTS: usize = 10_000_000;
const MAX_ATTRIBUTES: usize = 256;
const BYTES_PER_LINE_MARK: usize = 4096;

pub struct Document {
    name: String,
    pub(crate) text: String,
    /// In document order, so an element's descendants follow it directly.
    pub(crate) nodes: Vec<Node>,
    pub(crate) attributes: Vec<Attribute>,
    /// Attribute values that differ from their spelling in the text.
    decoded: String,
    /// The line at every few thousand bytes, since a document can earn a warning on each of its lines.
    line_marks: OnceLock<Vec<usize>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Span(pub u32, pub u32);

impl Span {
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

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
        Self::from_text(name, text)
    }

    fn from_text(name: &str, text: String) -> Result<Self, Error> {
        let mut builder = Builder { text: &text, ..Builder::default() };
        if let Err((offset, problem)) = builder.read() {
            return Err(Error::new(format!("{name}:{}", line_at(&text, offset)), problem));
        }
        let Builder { nodes, attributes, decoded, .. } = builder;
        Ok(Self { name: name.to_owned(), text, nodes, attributes, decoded, line_marks: OnceLock::new() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn root(&self) -> Element<'_> {
        Element::new(self, 0)
    }

    pub(crate) fn line_at(&self, offset: usize) -> usize {
        let (bytes, mark) = (self.text.as_bytes(), offset / BYTES_PER_LINE_MARK);
        let marks = self.line_marks.get_or_init(|| {
            let advance = |line: &mut usize, block| Some(std::mem::replace(line, *line + line_breaks(block)));
            bytes.chunks(BYTES_PER_LINE_MARK).scan(1, advance).collect()
        });
        marks[mark] + line_breaks(&bytes[mark * BYTES_PER_LINE_MARK..offset])
    }

    pub(crate) fn value(&self, attribute: &Attribute) -> &str {
        let Range { start, end } = attribute.value.range();
        match start.checked_sub(self.text.len()) {
            Some(start) => &self.decoded[start..end - self.text.len()],
            None => &self.text[start..end],
        }
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + line_breaks(&text.as_bytes()[..offset.min(text.len())])
}

fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}

/// The character that a reference stands for. Only XML's own entities exist: none is ever expanded.
pub(crate) fn referenced(reference: &BytesRef) -> Result<char, String> {
    let character = reference.resolve_char_ref().map_err(|error| error.to_string())?;
    character
        .or_else(|| resolve_xml_entity(reference)?.chars().next())
        .ok_or_else(|| format!("unknown entity &{};", &**reference))
}

#[derive(Default)]
struct Builder<'t> {
    text: &'t str,
    nodes: Vec<Node>,
    attributes: Vec<Attribute>,
    decoded: String,
    open: Vec<u32>,
}

impl Builder<'_> {
    fn read(&mut self) -> Result<(), (usize, String)> {
        // The reader would skip a second mark, and its offsets would no longer be ours.
        if self.text.starts_with('\u{feff}') {
            return Err((0, "more than one byte-order mark".into()));
        }
        let mut reader = quick_xml::Reader::from_str(self.text);
        loop {
            let start = reader.buffer_position() as u32;
            let event = match reader.read_event() {
                Ok(event) => event,
                Err(error) => return Err((reader.error_position() as usize, error.to_string())),
            };
            let at = Span(start, reader.buffer_position() as u32);
            let step = match event {
                Event::Start(tag) => self.open(&tag, at),
                Event::Empty(tag) => self.open(&tag, at).map(|()| self.close(Span(at.1, at.1))),
                Event::End(_) => {
                    self.close(at);
                    Ok(())
                }
                Event::GeneralRef(reference) => referenced(&reference).map(drop),
                Event::Text(text) if self.open.is_empty() && !text.trim().is_empty() => {
                    Err("not XML: there is text outside the root element".into())
                }
                Event::DocType(declaration) if declaration.contains("<!ENTITY") => {
                    Err("entity declarations are not allowed".into())
                }
                Event::Eof => return self.finish().map_err(|problem| (start as usize, problem)),
                _ => Ok(()),
            };
            step.map_err(|problem| (start as usize, problem))?;
        }
    }

    fn open(&mut self, tag: &BytesStart, at: Span) -> Result<(), String> {
        if self.open.len() == MAX_DEPTH {
            return Err(format!("elements are nested more than {MAX_DEPTH} deep"));
        }
        if self.nodes.len() == MAX_ELEMENTS {
            return Err(format!("more than {MAX_ELEMENTS} elements"));
        }
        if self.open.is_empty() && !self.nodes.is_empty() {
            return Err("a second root element".into());
        }
        let name = tag.name().0;
        let prefix = name.bytes().position(|byte| byte == b':').map_or(0, |colon| colon + 1);
        if prefix == name.len() || name.ends_with('/') {
            return Err("an element has no proper name".into());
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

    fn read_attributes(&mut self, tag: &BytesStart) -> Result<(), String> {
        let first = self.attributes.len();
        // The reader's own check for duplicates allocates for every element.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(|error| error.to_string())?;
            let earlier = &self.attributes[first..];
            if earlier.len() == MAX_ATTRIBUTES {
                return Err(format!("more than {MAX_ATTRIBUTES} attributes on one element"));
            }
            if earlier.iter().any(|other| self.text[other.name.range()] == *attribute.key.0) {
                return Err(format!("the attribute {} is given twice", attribute.key.0));
            }
            let is_plain =
                attribute.value.bytes().fold(true, |plain, byte| plain & (byte != b'&') & (byte >= b' '));
            let normalized = match is_plain {
                true => attribute.value,
                false => {
                    attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|error| error.to_string())?
                }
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

    fn close(&mut self, at: Span) {
        let after = self.nodes.len() as u32;
        if let Some(index) = self.open.pop() {
            let node = &mut self.nodes[index as usize];
            (node.inner.1, node.outer.1, node.after) = (at.0, at.1, after);
        }
    }

    fn finish(&self) -> Result<(), String> {
        match self.open.last() {
            Some(&index) => {
                let name = &self.text[self.nodes[index as usize].local_name.range()];
                Err(format!("the file ends inside <{name}>; it may be truncated"))
            }
            None if self.nodes.is_empty() => Err("not XML: there is no root element".into()),
            None => Ok(()),
        }
    }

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

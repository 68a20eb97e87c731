//! Converts XCCDF's marked-up text to plain text.

use itertools::Itertools;
use stanchion_xml::{Element, Piece};

use super::{Benchmark, Item, ItemKind};

/// Collapses each run of white space to one space.
pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().join(" ")
}

/// Returns an element's text on one line, or `""` if there is no element.
pub(crate) fn line(element: Option<Element>) -> String {
    element.map(|element| one_line(&element.text())).unwrap_or_default()
}

impl Benchmark<'_> {
    /// Returns an element's trimmed text, with a line break after each XHTML block and default values for
    /// `<sub>`.
    pub fn plain_text(&self, element: Element) -> String {
        self.substituted(element, &|value| value.choice("")).trim().to_owned()
    }

    /// Returns an element's plain text, with each `<sub>` filled in by `value_of`.
    pub(crate) fn substituted(&self, element: Element, value_of: &dyn Fn(Item) -> Vec<String>) -> String {
        let piece = |piece| match piece {
            Piece::Text(text) => text.into_owned(),
            Piece::Element(inner) => match inner.name() {
                "sub" => self.substitute(inner, value_of),
                "br" | "p" | "li" | "pre" | "tr" => self.substituted(inner, value_of) + "\n",
                _ => self.substituted(inner, value_of),
            },
        };
        element.content().map(piece).collect()
    }

    /// Returns the text that one `<sub>` element stands for.
    fn substitute(&self, sub: Element, value_of: &dyn Fn(Item) -> Vec<String>) -> String {
        let id = sub.attribute("idref").unwrap_or_default();
        match self.item(id).filter(|item| item.kind() == ItemKind::Value) {
            Some(value) if sub.attribute("use") == Some("title") => line(value.property("title")),
            Some(value) => value_of(value).join(","),
            None => line(self.element().named("plain-text").find(|text| text.attribute("id") == Some(id))),
        }
    }
}

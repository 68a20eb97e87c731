//! XCCDF's marked-up text as plain text.

use stanchion_xml::{Element, Piece};

use crate::{Benchmark, Item, ItemKind};

pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub(crate) fn line(element: Option<Element>) -> String {
    element.map(|element| one_line(&element.text())).unwrap_or_default()
}

impl Benchmark<'_> {
    /// Trimmed, with a line break for each block of XHTML and default values for `<sub>`.
    pub fn plain_text(&self, element: Element) -> String {
        self.substituted(element, &|value| value.choice("")).trim().to_owned()
    }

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

    fn substitute(&self, sub: Element, value_of: &dyn Fn(Item) -> Vec<String>) -> String {
        let id = sub.attribute("idref").unwrap_or_default();
        match self.item(id).filter(|item| item.kind() == ItemKind::Value) {
            Some(value) if sub.attribute("use") == Some("title") => line(value.property("title")),
            Some(value) => value_of(value).join(","),
            None => line(self.element().named("plain-text").find(|text| text.attribute("id") == Some(id))),
        }
    }
}

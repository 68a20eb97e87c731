//! XCCDF's marked-up text, as text for a YAML field: no hard wraps, but paragraphs, lists and blocks.

use stanchion_scap::{Element, Piece};

/// Converts marked-up text to plain text. `value_of` gives the text for a `<sub>`, from its id.
pub fn flowed(element: Element, value_of: &mut dyn FnMut(&str) -> String) -> String {
    let mut text = String::new();
    append(&mut text, element, false, value_of);
    text.trim().into()
}

/// Appends an element's content as plain text. `verbatim` keeps its white space.
fn append(text: &mut String, element: Element, verbatim: bool, value_of: &mut dyn FnMut(&str) -> String) {
    for piece in element.content() {
        let inner = match piece {
            Piece::Text(words) if verbatim => {
                text.push_str(&words);
                continue;
            }
            Piece::Text(words) => {
                for character in words.chars() {
                    if !character.is_ascii_whitespace() {
                        text.push(character);
                    } else if !text.ends_with([' ', '\n']) {
                        text.push(' ');
                    }
                }
                continue;
            }
            Piece::Element(inner) => inner,
        };
        let breaks = match inner.name() {
            "p" | "ul" | "ol" | "pre" | "table" => 2,
            "li" | "tr" | "br" => 1,
            _ => 0,
        };
        break_lines(text, breaks);
        match inner.name() {
            "sub" => text.push_str(&value_of(inner.attribute("idref").unwrap_or_default())),
            "li" => text.push_str("* "),
            _ => {}
        }
        append(text, inner, verbatim || inner.name() == "pre", value_of);
        if let Some(address) = inner.attribute("href").filter(|address| !text.ends_with(address)) {
            text.push_str(&format!(" ({address})"));
        }
        break_lines(text, breaks);
    }
}

/// Ends the text with at least this many line breaks, unless a list item has only just begun.
fn break_lines(text: &mut String, count: usize) {
    if count > 0 && !text.ends_with("\n* ") {
        text.truncate(text.trim_end_matches(' ').len());
        let present = text.bytes().rev().take(count).take_while(|&byte| byte == b'\n').count();
        text.push_str(&"\n".repeat(count - present));
    }
}

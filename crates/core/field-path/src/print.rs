//! Writes the path to one field.

use crate::is_plain;

/// A key of a map or an index of a list.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    Key(&'a str),
    Index(usize),
}

/// Writes a path such as `spec.ports[0].name`, and quotes the keys that need it.
pub fn print<'a>(parts: impl IntoIterator<Item = Part<'a>>) -> String {
    let mut text = String::new();
    for part in parts {
        match part {
            Part::Key(key) if key.chars().all(is_plain) => {
                text.extend([if text.is_empty() { "" } else { "." }, key]);
            }
            Part::Key(key) => text += &format!("[{key:?}]"),
            Part::Index(index) => text += &format!("[{index}]"),
        }
    }
    text
}

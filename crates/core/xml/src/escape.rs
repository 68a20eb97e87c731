//! Escapes text for XML output.

use std::fmt::{self, Display, Write};

/// Displays a value as XML text or as an attribute value. Scanned files can hold characters that
/// XML cannot, even as references; those become U+FFFD.
pub struct Escaped<T>(pub T);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(Escaper(out), "{}", self.0)
    }
}

/// Escapes what is written to it, and passes that on to a formatter.
struct Escaper<'a, 'b>(&'a mut fmt::Formatter<'b>);

impl Write for Escaper<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut written = 0;
        for (at, character) in text.char_indices() {
            let replacement = match character {
                '<' => "&lt;",
                '>' => "&gt;",
                '&' => "&amp;",
                '"' => "&quot;",
                '\t' => "&#9;",
                '\n' => "&#10;",
                '\r' => "&#13;",
                '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => "\u{fffd}",
                _ => continue,
            };
            self.0.write_str(&text[written..at])?;
            self.0.write_str(replacement)?;
            written = at + character.len_utf8();
        }
        self.0.write_str(&text[written..])
    }
}

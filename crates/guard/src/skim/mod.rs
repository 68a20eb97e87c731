//! A JSON reader for reviews, most of which no verdict reads. serde_json checks every token that it
//! skips, which was most of a refusal's cost. This one only finds where a skipped value ends.

mod scan;

use compact_str::CompactString;
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Error, Number, Result};

pub use scan::special;

const MAX_DEPTH: usize = 128;

/// Reads sound JSON as serde_json does, except that an enum can only be a string, and a key no number.
pub fn from_str<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    let mut reader = Reader { text, at: 0, depth: 0 };
    let value = T::deserialize(&mut reader)?;
    reader.peek().map_or(Ok(value), |_| Err(malformed()))
}

/// A value's text, to be read later if at all. Only [`from_str`] can give one.
pub struct Unread<'a>(pub &'a str);

impl<'a> Deserialize<'a> for Unread<'a> {
    fn deserialize<D: Deserializer<'a>>(from: D) -> std::result::Result<Self, D::Error> {
        struct Text;
        impl<'a> Visitor<'a> for Text {
            type Value = Unread<'a>;

            fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.write_str("any value")
            }

            fn visit_borrowed_str<E>(self, text: &'a str) -> std::result::Result<Unread<'a>, E> {
                Ok(Unread(text))
            }
        }
        from.deserialize_bytes(Text)
    }
}

#[cold]
fn malformed() -> Error {
    Error::custom("malformed JSON")
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.as_bytes().get(self.at)?;
            if byte > b' ' || !b" \t\r\n".contains(&byte) {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn take(&mut self, length: Option<usize>) -> Result<&'a str> {
        let start = self.at;
        self.at += length.ok_or_else(malformed)?;
        self.text.get(start..self.at).ok_or_else(malformed)
    }

    /// A number, `true`, `false` or `null`.
    fn word(&mut self) -> Result<&'a str> {
        let is_inside = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        self.take(Some(self.rest().iter().take_while(is_inside).count()))
    }

    /// The string that opens here, if it has no escapes.
    fn plain_string(&mut self) -> Option<&'a str> {
        let (bytes, start) = (self.text.as_bytes(), self.at + 1);
        let end = scan::special(bytes, start)?;
        if (bytes[self.at], bytes[end]) != (b'"', b'"') {
            return None;
        }
        self.at = end + 1;
        self.text.get(start..end)
    }

    #[cold]
    fn escaped_string(&mut self) -> Result<String> {
        serde_json::from_str(self.take(scan::string(self.rest()))?)
    }

    fn within<T>(&mut self, closer: u8, visit: impl FnOnce(Entries<'_, 'a>) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(Error::custom(format_args!("it is over the limit of {MAX_DEPTH} levels")));
        }
        (self.at, self.depth) = (self.at + 1, self.depth + 1);
        let value = visit(Entries { reader: self, closer, started: false });
        self.depth -= 1;
        if value.is_err() || self.eat(closer) { value } else { Err(malformed()) }
    }

    fn skip(&mut self) -> Result<()> {
        let length = match self.peek() {
            Some(b'{' | b'[') => scan::container(self.rest()),
            Some(b'"') => scan::string(self.rest()),
            _ => {
                return match self.word()? {
                    "true" | "false" | "null" => Ok(()),
                    // Not as a `Number`, which has a range.
                    number => serde_json::from_str::<IgnoredAny>(number).map(drop),
                };
            }
        };
        self.at += length.ok_or_else(malformed)?;
        Ok(())
    }
}

impl<'a> Deserializer<'a> for &mut Reader<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.peek() {
            Some(b'{') => self.within(b'}', |entries| visitor.visit_map(entries)),
            Some(b'[') => self.within(b']', |entries| visitor.visit_seq(entries)),
            Some(b'"') => self.deserialize_identifier(visitor),
            _ => match self.word()? {
                "true" => visitor.visit_bool(true),
                "false" => visitor.visit_bool(false),
                "null" => visitor.visit_unit(),
                number => number.parse::<Number>()?.deserialize_any(visitor),
            },
        }
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.plain_string() {
            Some(text) => visitor.visit_borrowed_str(text),
            None => visitor.visit_string(self.escaped_string()?),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.skip().and_then(|()| visitor.visit_unit())
    }

    /// JSON has no bytes, so this request is free for [`Unread`].
    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let start = self.at;
        self.skip()?;
        visitor.visit_borrowed_str(self.text.get(start..self.at).ok_or_else(malformed)?)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if self.peek() == Some(b'n') {
            self.skip().and_then(|()| visitor.visit_none())
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        visitor.visit_enum(StrDeserializer::new(&CompactString::deserialize(self)?))
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string byte_buf unit unit_struct seq tuple
        tuple_struct map struct
    }
}

/// Of an object or a list.
struct Entries<'r, 'a> {
    reader: &'r mut Reader<'a>,
    closer: u8,
    started: bool,
}

impl Entries<'_, '_> {
    #[inline]
    fn has_next(&mut self) -> bool {
        if std::mem::replace(&mut self.started, true) {
            self.reader.eat(b',')
        } else {
            self.reader.peek() != Some(self.closer)
        }
    }
}

impl<'a> SeqAccess<'a> for Entries<'_, 'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.has_next().then(|| seed.deserialize(&mut *self.reader)).transpose()
    }
}

impl<'a> MapAccess<'a> for Entries<'_, 'a> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next() {
            return Ok(None);
        }
        if self.reader.peek() == Some(b'"') {
            seed.deserialize(&mut *self.reader).map(Some)
        } else {
            Err(malformed())
        }
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        if self.reader.eat(b':') { seed.deserialize(&mut *self.reader) } else { Err(malformed()) }
    }
}

#[cfg(test)]
mod tests;

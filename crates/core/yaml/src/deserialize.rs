//! Reads YAML into self-describing serde types, such as `serde_json::Value`.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use crate::error::{Error, ErrorKind};
use crate::node::Node;
use crate::reader::Limits;
use crate::scalar::{Style, Typed};

const MAX_DOCUMENTS: usize = 1024;

/// Reads a single document, which is null if the text is blank. `yes` is true, but `0644` is not octal,
/// and a repeated key is an error.
pub fn from_str<T: DeserializeOwned>(text: &str, limits: Limits) -> Result<T, Error> {
    match &Node::parse_with_blanks(text, limits)?[..] {
        [] => T::deserialize(().into_deserializer()),
        [node] => T::deserialize(NodeDeserializer { node, like_kubernetes: false }),
        _ => Err(ErrorKind::TooManyDocuments(1).into()),
    }
}

/// Reads each document that is not blank as Kubernetes does: `0644` is octal, and the last of repeated
/// keys wins. Null members are kept.
pub fn kubernetes_documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    let documents = Node::parse(text, Limits::SMALL)?;
    if documents.len() > MAX_DOCUMENTS {
        return Err(ErrorKind::TooManyDocuments(MAX_DOCUMENTS).into());
    }
    documents.iter().map(|node| T::deserialize(NodeDeserializer { node, like_kubernetes: true })).collect()
}

#[derive(Clone, Copy)]
struct NodeDeserializer<'n> {
    node: &'n Node,
    like_kubernetes: bool,
}

impl<'n> NodeDeserializer<'n> {
    /// Lists a map's members after those that `<<` merges in, so that the last of equal keys is the one to keep.
    fn merged_members(self) -> Result<Vec<(Self, Self)>, Error> {
        let pairs: &'n [(Node, Node)] = match self.node {
            Node::Map(pairs) => pairs,
            node if node.plain_text().and_then(Typed::yaml_1_1) == Some(Typed::Null) => &[],
            _ => return Err(ErrorKind::WrongType.into()),
        };
        let (merges, own): (Vec<_>, Vec<_>) =
            pairs.iter().partition(|(key, _)| key.plain_text() == Some("<<"));
        if !self.like_kubernetes && !own.iter().filter_map(|(key, _)| key.text()).all_unique() {
            return Err(ErrorKind::RepeatedKey.into());
        }
        let mut members = Vec::new();
        for node in merges.into_iter().flat_map(|(_, merged)| merged.as_list().iter().rev()) {
            members.extend(Self { node, ..self }.merged_members()?);
        }
        members
            .extend(own.into_iter().map(|(key, node)| (Self { node: key, ..self }, Self { node, ..self })));
        Ok(members)
    }

    fn visit_plain<'de, V: Visitor<'de>>(self, text: &str, visitor: V) -> Result<V::Value, Error> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let is_zero_padded = unsigned.len() > 1 && unsigned.starts_with('0');
        let is_decimal = is_zero_padded && !self.like_kubernetes;
        match Typed::yaml_1_1(text) {
            Some(Typed::Null) => visitor.visit_unit(),
            Some(Typed::Bool(value)) => visitor.visit_bool(value),
            Some(Typed::Int(_)) if is_decimal && let Ok(number) = text.parse() => visitor.visit_f64(number),
            Some(Typed::Int(number)) => visitor.visit_i64(number),
            Some(Typed::Float(_)) if let Ok(large) = text.parse() => visitor.visit_u64(large),
            Some(Typed::Float(number)) => visitor.visit_f64(number),
            // JSON cannot hold these numbers.
            None if matches!(unsigned, ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN") => {
                Err(ErrorKind::WrongType.into())
            }
            None => visitor.visit_str(text),
        }
    }
}

impl<'de> Deserializer<'de> for NodeDeserializer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node {
            Node::Scalar { text, style: Style::Plain } => self.visit_plain(text, visitor),
            Node::Scalar { text, style: Style::Text } => visitor.visit_str(text),
            Node::Scalar { text, style: Style::Base64 } => {
                let bytes = BASE64_STANDARD.decode(text.split_whitespace().join("")).ok();
                let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
                visitor.visit_string(decoded.ok_or(ErrorKind::WrongType)?)
            }
            Node::List(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().map(|node| Self { node, ..self })))
            }
            Node::Map(_) => visitor.visit_map(MapDeserializer::new(self.merged_members()?.into_iter())),
        }
    }

    /// JSON's keys are read with this, so that `1` and `on` stay as they are written.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.node.text().ok_or(ErrorKind::KeyNotText)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for NodeDeserializer<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

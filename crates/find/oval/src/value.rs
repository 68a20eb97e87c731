//! Values and their datatypes, with secrets kept out of all output.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};

/// What stands in every output for a secret.
pub const REDACTED: &str = "[redacted]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Datatype {
    String,
    Int,
    Float,
    Boolean,
    Binary,
    Version,
    #[strum(to_string = "evr_string")]
    Evr,
    #[strum(to_string = "debian_evr_string")]
    DebianEvr,
    Ipv4Address,
    Ipv6Address,
    Record,
}

impl Datatype {
    pub(crate) fn words() -> impl Iterator<Item = (&'static str, Self)> + Clone {
        <Self as strum::IntoEnumIterator>::iter().map(|datatype| (datatype.into(), datatype))
    }
}

/// A collected or computed value. `Display` and `Debug` never show a secret; comparisons see it.
#[derive(Clone, derive_more::From)]
pub enum Value<'a> {
    #[from(String)]
    Text(Cow<'a, str>),
    #[from]
    Int(i64),
    #[from]
    Bool(bool),
    Typed(Datatype, Box<str>),
    Record(Vec<(String, Value<'a>)>),
    Secret {
        real: Box<Value<'a>>,
        shown: Box<str>,
    },
}

impl<'a> Value<'a> {
    /// Hides the whole value. A record keeps the names of its fields.
    pub fn concealed(self) -> Self {
        match self {
            Self::Record(fields) => {
                Self::Record(fields.into_iter().map(|(name, value)| (name, value.concealed())).collect())
            }
            // A variable can take the fields out of a record, so they are hidden too.
            Self::Secret { real, .. } if matches!(*real, Self::Record(_)) => {
                Self::Secret { real: Box::new(real.concealed()), shown: REDACTED.into() }
            }
            Self::Secret { real, .. } => Self::Secret { real, shown: REDACTED.into() },
            plain => Self::Secret { real: Box::new(plain), shown: REDACTED.into() },
        }
    }

    /// Returns roughly how many bytes the value occupies.
    pub(crate) fn memory_size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) => text.len(),
                Self::Typed(_, text) => text.len(),
                Self::Int(_) | Self::Bool(_) => 0,
                Self::Record(fields) => {
                    fields.iter().map(|(name, value)| name.len() + value.memory_size()).sum()
                }
                Self::Secret { real, shown } => real.memory_size() + shown.len(),
            }
    }

    /// Whether any of it is withheld from output.
    pub fn is_secret(&self) -> bool {
        matches!(self, Self::Secret { .. })
    }

    /// Takes the real text out of a message that may quote it.
    pub(crate) fn redact_in(&self, message: String) -> String {
        match self {
            Self::Secret { shown, .. } if !self.text().is_empty() => message.replace(&*self.text(), shown),
            _ => message,
        }
    }

    /// Returns the real value behind a secret, or the value itself.
    pub(crate) fn revealed(&self) -> &Self {
        if let Self::Secret { real, .. } = self { real } else { self }
    }

    /// Returns the real text, even of a secret. Use it to compare and look up, never for output.
    pub fn text(&self) -> Cow<'_, str> {
        match self.revealed() {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Typed(_, text) => Cow::Borrowed(text),
            other => Cow::Owned(other.to_string()),
        }
    }

    pub(crate) fn datatype(&self) -> Datatype {
        match self.revealed() {
            Self::Text(_) | Self::Secret { .. } => Datatype::String,
            Self::Int(_) => Datatype::Int,
            Self::Bool(_) => Datatype::Boolean,
            Self::Typed(datatype, _) => *datatype,
            Self::Record(_) => Datatype::Record,
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => out.write_str(text),
            Self::Int(number) => number.fmt(out),
            Self::Bool(holds) => holds.fmt(out),
            Self::Typed(_, text) | Self::Secret { shown: text, .. } => out.write_str(text),
            Self::Record(fields) => fields.iter().enumerate().try_for_each(|(index, (name, value))| {
                let separator = if index == 0 { "" } else { ", " };
                // A YAML scalar has no key, and is given this name.
                let (name, equals) = if name == "#" { ("", "") } else { (name.as_str(), "=") };
                write!(out, "{separator}{name}{equals}{value}")
            }),
        }
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?}", self.to_string())
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self.revealed(), other.revealed()) {
            (Self::Record(ours), Self::Record(theirs)) => ours == theirs,
            (ours, theirs) => ours.datatype() == theirs.datatype() && ours.text() == theirs.text(),
        }
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.revealed() {
            Self::Record(fields) => fields.hash(state),
            Self::Int(number) => number.hash(state),
            Self::Bool(holds) => holds.hash(state),
            other => other.text().hash(state),
        }
    }
}

impl From<&str> for Value<'_> {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Cow<'_, str>> for Value<'_> {
    fn from(text: Cow<str>) -> Self {
        text.into_owned().into()
    }
}

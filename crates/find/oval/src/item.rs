//! Collected items, and the collection of them for one object.

use std::collections::HashSet;
use std::fmt::Display;
use std::hash::{Hash, Hasher};

use crate::Value;

/// The entities of a file item that make up its mode, in the schema's order.
pub const PERMISSION_BITS: [(&str, u32); 12] = [
    ("suid", 0o4000),
    ("sgid", 0o2000),
    ("sticky", 0o1000),
    ("uread", 0o400),
    ("uwrite", 0o200),
    ("uexec", 0o100),
    ("gread", 0o40),
    ("gwrite", 0o20),
    ("gexec", 0o10),
    ("oread", 0o4),
    ("owrite", 0o2),
    ("oexec", 0o1),
];

/// Something that a state can be compared with. A walk implements this over a bare `stat`, so that
/// the many files that no rule wants never become an [`Item`].
pub trait Fields {
    /// Calls `each` with every value of the entity `name`.
    fn visit(&self, name: &str, each: &mut dyn FnMut(&Value));
}

/// One thing found on a system. Its entities are in the order that OVAL's schema gives them.
#[derive(Clone, Debug, Default)]
pub struct Item {
    entities: Vec<(&'static str, Value<'static>)>,
    /// For evidence only. OVAL has no such entity, so it takes no part in comparing items.
    pub(crate) line: Option<usize>,
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.entities == other.entities
    }
}

impl Eq for Item {}

impl Hash for Item {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.entities.hash(state);
    }
}

impl Item {
    /// Records the line of its file at which the item was found, for evidence.
    pub fn at_line(self, line: Option<usize>) -> Self {
        Self { line, ..self }
    }

    pub fn with(self, name: &'static str, value: impl Into<Value<'static>>) -> Self {
        self.with_each(name, [value])
    }

    /// Adds any number of values; an `Option` adds one or none.
    pub fn with_each<V: Into<Value<'static>>>(
        mut self,
        name: &'static str,
        values: impl IntoIterator<Item = V>,
    ) -> Self {
        self.entities.extend(values.into_iter().map(|value| (name, value.into())));
        self
    }

    pub fn entities(&self) -> impl Iterator<Item = (&'static str, &Value<'static>)> {
        self.entities.iter().map(|(name, value)| (*name, value))
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &Value<'static>> {
        self.entities().filter(move |(entity, _)| *entity == name).map(|(_, value)| value)
    }

    pub(crate) fn memory_size(&self) -> usize {
        self.entities.iter().map(|(_, value)| value.memory_size()).sum()
    }

    /// Conceals the values of the named entities.
    pub(crate) fn mask(&mut self, names: &[&str]) {
        // A match holds its subexpressions, so hiding one without the other hides nothing.
        let of_match = |name: &str| matches!(name, "text" | "subexpression");
        let hide_match = names.iter().any(|name| of_match(name));
        for (name, value) in &mut self.entities {
            if names.contains(name) || (hide_match && of_match(name)) {
                *value = value.clone().concealed();
            }
        }
    }
}

impl Fields for Item {
    fn visit(&self, name: &str, each: &mut dyn FnMut(&Value)) {
        self.values(name).for_each(each);
    }
}

/// OVAL's collection flags, in the order of its tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Flag {
    Error,
    Complete,
    Incomplete,
    #[strum(to_string = "does not exist")]
    DoesNotExist,
    #[strum(to_string = "not collected")]
    NotCollected,
    #[strum(to_string = "not applicable")]
    NotApplicable,
}

/// What was found for one object.
#[derive(Clone, Debug)]
pub struct Collection {
    pub flag: Flag,
    pub items: Vec<Item>,
    /// Items that were found but not kept, because their tests cannot tell them from kept ones.
    pub omitted: usize,
    pub problem: Option<String>,
}

impl Collection {
    pub(crate) fn of(items: Vec<Item>) -> Self {
        let flag = if items.is_empty() { Flag::DoesNotExist } else { Flag::Complete };
        Self { flag, items, omitted: 0, problem: None }
    }

    /// Builds a collection without items, with the reason why there are none.
    pub fn flagged(flag: Flag, problem: impl Display) -> Self {
        Self { flag, items: Vec::new(), omitted: 0, problem: Some(problem.to_string()) }
    }

    pub fn failed(error: impl Display) -> Self {
        Self::flagged(Flag::Error, error)
    }
}

pub(crate) fn without_duplicates<T: Eq + Hash>(mut all: Vec<T>) -> Vec<T> {
    if all.len() > 1 {
        let mut seen = HashSet::new();
        let mut first = all.iter().map(|one| seen.insert(one)).collect::<Vec<_>>().into_iter();
        all.retain(|_| first.next() == Some(true));
    }
    all
}

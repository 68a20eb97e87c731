//! Finds the differences between two JSON values, for both the AgentClusterInstall check and FreezePolicy.
//! Values borrow from the review, because copying them would be most of a refusal's cost.

mod align;
mod shape;

use std::collections::BTreeMap;

use serde_json_borrow::Value;

pub use shape::{Field, Shape};

use self::align::{Similarity, align};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'a> {
    Field(&'a str),
    Entry(usize),
}

#[derive(Debug)]
pub struct Difference<'a> {
    pub path: Vec<Step<'a>>,
    pub shape: Shape,
    /// `None` for an entry that was added to its list.
    pub old: Option<&'a Value<'a>>,
    /// `None` for an entry that was removed from its list.
    pub new: Option<&'a Value<'a>>,
}

/// The first `limit` differences, in the order of the shape's fields. Pass `null` for what is absent.
pub fn compare<'a>(
    shape: Shape,
    old: &'a Value<'a>,
    new: &'a Value<'a>,
    limit: usize,
) -> Vec<Difference<'a>> {
    let mut differ = Differ { limit, ..Differ::default() };
    differ.compare(shape, old, new);
    differ.found
}

enum Children<'a> {
    Leaf(Shape),
    Fields(Vec<(&'a str, Shape, &'a Value<'a>, &'a Value<'a>)>),
    Entries(Shape, &'a [Value<'a>], &'a [Value<'a>]),
}

/// Pairs the fields or entries of two values, as their shape says.
fn children<'a>(shape: Shape, old: &'a Value<'a>, new: &'a Value<'a>) -> Children<'a> {
    match (shape, old, new) {
        (Shape::Pointer(target), ..) if !old.is_null() && !new.is_null() => children(*target, old, new),
        (Shape::Record(fields), ..) => {
            let pair = |field: &Field| (field.name, field.shape, old.get(field.key), new.get(field.key));
            Children::Fields(fields.iter().map(pair).collect())
        }
        (Shape::Any, Value::Object(before), Value::Object(after)) => {
            let mut fields: BTreeMap<_, _> =
                before.iter().map(|(key, old)| (key, (old, &Value::Null))).collect();
            for (key, new) in after.iter() {
                fields.entry(key).or_insert((&Value::Null, new)).1 = new;
            }
            Children::Fields(fields.into_iter().map(|(name, (old, new))| (name, shape, old, new)).collect())
        }
        (Shape::List(entry), Value::Array(old), Value::Array(new)) => Children::Entries(*entry, old, new),
        (Shape::Any, Value::Array(old), Value::Array(new)) => Children::Entries(shape, old, new),
        _ => Children::Leaf(shape),
    }
}

#[derive(Default)]
struct Differ<'a> {
    path: Vec<Step<'a>>,
    found: Vec<Difference<'a>>,
    limit: usize,
}

impl<'a> Differ<'a> {
    fn compare(&mut self, shape: Shape, old: &'a Value<'a>, new: &'a Value<'a>) {
        if self.found.len() >= self.limit || old == new {
            return;
        }
        match children(shape, old, new) {
            Children::Leaf(shape) if shape.same(old, new) => {}
            Children::Leaf(shape) => self.record(shape, Some(old), Some(new)),
            Children::Fields(fields) => {
                for (name, shape, old, new) in fields {
                    self.path.push(Step::Field(name));
                    self.compare(shape, old, new);
                    self.path.pop();
                }
            }
            Children::Entries(shape, old, new) => {
                for (before, after) in align(old.len(), new.len(), |x, y| similarity(shape, &old[x], &new[y]))
                {
                    self.path.push(Step::Entry(after.or(before).unwrap_or_default()));
                    match (before.map(|index| &old[index]), after.map(|index| &new[index])) {
                        (Some(old), Some(new)) => self.compare(shape, old, new),
                        (old, new) => self.record(shape, old, new),
                    }
                    self.path.pop();
                }
            }
        }
    }

    fn record(&mut self, shape: Shape, old: Option<&'a Value<'a>>, new: Option<&'a Value<'a>>) {
        if self.found.len() < self.limit {
            self.found.push(Difference { path: self.path.clone(), shape, old, new });
        }
    }
}

/// As in assisted-service's diff, entries are similar unless differing leaves lead equal ones by two or more.
fn similarity(shape: Shape, old: &Value, new: &Value) -> Similarity {
    match count_leaves(shape, old, new) {
        (_, 0) => Similarity::Equal,
        (same, differing) if differing <= same + 1 => Similarity::Similar,
        _ => Similarity::Different,
    }
}

/// Counts the leaf values that are equal, and those that differ.
fn count_leaves(shape: Shape, old: &Value, new: &Value) -> (usize, usize) {
    let add = |sum: (usize, usize), more: (usize, usize)| (sum.0 + more.0, sum.1 + more.1);
    match children(shape, old, new) {
        Children::Leaf(shape) if shape.same(old, new) => (1, 0),
        Children::Leaf(_) => (0, 1),
        Children::Fields(fields) => {
            fields.into_iter().map(|(_, shape, old, new)| count_leaves(shape, old, new)).fold((0, 0), add)
        }
        Children::Entries(shape, old, new) => {
            let unpaired = (0, old.len().abs_diff(new.len()));
            old.iter().zip(new).map(|(old, new)| count_leaves(shape, old, new)).fold(unpaired, add)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    fn borrowed(value: &serde_json::Value) -> Value<'_> {
        Value::deserialize(value).unwrap()
    }

    #[test]
    fn untyped_zero_values_are_not_absence() {
        for value in [json!(0), json!(false), json!(""), json!({})] {
            assert_eq!(
                compare(Shape::Any, &borrowed(&json!({})), &borrowed(&json!({"a": value})), 9).len(),
                1
            );
        }
        assert!(
            compare(Shape::Any, &borrowed(&json!({"b": null})), &borrowed(&json!({"a": []})), 9).is_empty()
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_edit_script_turns_the_old_list_into_the_new(
            old in prop::collection::vec(0..4_u8, 0..50),
            new in prop::collection::vec(0..4_u8, 0..50),
        ) {
            let (before, after) = (json!(old), json!(new));
            let (before, after) = (borrowed(&before), borrowed(&after));
            let (mut edited, mut removed) = (old.clone(), Vec::new());
            let found = compare(Shape::Any, &before, &after, usize::MAX);
            let edits = found.iter().map(|difference| match difference.path[..] {
                [Step::Entry(index)] => (index, difference.old.is_some(), difference.new.is_some()),
                _ => unreachable!(),
            });
            // Removals count in the old list, and everything else in the new one.
            removed.extend(edits.clone().filter(|(_, _, stays)| !stays).map(|(index, ..)| index));
            for index in removed.into_iter().rev() {
                edited.remove(index);
            }
            for (index, was_there, _) in edits.filter(|(_, _, stays)| *stays) {
                if was_there { edited[index] = new[index] } else { edited.insert(index, new[index]) }
            }
            prop_assert!(found.len() <= old.len().max(new.len()));
            prop_assert_eq!(edited, new);
        }
    }
}

//! The comparison behind both the AgentClusterInstall guard and FreezePolicy. Each words the result
//! in its own way. Values borrow from the review: making owned ones was most of a refusal's cost.

mod align;
mod shape;

use std::collections::BTreeMap;

use serde_json_borrow::Value;

pub use shape::{Field, Shape};

use self::align::{Likeness, align};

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
    /// `None` for one that was removed.
    pub new: Option<&'a Value<'a>>,
}

/// The first `limit` differences, in the order of the shape's fields. Pass `null` for what is absent.
pub fn compare<'a>(
    shape: Shape,
    old: &'a Value<'a>,
    new: &'a Value<'a>,
    limit: usize,
) -> Vec<Difference<'a>> {
    let mut walk = Walk { limit, ..Walk::default() };
    walk.compare(shape, old, new);
    walk.found
}

/// Two values, one level down.
enum Parts<'a> {
    None(Shape),
    Record(&'static [Field]),
    Members(BTreeMap<&'a str, (&'a Value<'a>, &'a Value<'a>)>),
    Entries(Shape, &'a [Value<'a>], &'a [Value<'a>]),
}

fn parts<'a>(shape: Shape, old: &'a Value<'a>, new: &'a Value<'a>) -> Parts<'a> {
    match (shape, old, new) {
        (Shape::Pointer(to), ..) if !old.is_null() && !new.is_null() => parts(*to, old, new),
        (Shape::Record(fields), ..) => Parts::Record(fields),
        (Shape::Any, Value::Object(before), Value::Object(after)) => {
            let mut fields: BTreeMap<_, _> =
                before.iter().map(|(key, old)| (key, (old, &Value::Null))).collect();
            for (key, new) in after.iter() {
                fields.entry(key).or_insert((&Value::Null, new)).1 = new;
            }
            Parts::Members(fields)
        }
        (Shape::List(entry), Value::Array(old), Value::Array(new)) => Parts::Entries(*entry, old, new),
        (Shape::Any, Value::Array(old), Value::Array(new)) => Parts::Entries(shape, old, new),
        _ => Parts::None(shape),
    }
}

#[derive(Default)]
struct Walk<'a> {
    path: Vec<Step<'a>>,
    found: Vec<Difference<'a>>,
    limit: usize,
}

impl<'a> Walk<'a> {
    fn compare(&mut self, shape: Shape, old: &'a Value<'a>, new: &'a Value<'a>) {
        if self.found.len() >= self.limit || old == new {
            return;
        }
        match parts(shape, old, new) {
            Parts::None(shape) if shape.same(old, new) => {}
            Parts::None(shape) => self.report(shape, Some(old), Some(new)),
            Parts::Record(fields) => {
                fields.iter().for_each(|it| self.enter(it.name, it.shape, old.get(it.key), new.get(it.key)));
            }
            Parts::Members(members) => {
                members.into_iter().for_each(|(name, (old, new))| self.enter(name, Shape::Any, old, new));
            }
            Parts::Entries(shape, old, new) => {
                for (before, after) in align(old.len(), new.len(), |x, y| likeness(shape, &old[x], &new[y])) {
                    self.path.push(Step::Entry(after.or(before).unwrap_or_default()));
                    match (before.map(|at| &old[at]), after.map(|at| &new[at])) {
                        (Some(old), Some(new)) => self.compare(shape, old, new),
                        (old, new) => self.report(shape, old, new),
                    }
                    self.path.pop();
                }
            }
        }
    }

    fn enter(&mut self, name: &'a str, shape: Shape, old: &'a Value<'a>, new: &'a Value<'a>) {
        self.path.push(Step::Field(name));
        self.compare(shape, old, new);
        self.path.pop();
    }

    fn report(&mut self, shape: Shape, old: Option<&'a Value<'a>>, new: Option<&'a Value<'a>>) {
        if self.found.len() < self.limit {
            self.found.push(Difference { path: self.path.clone(), shape, old, new });
        }
    }
}

/// By the measure of assisted-service's diff: similar unless differing leaves lead by two or more.
fn likeness(shape: Shape, old: &Value, new: &Value) -> Likeness {
    match count_leaves(shape, old, new) {
        (_, 0) => Likeness::Equal,
        (same, differing) if differing <= same + 1 => Likeness::Similar,
        _ => Likeness::Unlike,
    }
}

/// How many are the same, and how many differ.
fn count_leaves(shape: Shape, old: &Value, new: &Value) -> (usize, usize) {
    let add = |sum: (usize, usize), more: (usize, usize)| (sum.0 + more.0, sum.1 + more.1);
    match parts(shape, old, new) {
        Parts::None(shape) if shape.same(old, new) => (1, 0),
        Parts::None(_) => (0, 1),
        Parts::Record(fields) => {
            fields.iter().map(|it| count_leaves(it.shape, old.get(it.key), new.get(it.key))).fold((0, 0), add)
        }
        Parts::Members(members) => {
            members.into_values().map(|(old, new)| count_leaves(Shape::Any, old, new)).fold((0, 0), add)
        }
        Parts::Entries(shape, old, new) => {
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
                [Step::Entry(at)] => (at, difference.old.is_some(), difference.new.is_some()),
                _ => unreachable!(),
            });
            // Removals count in the old list, and everything else in the new one.
            removed.extend(edits.clone().filter(|(_, _, stays)| !stays).map(|(at, ..)| at));
            for at in removed.into_iter().rev() {
                edited.remove(at);
            }
            for (at, was_there, _) in edits.filter(|(_, _, stays)| *stays) {
                if was_there { edited[at] = new[at] } else { edited.insert(at, new[at]) }
            }
            prop_assert!(found.len() <= old.len().max(new.len()));
            prop_assert_eq!(edited, new);
        }
    }
}

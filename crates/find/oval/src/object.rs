//! From an object's element to a query or, for sets and variable objects, straight to its items.

use std::collections::HashSet;
use std::sync::OnceLock;

use stanchion_xml::Element;

use crate::definitions::entities;
use crate::matcher::Stated;
use crate::query::{Filter, Uses, distinct};
use crate::{Collection, Evaluation, Flag, Item, Matcher, Problem, Query, schema};

#[derive(Clone, Copy)]
enum SetOperator {
    Union,
    Intersection,
    Complement,
}

impl<'d> Evaluation<'d> {
    /// The query for an object, or its collection if that is settled without asking.
    pub(crate) fn query(&self, object: Element<'d>) -> Result<Query<'d>, Collection> {
        let mut matchers = Vec::new();
        for entity in entities(object) {
            let nil = matches!(entity.prefixed_attribute("nil"), Some("true" | "1"));
            let matcher = (!nil)
                .then(|| Stated::new(entity, &self.variables))
                .transpose()
                .map_err(failed)?
                .map(Matcher::new);
            if matcher.as_ref().is_some_and(|matcher| matcher.values().is_empty()) {
                return Err(Collection::of(Vec::new()));
            }
            matchers.push((entity.name(), matcher));
        }
        Ok(Query {
            object,
            entities: matchers,
            filters: self.filters(object).map_err(failed)?,
            must_exist: false,
            judged_by: None,
            room: self.room.clone(),
            uses: Uses::default(),
            vocabulary: OnceLock::new(),
        })
    }

    pub(crate) fn filters(&self, owner: Element<'d>) -> Result<Vec<Filter<'d>>, Problem> {
        let filter = |filter: Element| {
            let action = filter.choice("action", &[("include", true), ("exclude", false)]);
            let include = action.map_err(|error| error.to_string())?.unwrap_or(false);
            let state = self.state(filter.text().trim())?;
            let object = owner.ancestors().find(|holder| holder.name() != "set").unwrap_or(owner);
            schema::check_entities(object, state.entity_names())?;
            Ok(Filter { include, state })
        };
        owner.named("filter").map(filter).collect()
    }

    /// A set, or a variable object.
    pub(crate) fn computed(&self, object: Element<'d>) -> Collection {
        let collection = schema::check_supported(object).and_then(|()| {
            match (object.child("set"), object.child("var_ref")) {
                (Some(set), _) => self.set(set),
                (None, Some(reference)) => self
                    .variable_items(reference.text().trim())
                    .and_then(|found| self.filtered(found, object)),
                (None, None) => Err(object.error("the object has no <var_ref>").to_string()),
            }
        });
        let kept =
            |found: Collection| self.room.take(found.items.iter().map(Item::weight).sum()).map(|()| found);
        collection.and_then(kept).unwrap_or_else(failed)
    }

    fn variable_items(&self, id: &str) -> Result<Collection, Problem> {
        let (_, values) = self.variables.get(id)?;
        let item = Item::default().with("var_ref", id).with_each("value", values.iter().cloned());
        Ok(Collection::of(if values.is_empty() { Vec::new() } else { vec![item] }))
    }

    fn set(&self, set: Element<'d>) -> Result<Collection, Problem> {
        use SetOperator::*;
        let words = [("UNION", Union), ("INTERSECTION", Intersection), ("COMPLEMENT", Complement)];
        let operator =
            set.choice("set_operator", &words).map_err(|error| error.to_string())?.unwrap_or(Union);
        let mut combined: Option<Collection> = None;
        for member in entities(set) {
            let member = match member.name() {
                "set" => self.set(member)?,
                _ => {
                    let found = self.objects.get(member.text().trim());
                    self.filtered(
                        found.ok_or_else(|| member.error("not a set member").to_string())?.clone(),
                        set,
                    )?
                }
            };
            combined = Some(match combined {
                Some(first) => operator.apply(first, member),
                None => member,
            });
        }
        combined.ok_or_else(|| set.error("the set is empty").to_string())
    }

    fn filtered(&self, mut collection: Collection, owner: Element<'d>) -> Result<Collection, Problem> {
        for filter in self.filters(owner)? {
            let kept = |item: Item| filter.keeps(&item).map(|keep| keep.then_some(item)).transpose();
            collection.items = collection.items.into_iter().filter_map(kept).collect::<Result<_, _>>()?;
        }
        Ok(settled(collection))
    }
}

pub(crate) fn failed(problem: Problem) -> Collection {
    Collection::flagged(Flag::Error, problem)
}

fn settled(mut collection: Collection) -> Collection {
    if collection.flag == Flag::Complete && collection.items.is_empty() {
        collection.flag = Flag::DoesNotExist;
    }
    collection
}

impl SetOperator {
    fn apply(self, first: Collection, second: Collection) -> Collection {
        let mut items = first.items;
        match self {
            Self::Union => items.extend(second.items),
            Self::Intersection | Self::Complement => {
                let other: HashSet<_> = second.items.iter().collect();
                items.retain(|item| other.contains(item) == matches!(self, Self::Intersection));
            }
        }
        let flag = self.flag(first.flag, second.flag);
        let decided = matches!(flag, Flag::Complete | Flag::DoesNotExist);
        let problem = first.problem.or(second.problem).filter(|_| !decided);
        settled(Collection { flag, items: distinct(items), omitted: 0, problem })
    }

    /// The specification's tables: a row for each flag of the second operand.
    fn flag(self, first: Flag, second: Flag) -> Flag {
        use Flag::{Complete as C, DoesNotExist as D, Error as E, Incomplete as I};
        use Flag::{NotApplicable as A, NotCollected as N};
        #[rustfmt::skip]
        let table = match self {
            Self::Union => [
                [E, E, E, E, E, E],
                [E, C, I, C, I, C],
                [E, I, I, I, I, I],
                [E, C, I, D, I, D],
                [E, I, I, I, N, N],
                [E, C, I, D, N, A],
            ],
            Self::Intersection => [
                [E, E, E, D, E, E],
                [E, C, I, D, N, C],
                [E, I, I, D, N, I],
                [D, D, D, D, D, D],
                [E, N, N, D, N, N],
                [E, C, I, D, N, A],
            ],
            Self::Complement => [
                [E, E, E, D, E, E],
                [E, C, I, D, N, E],
                [E, E, E, D, N, E],
                [E, C, I, D, N, E],
                [E, N, N, D, N, E],
                [E, E, E, E, E, E],
            ],
        };
        table[second as usize][first as usize]
    }
}

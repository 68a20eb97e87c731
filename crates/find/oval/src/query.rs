//! What the engine asks of a system, and how the answer is put together.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use stanchion_xml::Element;

use crate::room::Room;
use crate::state::{State, Trial};
use crate::{Collection, Fields, Flag, Item, Matcher, Outcome, Problem, Vocabulary};

/// Past this many, an object is `incomplete`: its tests can still fail, but no longer pass.
const MAX_ITEMS: usize = 100_000;
/// How many items are kept of those that all of an object's tests judge alike.
const MAX_ALIKE: usize = 100;

pub trait Collector {
    /// Answers each query, in order.
    fn collect(&self, queries: &[Query]) -> Vec<Collection>;
}

/// One object with its variables filled in.
pub struct Query<'d> {
    pub(crate) object: Element<'d>,
    /// `None` for an entity that is `xsi:nil`.
    pub(crate) entities: Vec<(&'d str, Option<Matcher>)>,
    pub(crate) filters: Vec<Filter<'d>>,
    pub(crate) must_exist: bool,
    /// The states of every test of this object, if nothing but those tests reads it.
    pub(crate) judged_by: Option<Vec<Arc<State<'d>>>>,
    pub(crate) room: Room,
    pub(crate) uses: Uses<'d>,
    /// Worked out at first use: most queries find nothing to quote.
    pub(crate) vocabulary: OnceLock<Vocabulary>,
}

/// What is done with an object's items, directly or through sets and variables.
#[derive(Default)]
pub(crate) struct Uses<'d> {
    pub states: Vec<Arc<State<'d>>>,
    pub variables: Vec<Element<'d>>,
}

pub(crate) struct Filter<'d> {
    pub include: bool,
    pub state: Arc<State<'d>>,
}

impl Filter<'_> {
    pub fn keeps(&self, item: &dyn Fields) -> Result<bool, Problem> {
        let mut trial = Trial { is_filter: true, problem: None };
        match self.state.judge(item, &mut trial) {
            Outcome::True => Ok(self.include),
            Outcome::False => Ok(!self.include),
            _ => Err(trial.problem.unwrap_or_else(|| "a filter could not be evaluated".into())),
        }
    }
}

impl<'d> Query<'d> {
    pub fn id(&self) -> &'d str {
        self.object.attribute("id").unwrap_or_default()
    }

    /// The object's type, such as `textfilecontent54`.
    pub fn kind(&self) -> &'d str {
        self.object.name().trim_end_matches("_object")
    }

    /// The schema that the type is from, such as `unix`.
    pub fn family(&self) -> &'d str {
        family(self.object)
    }

    /// `None` if the entity is absent or nil.
    pub fn entity(&self, name: &str) -> Option<&Matcher> {
        self.entities.iter().find(|(entity, _)| *entity == name)?.1.as_ref()
    }

    pub fn required(&self, name: &str) -> Result<&Matcher, Problem> {
        self.entity(name).ok_or_else(|| self.object.error(format!("the object has no <{name}>")).to_string())
    }

    /// How the content writes these children. Within a batch, the same spelling means the same thing.
    pub fn spelling(&self, names: &[&str]) -> Vec<&'d str> {
        self.object.children().filter(|child| names.contains(&child.name())).map(Element::source).collect()
    }

    /// Whether some test of the object fails if nothing is found.
    pub fn must_exist(&self) -> bool {
        self.must_exist
    }

    pub fn behavior(&self, name: &str) -> Option<&'d str> {
        self.object.child("behaviors")?.attribute(name)
    }

    /// A boolean behavior.
    pub fn switch(&self, name: &str) -> Option<bool> {
        self.behavior(name).map(|value| value.trim() == "1" || value.trim().eq_ignore_ascii_case("true"))
    }

    /// Whether the item has, for each entity that it shares with the object, a value that matches.
    pub fn selects(&self, item: &Item) -> Result<bool, Problem> {
        for (name, matcher) in &self.entities {
            if let Some((matcher, value)) = matcher.as_ref().zip(item.values(name).next())
                && !matcher.accepts(value)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn vocabulary(&self) -> &Vocabulary {
        self.vocabulary.get_or_init(|| {
            let mut vocabulary = Vocabulary::default();
            for (name, matcher) in &self.entities {
                // A file's name says nothing of what it holds, and may have come from a listing.
                if let Some(matcher) = matcher
                    && !matches!(*name, "filepath" | "path" | "filename" | "content")
                {
                    vocabulary.add_stated(matcher.stated(), *name == "pattern");
                }
            }
            let filters = self.filters.iter().map(|filter| &filter.state);
            filters.chain(&self.uses.states).for_each(|state| state.add_to(&mut vocabulary));
            for component in self.uses.variables.iter().flat_map(|variable| variable.descendants()) {
                if component.attribute("object_ref").is_some() {
                    vocabulary.add_entity(component.attribute("item_field").unwrap_or_default());
                    component
                        .attribute("record_field")
                        .into_iter()
                        .for_each(|name| vocabulary.add_field(name));
                }
            }
            vocabulary
        })
    }

    /// A probe's message can quote a path or a pattern that was computed from a secret.
    pub(crate) fn without_secrets(&self, problem: Problem) -> Problem {
        let stated = self.entities.iter().flat_map(|(_, matcher)| matcher).flat_map(Matcher::values);
        stated.fold(problem, |problem, value| value.hide_in(problem))
    }

    pub fn sink(&self) -> Sink<'_, 'd> {
        Sink { query: self, items: Vec::new(), alike: HashMap::new(), omitted: 0, full: false, problem: None }
    }
}

pub(crate) fn family(element: Element<'_>) -> &str {
    element.namespace().rsplit_once('#').map_or("", |(_, family)| family)
}

/// Takes the items found for a query, and keeps those that pass its filters and can matter.
pub struct Sink<'q, 'd> {
    query: &'q Query<'d>,
    items: Vec<Item>,
    alike: HashMap<Vec<Outcome>, usize>,
    omitted: usize,
    full: bool,
    problem: Option<Problem>,
}

impl Sink<'_, '_> {
    pub fn push(&mut self, item: Item) {
        if self.wants(&item) {
            self.keep(item);
        }
    }

    /// As [`Self::push`], but builds the item only if it is going to be kept.
    pub fn offer(&mut self, candidate: &dyn Fields, build: impl FnOnce() -> Item) {
        if self.wants(candidate) {
            self.keep(build());
        }
    }

    fn keep(&mut self, item: Item) {
        match self.query.room.take(item.weight()) {
            Ok(()) => self.items.push(item),
            Err(problem) => {
                self.full = true;
                self.fail(problem);
            }
        }
    }

    /// Something could not be read, so the object is an error whatever else is found.
    pub fn fail(&mut self, problem: Problem) {
        // The least, so that the message does not depend on the order of a parallel walk.
        self.problem = self.problem.take().into_iter().chain([problem]).min();
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }

    fn wants(&mut self, candidate: &dyn Fields) -> bool {
        let mut undecided = None;
        for filter in &self.query.filters {
            match filter.keeps(candidate) {
                Ok(true) => {}
                Ok(false) => return false,
                Err(problem) => undecided = Some(problem),
            }
        }
        if let Some(problem) = undecided {
            self.fail(problem);
            return false;
        }
        if let Some(states) = &self.query.judged_by {
            let outcomes = states.iter().map(|state| state.judge(candidate, &mut Trial::default())).collect();
            let kept = self.alike.entry(outcomes).or_default();
            if *kept == MAX_ALIKE {
                self.omitted += 1;
                return false;
            }
            *kept += 1;
        }
        self.full |= self.items.len() >= MAX_ITEMS;
        !self.full
    }

    /// Adds what another thread found for the same query.
    pub fn merge(&mut self, other: Self) {
        self.items.extend(other.items);
        self.omitted += other.omitted;
        self.full |= other.full;
        other.problem.into_iter().for_each(|problem| self.fail(problem));
    }

    /// Orders the items by their first entities, which for files is by path.
    pub fn sort(&mut self) {
        self.items
            .sort_by_cached_key(|item| item.entities().next().map(|(_, value)| value.text().into_owned()));
    }

    pub fn finish(self) -> Collection {
        let collection = Collection { omitted: self.omitted, ..Collection::of(distinct(self.items)) };
        match self.problem {
            Some(problem) => Collection { flag: Flag::Error, problem: Some(problem), ..collection },
            None if self.full => {
                let problem = Some(format!("stopped collecting at {MAX_ITEMS} items"));
                Collection { flag: Flag::Incomplete, problem, ..collection }
            }
            None => collection,
        }
    }
}

pub(crate) fn distinct<T: Eq + std::hash::Hash>(mut all: Vec<T>) -> Vec<T> {
    if all.len() > 1 {
        let mut seen = HashSet::new();
        let mut first = all.iter().map(|one| seen.insert(one)).collect::<Vec<_>>().into_iter();
        all.retain(|_| first.next() == Some(true));
    }
    all
}

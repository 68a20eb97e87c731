//! The lists that rules name as inputs.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use stanchion_cel::Value;

use super::{Gap, Object, Resource, Source};

pub(super) struct Held(BTreeMap<Resource, Result<Vec<Object>, Gap>>);

impl Held {
    pub fn fetch<'r>(wanted: impl Iterator<Item = &'r Resource>, source: &mut dyn Source) -> Self {
        let mut held = Self(BTreeMap::new());
        // In this order a whole list comes before its parts, which are then taken from it.
        for resource in wanted.collect::<BTreeSet<_>>() {
            let mut objects = Vec::new();
            let outcome = held.each(resource, source, &mut |object| objects.push(object.clone()));
            held.0.insert(resource.clone(), outcome.map(|()| objects));
        }
        held
    }

    /// Asks `source` only for what is not held.
    pub fn each(
        &self,
        list: &Resource,
        source: &mut dyn Source,
        visit: &mut dyn FnMut(&Object),
    ) -> Result<(), Gap> {
        match self.0.get(&list.whole_list()) {
            Some(Ok(objects)) => objects.iter().filter(|object| list.selects(object)).for_each(visit),
            Some(Err(gap)) if *list == list.whole_list() => return Err(gap.clone()),
            _ => return source.each(list, visit),
        }
        Ok(())
    }

    pub fn objects(&self, resource: &Resource) -> Result<&[Object], Gap> {
        self.0[resource].as_deref().map_err(Clone::clone)
    }
}

/// The parts of a list that a rule's expressions can read.
#[derive(Clone, Default)]
pub(super) struct Usage {
    items: bool,
    any_name: bool,
    names: BTreeSet<String>,
}

impl Usage {
    /// From the keys that each use of the input selects.
    pub fn of<'p>(selections: impl IntoIterator<Item = Vec<&'p str>>) -> Self {
        let mut usage = Self::default();
        for keys in selections {
            match keys[..] {
                ["items", ..] => usage.items = true,
                ["byName"] => usage.any_name = true,
                ["byName", name, ..] => usage.names.extend([name.to_owned()]),
                _ => (usage.items, usage.any_name) = (true, true),
            }
        }
        usage
    }

    fn reads_by_name(&self, object: &Object) -> bool {
        self.any_name || self.names.contains(object.name())
    }

    fn list<'o>(&self, objects: impl Iterator<Item = &'o Object> + Clone) -> Value {
        let named = objects.clone().filter(|object| self.reads_by_name(object));
        let by_name = Value::map(named.map(|object| (object.name().into(), object.value().clone())));
        let items = objects.map(|object| object.value().clone()).collect();
        Value::map([("items".into(), items), ("byName".into(), by_name)])
    }
}

pub(super) struct Input {
    pub is_empty: bool,
    pub whole: Value,
    usage: Usage,
    /// Objects that name no namespace, and so count in each.
    shared: Vec<Object>,
    by_namespace: HashMap<String, Part>,
    /// For a namespace that has no objects of its own.
    elsewhere: Value,
    /// The last [`Part::Own`] that was joined with the shared objects, and its namespace.
    joined: RefCell<(String, Value)>,
}

enum Part {
    Ready(Value),
    /// Joining these with the shared objects in every namespace at once would take quadratic memory.
    Own(Vec<Object>),
}

impl Input {
    pub fn new(resource: &Resource, objects: &[Object], usage: Usage) -> Self {
        let is_empty = objects.is_empty();
        let read = objects.iter().filter(|object| usage.items || usage.reads_by_name(object));
        let whole = match objects.first() {
            _ if resource.resource_name.is_empty() => usage.list(read.clone()),
            Some(object) => object.value().clone(),
            None => Value::map([]),
        };
        let (mut shared, mut by_namespace, mut elsewhere) = (Vec::new(), HashMap::new(), whole.clone());
        if *resource == resource.whole_list() {
            let mut groups = HashMap::<_, Vec<_>>::new();
            read.for_each(|object| groups.entry(object.namespace()).or_default().push(object.clone()));
            shared = groups.remove("").unwrap_or_default();
            elsewhere = usage.list(shared.iter());
            for (namespace, own) in groups {
                let part = match shared.len() <= own.len() {
                    true => Part::Ready(usage.list(shared.iter().chain(&own))),
                    false => Part::Own(own),
                };
                by_namespace.insert(namespace.to_owned(), part);
            }
        }
        Self { is_empty, whole, usage, shared, by_namespace, elsewhere, joined: RefCell::default() }
    }

    /// Only what shares the object's namespace, so that a join does not cost the square of a cluster.
    pub fn beside(&self, object: &Object, is_workload: bool) -> Value {
        let namespace = if object.kind() == "Namespace" { object.name() } else { object.namespace() };
        match self.by_namespace.get(namespace) {
            // A workload that names no namespace will still be put in one.
            None if namespace.is_empty() && !is_workload => self.whole.clone(),
            None => self.elsewhere.clone(),
            Some(Part::Ready(list)) => list.clone(),
            Some(Part::Own(own)) => {
                let mut joined = self.joined.borrow_mut();
                if joined.0 != namespace {
                    *joined = (namespace.to_owned(), self.usage.list(self.shared.iter().chain(own)));
                }
                joined.1.clone()
            }
        }
    }
}

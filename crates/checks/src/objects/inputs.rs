//! The lists that rules name as inputs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use stanchion_cel::Value;

use super::{Gap, Object, Resource, Source, workload};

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

    pub fn input(&self, resource: &Resource) -> Result<Input, Gap> {
        let objects = self.0[resource].as_ref().map_err(Clone::clone)?;
        let (is_empty, mut by_namespace) = (objects.is_empty(), HashMap::<_, Vec<_>>::new());
        if !resource.resource_name.is_empty() {
            let whole = objects.first().map_or_else(|| Value::map([]), |object| object.value().clone());
            return Ok(Input { is_empty, elsewhere: whole.clone(), whole, by_namespace: HashMap::new() });
        }
        let whole = list(objects.iter());
        if !resource.resource_namespace.is_empty() {
            return Ok(Input { is_empty, elsewhere: whole.clone(), whole, by_namespace: HashMap::new() });
        }
        objects.iter().for_each(|object| by_namespace.entry(object.namespace()).or_default().push(object));
        let everywhere = by_namespace.remove("").unwrap_or_default();
        let view = |own: Vec<&Object>| list(everywhere.iter().copied().chain(own));
        let by_namespace = by_namespace.into_iter().map(|(name, own)| (name.to_owned(), view(own))).collect();
        Ok(Input { is_empty, whole, by_namespace, elsewhere: view(Vec::new()) })
    }
}

pub(super) struct Input {
    pub is_empty: bool,
    pub whole: Value,
    by_namespace: HashMap<String, Value>,
    elsewhere: Value,
}

impl Input {
    /// Only what shares the object's namespace, so that a join does not cost the square of a cluster.
    pub fn beside(&self, object: &Object) -> &Value {
        match if object.kind() == "Namespace" { object.name() } else { object.namespace() } {
            // A manifest that names no namespace will still be put in one.
            "" if workload::has_containers(object) => &self.elsewhere,
            "" => &self.whole,
            namespace => self.by_namespace.get(namespace).unwrap_or(&self.elsewhere),
        }
    }
}

fn list<'o>(objects: impl Iterator<Item = &'o Object> + Clone) -> Value {
    let by_name = Value::map(objects.clone().map(|object| (object.name().into(), object.value().clone())));
    Value::map([("items".into(), objects.map(|it| it.value().clone()).collect()), ("byName".into(), by_name)])
}

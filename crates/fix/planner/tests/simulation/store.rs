//! An API server in memory: versions, conflicts, and reads that may be out of date.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;

/// How many versions back a stale read can be.
const HISTORY: usize = 4;

/// `None` is a time when there was no such object.
type Version<T> = Option<(u64, Rc<T>)>;

pub struct Store<T> {
    /// Oldest first.
    versions: BTreeMap<String, Vec<Version<T>>>,
    pub writes: u64,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { versions: BTreeMap::new(), writes: 0 }
    }
}

impl<T: Clone + PartialEq> Store<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.versions.get(name)?.last()?.as_ref().map(|(_, object)| &**object)
    }

    pub fn version(&self, name: &str) -> Option<u64> {
        self.versions.get(name)?.last()?.as_ref().map(|(version, _)| *version)
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.versions.values().filter_map(|versions| versions.last()?.as_ref()).map(|(_, object)| &**object)
    }

    /// Each object is out of date by itself, `staleness` times in a hundred.
    pub fn read(&self, rng: &mut Rng, staleness: u8) -> Vec<(&str, u64, &T)> {
        let mut read = Vec::new();
        for (name, versions) in &self.versions {
            let at = if rng.u8(..100) < staleness { rng.usize(..versions.len()) } else { versions.len() - 1 };
            read.extend(versions[at].as_ref().map(|(version, object)| (name.as_str(), *version, &**object)));
        }
        read
    }

    /// With `None`, deletes. Like the API server, it does not count a write that changes nothing.
    pub fn set(&mut self, name: &str, object: Option<T>) {
        if self.get(name) != object.as_ref() {
            self.writes += 1;
            let versions = self.versions.entry(name.into()).or_insert_with(|| vec![None]);
            versions.push(object.map(|object| (self.writes, Rc::new(object))));
            versions.drain(..versions.len().saturating_sub(HISTORY));
        }
    }

    pub fn edit(&mut self, name: &str, edit: impl FnOnce(&mut T)) {
        if let Some(mut object) = self.get(name).cloned() {
            edit(&mut object);
            self.set(name, Some(object));
        }
    }

    /// Does nothing if the object is no longer at `version`.
    pub fn edit_at(&mut self, name: &str, version: Option<u64>, edit: impl FnOnce(&mut T)) {
        if self.version(name) == version {
            self.edit(name, edit);
        }
    }
}

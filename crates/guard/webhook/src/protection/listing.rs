//! Fresh lists of labelled objects, for reviews that search many kinds.
//!
//! A review lists each kind in its own namespace. When many reviews search at once, they share one list of
//! each kind across all namespaces instead, so the load on the API server does not grow with their number.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use stanchion_policy::protection::{Protection, SELECTOR};
use stanchion_policy::{Meta, Object, Volume};
use tokio::time::Instant;

use crate::cluster::{Detail, Kind, Reader};

/// Reviews share lists only above this many, because a list across all namespaces costs more than a few
/// narrow ones.
const MAX_UNSHARED: usize = 3;

#[derive(Default)]
pub struct Listings(Mutex<State>);

#[derive(Default)]
struct State {
    listers: usize,
    shared: HashMap<String, Arc<tokio::sync::Mutex<Option<SharedList>>>>,
}

struct SharedList {
    started: Instant,
    /// `None` if the list failed.
    objects: Option<Vec<Meta>>,
}

/// One review's access to lists. Every list that it returns was started after the review arrived.
pub struct Lister<'a> {
    listings: &'a Listings,
    pub reader: Reader<'a>,
    arrived: Instant,
    shares: bool,
}

impl Listings {
    /// Registers a review that is about to list, until the result is dropped.
    pub fn lister<'a>(&'a self, reader: Reader<'a>) -> Lister<'a> {
        let mut state = self.0.lock();
        state.listers += 1;
        Lister { listings: self, reader, arrived: Instant::now(), shares: state.listers > MAX_UNSHARED }
    }
}

impl Drop for Lister<'_> {
    fn drop(&mut self) {
        let mut state = self.listings.0.lock();
        state.listers -= 1;
        if state.listers == 0 {
            state.shared.clear();
        }
    }
}

impl Lister<'_> {
    /// Lists the objects whose label may protect them. An empty `namespace` stands for all.
    pub async fn labelled(&self, kind: &Kind, namespace: &str) -> anyhow::Result<Vec<Meta>> {
        let selected = if self.shares {
            self.shared(kind, namespace).await
        } else {
            list(self.reader.halfway(), kind, namespace, SELECTOR).await.ok()
        };
        // The API server refuses a selector while its cache of a kind cannot fill, as when one object
        // anywhere needs a conversion webhook that is down. It still serves a plain list, from etcd.
        if let Some(objects) = selected {
            return Ok(objects);
        }
        list(self.reader, kind, namespace, "")
            .await
            .with_context(|| format!("cannot list {}", kind.resource()))
    }

    /// Takes a namespace's objects from a kind's shared list, which is first read again if it is too old.
    async fn shared(&self, kind: &Kind, namespace: &str) -> Option<Vec<Meta>> {
        let reader = self.reader.halfway();
        let slot = self.listings.0.lock().shared.entry(kind.resource()).or_default().clone();
        let mut latest = reader.in_time(slot.lock()).await.ok()?;
        if latest.as_ref().is_none_or(|list| list.started < self.arrived) {
            let started = Instant::now();
            *latest = Some(SharedList { started, objects: list(reader, kind, "", SELECTOR).await.ok() });
        }
        let objects = latest.as_ref()?.objects.as_ref()?.iter();
        Some(objects.filter(|meta| namespace.is_empty() || meta.namespace == namespace).cloned().collect())
    }
}

/// Lists the objects that match `selector` and whose label may protect them.
async fn list(reader: Reader<'_>, kind: &Kind, namespace: &str, selector: &str) -> anyhow::Result<Vec<Meta>> {
    if kind.is_volume() {
        list_as::<Volume>(reader, kind, namespace, selector, Detail::Whole).await
    } else {
        list_as::<Object>(reader, kind, namespace, selector, Detail::Metadata).await
    }
}

async fn list_as<T: DeserializeOwned + Into<Meta>>(
    reader: Reader<'_>,
    kind: &Kind,
    namespace: &str,
    selector: &str,
    detail: Detail,
) -> anyhow::Result<Vec<Meta>> {
    let mut pages = reader.list(&kind.collection(namespace), &[("labelSelector", selector)], detail);
    let mut labelled = Vec::new();
    while let Some(objects) = pages.next::<T>().await? {
        labelled.extend(objects.into_iter().map(Into::into).filter(|meta| Protection::may_apply(meta, kind)));
    }
    Ok(labelled)
}

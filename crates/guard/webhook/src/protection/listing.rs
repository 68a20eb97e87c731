//! Fresh lists of labelled objects, for reviews that search many kinds.
//!
//! A review lists each kind in its own namespace. When many reviews search at once, they share one list of
//! each kind across all namespaces instead, so the load on the API server does not grow with their number.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::label::{Protection, SELECTOR};
use crate::cluster::{Detail, Kind, Reader};
use crate::object::{Meta, Object, Volume};

/// A list across all namespaces costs more than a few narrow ones.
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

/// One review's access to lists. None that it gives was started before the review arrived.
pub struct Lister<'a> {
    listings: &'a Listings,
    reader: Reader<'a>,
    arrived: Instant,
    shares: bool,
}

impl Listings {
    pub fn lister<'a>(&'a self, reader: Reader<'a>) -> Lister<'a> {
        let mut state = self.state();
        state.listers += 1;
        Lister { listings: self, reader, arrived: Instant::now(), shares: state.listers > MAX_UNSHARED }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Lister<'_> {
    fn drop(&mut self) {
        let mut state = self.listings.state();
        state.listers -= 1;
        if state.listers == 0 {
            state.shared.clear();
        }
    }
}

impl Lister<'_> {
    /// The objects whose label may protect them. An empty `namespace` stands for all.
    pub async fn labelled(&self, kind: &Kind, namespace: &str) -> anyhow::Result<Vec<Meta>> {
        let selected = if self.shares {
            self.shared(kind, namespace).await
        } else {
            list(self.reader.halfway(), kind, namespace, SELECTOR).await.ok()
        };
        // The API server refuses a selector while its cache of a kind cannot fill, as when one object
        // anywhere needs a conversion webhook that is down. It still serves a plain list, from etcd.
        match selected {
            Some(objects) => Ok(objects),
            None => list(self.reader, kind, namespace, "")
                .await
                .with_context(|| format!("cannot list {}", kind.resource())),
        }
    }

    async fn shared(&self, kind: &Kind, namespace: &str) -> Option<Vec<Meta>> {
        let reader = self.reader.halfway();
        let slot = self.listings.state().shared.entry(kind.resource()).or_default().clone();
        let mut latest = reader.in_time(slot.lock()).await.ok()?;
        if latest.as_ref().is_none_or(|list| list.started < self.arrived) {
            let started = Instant::now();
            *latest = Some(SharedList { started, objects: list(reader, kind, "", SELECTOR).await.ok() });
        }
        let objects = latest.as_ref()?.objects.as_ref()?;
        Some(
            objects
                .iter()
                .filter(|meta| namespace.is_empty() || meta.namespace == namespace)
                .cloned()
                .collect(),
        )
    }
}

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
    let can_hold = |meta: &Meta| Protection::of(meta).is_some_and(|protection| protection.can_hold(kind));
    let mut labelled = Vec::new();
    while let Some(objects) = pages.next::<T>().await? {
        labelled.extend(objects.into_iter().map(Into::into).filter(can_hold));
    }
    Ok(labelled)
}

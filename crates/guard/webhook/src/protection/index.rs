//! Follows the protected objects, and only those, to know what holds them.
//!
//! The index never gives a verdict. It tells the API server which deletions must not pass unasked,
//! and tells a verdict on an owner which objects to read afresh.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::SearchedKinds;
use super::holders::{Holders, Snapshot};
use super::label::{Protection, SELECTOR};
use super::lineage::{Id, Lineage, Node};
use super::trace::trace;
use crate::cluster::{Catalog, Change, Cluster, Follower, Kind, Scope};
use crate::object::Meta;

const RETRY: Duration = Duration::from_secs(5);

/// The index's latest result.
#[derive(Clone, Default)]
pub struct Indexed {
    /// `None` until every kind has been tried once.
    pub snapshot: Option<Arc<Snapshot>>,
    /// A newer one is on its way.
    pub busy: bool,
}

/// One searched kind.
struct Search {
    follower: Follower,
    protected: BTreeMap<Id, Meta>,
    tried: bool,
    listed: bool,
    failing: bool,
}

pub struct Index {
    cluster: Arc<Cluster>,
    kinds: SearchedKinds,
    catalog: Arc<Catalog>,
    searches: HashMap<String, Search>,
    /// Unprotected objects are only ever dropped from this, and then read again if they still matter.
    lineage: Lineage,
    /// One for each kind that is above a protected object, to notice adoptions.
    ancestors: HashMap<String, Follower>,
    sender: mpsc::Sender<(Arc<Kind>, Scope, Change)>,
}

impl Index {
    /// Expects the cluster's catalog to have been read.
    pub async fn run(cluster: Arc<Cluster>, kinds: SearchedKinds, output: watch::Sender<Indexed>) {
        let (sender, mut changes) = mpsc::channel(64);
        let mut catalogs = cluster.catalog_changes();
        let (catalog, searches, lineage, ancestors) = Default::default();
        let mut index = Self { cluster, kinds, catalog, searches, lineage, ancestors, sender };
        index.follow_catalog();
        let (mut batch, mut retry) = (Vec::new(), None);
        loop {
            let changed = tokio::select! {
                _ = changes.recv_many(&mut batch, 64) => {
                    batch.drain(..).filter(|(kind, scope, change)| index.apply(kind, *scope, change)).count() > 0
                }
                _ = catalogs.changed() => {
                    index.follow_catalog();
                    true
                }
                () = sleep_until(retry.unwrap_or_else(Instant::now)), if retry.is_some() => true,
            };
            let starting =
                output.borrow().snapshot.is_none() && index.searches.values().any(|search| !search.tried);
            if changed && !starting {
                output.send_modify(|indexed| indexed.busy = true);
                let (snapshot, traced) = index.snapshot().await;
                retry = (!traced).then(|| Instant::now() + RETRY);
                // Each snapshot visits every protected object, so with many of them changes gather first.
                let rest = Duration::from_micros(20) * u32::try_from(snapshot.protected).unwrap_or(u32::MAX);
                output.send_replace(Indexed { snapshot: Some(Arc::new(snapshot)), busy: false });
                if rest > Duration::from_millis(5) {
                    sleep(rest).await;
                }
                while let Ok(change) = changes.try_recv() {
                    if index.apply(&change.0, change.1, &change.2) {
                        retry = Some(Instant::now());
                    }
                }
            }
        }
    }

    fn follow_catalog(&mut self) {
        self.catalog = self.cluster.catalog();
        let mut before = std::mem::take(&mut self.searches);
        for kind in self.catalog.kinds().filter(|kind| self.kinds.includes(kind)) {
            let follow = || {
                Follower::start(
                    self.cluster.clone(),
                    kind.clone(),
                    Scope::Labelled(SELECTOR),
                    self.sender.clone(),
                )
            };
            let search = match before.remove(&kind.resource()) {
                Some(search) if search.follower.kind == *kind => search,
                Some(search) => Search { follower: follow(), ..search },
                None => Search {
                    follower: follow(),
                    protected: BTreeMap::new(),
                    tried: false,
                    listed: false,
                    failing: false,
                },
            };
            self.searches.insert(kind.resource(), search);
        }
        self.ancestors.retain(|resource, follower| self.catalog.resource(resource) == Some(&follower.kind));
        // Owners of a kind that was unknown may be readable now.
        self.lineage.nodes.retain(|_, node| {
            *node != Node::Opaque && node.owners().iter().all(|owner| !owner.id.resource.is_empty())
        });
    }

    /// Whether the snapshot may have changed.
    fn apply(&mut self, kind: &Kind, scope: Scope, change: &Change) -> bool {
        let resource = kind.resource();
        if scope == Scope::Changes {
            return self.forget_if_changed(&resource, change);
        }
        let Some(search) = self.searches.get_mut(&resource) else { return false };
        let is_protected =
            |meta: &Meta| Protection::of(meta).is_some_and(|protection| protection.can_hold(kind));
        let entry = |meta: &Meta| (Id::of(&resource, meta), meta.clone());
        match change {
            Change::Failed => {
                search.tried = true;
                !std::mem::replace(&mut search.failing, true)
            }
            Change::Listed(all) => {
                (search.tried, search.listed, search.failing) = (true, true, false);
                search.protected = all.iter().filter(|meta| is_protected(meta)).map(entry).collect();
                true
            }
            Change::Put(meta) if is_protected(meta) => {
                let before = search.protected.insert(Id::of(&resource, meta), meta.clone());
                before
                    .is_none_or(|before| Node::new(&before, &self.catalog) != Node::new(meta, &self.catalog))
            }
            Change::Put(meta) | Change::Gone(meta) => {
                let id = Id::of(&resource, meta);
                let was_known = self.lineage.nodes.remove(&id).is_some();
                search.protected.remove(&id).is_some() || was_known
            }
        }
    }

    fn forget_if_changed(&mut self, resource: &str, change: &Change) -> bool {
        let nodes = &mut self.lineage.nodes;
        let (id, now) = match change {
            Change::Failed => return false,
            Change::Listed(_) => return nodes.extract_if(|id, _| id.resource == resource).count() > 0,
            Change::Put(meta) => (Id::of(resource, meta), Node::new(meta, &self.catalog)),
            Change::Gone(meta) => (Id::of(resource, meta), Node::Gone),
        };
        nodes.get(&id).is_some_and(|known| *known != now) && nodes.remove(&id).is_some()
    }

    /// With whether every ancestor could be read.
    async fn snapshot(&mut self) -> (Snapshot, bool) {
        let mut protected = Vec::new();
        for (id, meta) in self.searches.values().flat_map(|search| &search.protected) {
            self.lineage.nodes.insert(id.clone(), Node::new(meta, &self.catalog));
            protected.push(id.clone());
        }
        // Short, because changes wait meanwhile. What is left over is tried again.
        let reader = self.cluster.until(Instant::now() + RETRY);
        let traced = trace(reader, &self.kinds, &mut self.lineage, &protected).await;
        if let Err(error) = &traced {
            tracing::warn!("cannot trace every protected object's owners: {error:#}");
        }
        let (holders, below, relevant) = Holders::find(&self.lineage, &protected);
        self.follow_ancestors(
            relevant.iter().filter(|(_, is_above)| **is_above).map(|(id, _)| id.resource.as_str()).collect(),
        );
        self.lineage.nodes.retain(|id, _| relevant.contains_key(id));
        let resources_where = |holds: fn(&Search) -> bool| {
            self.searches
                .iter()
                .filter(|(_, search)| holds(search))
                .map(|(resource, _)| resource.clone())
                .collect()
        };
        let mut untraced = Vec::new();
        if traced.is_err() {
            for id in &protected {
                let unread = self
                    .lineage
                    .above(id)
                    .into_iter()
                    .filter(|above| !self.lineage.nodes.contains_key(above));
                untraced.extend(unread.map(|ancestor| (id.clone(), ancestor)));
            }
        }
        let snapshot = Snapshot {
            current: resources_where(|search| search.listed && !search.failing),
            listed: resources_where(|search| search.listed),
            untraced,
            holders,
            below,
            protected: protected.len(),
            failing_kinds: self.searches.values().filter(|search| search.failing).count(),
            complete: traced.is_ok() && self.searches.values().all(|search| search.listed),
        };
        (snapshot, traced.is_ok())
    }

    fn follow_ancestors(&mut self, resources: BTreeSet<&str>) {
        self.ancestors.retain(|resource, _| resources.contains(resource.as_str()));
        for resource in resources {
            if let Some(search) = self.searches.get(resource) {
                self.ancestors.entry(resource.to_owned()).or_insert_with(|| {
                    Follower::start(
                        self.cluster.clone(),
                        search.follower.kind.clone(),
                        Scope::Changes,
                        self.sender.clone(),
                    )
                });
            }
        }
    }
}

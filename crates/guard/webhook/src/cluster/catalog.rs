//! The kinds that the cluster serves, from aggregated discovery.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use stanchion_client::Backoff;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::{Cluster, Follower, Kind, Reader, Scope};
use crate::object::{Meta, or_default};
use crate::review::KindName;

const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// The served kinds, by resource and by group and kind.
#[derive(Default, PartialEq)]
pub struct Catalog {
    by_resource: BTreeMap<String, Arc<Kind>>,
    by_kind: HashMap<(String, String), Arc<Kind>>,
}

impl FromIterator<Kind> for Catalog {
    fn from_iter<I: IntoIterator<Item = Kind>>(kinds: I) -> Self {
        let mut by_resource = BTreeMap::<String, Arc<Kind>>::new();
        for kind in kinds {
            match by_resource.get_mut(&kind.resource()) {
                Some(known) => Arc::make_mut(known).versions.extend(kind.versions),
                None => drop(by_resource.insert(kind.resource(), Arc::new(kind))),
            }
        }
        // Of two resources with one kind, the one that stores objects is the one that is meant.
        let stored = by_resource.values().filter(|kind| kind.has_verb("get"));
        let by_kind = stored.map(|kind| ((kind.group.clone(), kind.kind.clone()), kind.clone())).collect();
        Self { by_resource, by_kind }
    }
}

impl Catalog {
    pub fn kinds(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.by_resource.values()
    }

    pub fn resource(&self, resource: &str) -> Option<&Arc<Kind>> {
        self.by_resource.get(resource)
    }

    pub fn kind(&self, group: &str, kind: &str) -> Option<&Arc<Kind>> {
        self.by_kind.get(&(group.to_owned(), kind.to_owned()))
    }

    /// The catalog for a new discovery result. An aggregated API that is down lists nothing, but its objects
    /// still exist, so its kinds carry over.
    fn updated(&self, groups: Vec<Group>) -> Self {
        let mut kinds = Vec::new();
        for Group { metadata: Meta { name: group, .. }, versions } in groups {
            for Version { version, freshness, resources } in versions {
                if freshness == "Stale" && resources.is_empty() {
                    let known =
                        self.kinds().filter(|kind| kind.group == group && kind.versions.contains(&version));
                    kinds.extend(
                        known.map(|kind| Kind { versions: vec![version.clone()], ..Kind::clone(kind) }),
                    );
                }
                kinds.extend(resources.into_iter().map(|resource| Kind {
                    group: group.clone(),
                    plural: resource.resource,
                    kind: resource.response_kind.kind.into(),
                    versions: vec![version.clone()],
                    namespaced: resource.scope == "Namespaced",
                    verbs: resource.verbs,
                    subresources: resource.subresources.into_iter().map(|sub| sub.subresource).collect(),
                }));
            }
        }
        kinds.into_iter().collect()
    }
}

impl Reader<'_> {
    /// Reads discovery again and returns the current catalog. Callers that arrive together share one reading.
    pub async fn discover(self) -> anyhow::Result<Arc<Catalog>> {
        let asked = Instant::now();
        let mut last_started = self.in_time(self.cluster.last_discovery.lock()).await?;
        if last_started.is_none_or(|started| started < asked) {
            let started = Instant::now();
            let mut groups = Vec::new();
            for root in ["/api", "/apis"] {
                let listed = self.fetch::<Groups>(root, DISCOVERY).await.context("cannot discover kinds")?;
                groups.extend(listed.context("the cluster serves no aggregated discovery")?.items);
            }
            let catalog = self.cluster.catalog().updated(groups);
            if catalog != *self.cluster.catalog() {
                self.cluster.catalog.send_replace(Arc::new(catalog));
            }
            *last_started = Some(started);
        }
        Ok(self.cluster.catalog())
    }
}

impl Cluster {
    /// The catalog from the latest discovery.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.borrow().clone()
    }

    pub fn catalog_changes(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
    }

    /// Keeps the catalog current. Discovery lags behind a change to a CRD, so it is read often after one, and
    /// then at growing intervals.
    pub async fn keep_catalog(self: Arc<Self>) {
        const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
        let (sender, mut changes) = mpsc::channel(16);
        let _follower = Follower::start(self.clone(), Kind::definitions().into(), Scope::Changes, sender);
        let mut backoff = Backoff::new(SHORTEST_INTERVAL, Duration::from_secs(30)).with_factor(3.0);
        loop {
            if let Err(error) = self.unhurried().discover().await {
                tracing::warn!("{error:#}");
            }
            if timeout(backoff.next_delay(), changes.recv_many(&mut Vec::new(), 16)).await.is_ok() {
                backoff.reset();
            }
            sleep(SHORTEST_INTERVAL).await;
        }
    }
}

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Meta,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    resource: String,
    #[serde(deserialize_with = "or_default")]
    response_kind: KindName,
    scope: String,
    #[serde(deserialize_with = "or_default")]
    verbs: Vec<String>,
    subresources: Vec<Subresource>,
}

#[derive(Deserialize)]
struct Subresource {
    subresource: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kinds_of_an_api_that_is_down_carry_over() {
        let groups = |version| {
            vec![
                serde_json::from_value(json!({"metadata": {"name": "a.io"}, "versions": [version]})).unwrap(),
            ]
        };
        let up =
            Catalog::default().updated(groups(json!({"version": "v1", "resources": [{"resource": "bs"}]})));
        assert!(up.resource("bs.a.io").is_some());
        assert!(up.updated(groups(json!({"version": "v1", "freshness": "Stale"}))) == up);
        assert!(up.updated(groups(json!({"version": "v1", "freshness": "Current"}))) == Catalog::default());
    }
}

//! The kinds that the cluster serves, from aggregated discovery.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use stanchion_client::Backoff;
use stanchion_policy::catalog::{Catalog, Groups, Kind};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::{Cluster, Follower, Reader, Scope};

const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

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

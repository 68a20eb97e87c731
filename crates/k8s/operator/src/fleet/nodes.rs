//! Keeps the rollout's view of every node current, from a watch.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use stanchion_state::ObservedNode;
use tokio::sync::{Notify, watch};

use crate::lock;

/// A Node lists its images, so a page of them is large.
const PAGE: u32 = 50;

/// Every node, from a watch. Each has a channel of its own, so that a change wakes only its agent's poll.
#[derive(Default)]
pub struct NodeCache {
    by_name: Mutex<BTreeMap<String, watch::Sender<Arc<ObservedNode>>>>,
    complete: AtomicBool,
}

impl NodeCache {
    /// Returns every node, or `None` until the first list has arrived.
    pub fn all(&self) -> Option<Vec<Arc<ObservedNode>>> {
        let all = || lock(&self.by_name).values().map(|node| node.borrow().clone()).collect();
        self.complete.load(Ordering::Relaxed).then(all)
    }

    pub fn count(&self) -> usize {
        lock(&self.by_name).len()
    }

    pub fn subscribe(&self, name: &str) -> Option<watch::Receiver<Arc<ObservedNode>>> {
        lock(&self.by_name).get(name).map(watch::Sender::subscribe)
    }

    /// Keeps the cache current from a watch, and notifies `changed` of each change that matters.
    pub async fn follow(&self, client: &Client, changed: &Notify) {
        let nodes = watcher(Api::<Node>::all(client.clone()), watcher::Config::default().page_size(PAGE));
        let (mut events, mut listed) = (pin!(nodes.default_backoff()), BTreeSet::new());
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => listed.clear(),
                Ok(watcher::Event::InitApply(node)) => {
                    listed.insert(node.name_any());
                    self.put(node.into(), changed);
                }
                Ok(watcher::Event::InitDone) => {
                    lock(&self.by_name).retain(|name, _| listed.contains(name));
                    self.complete.store(true, Ordering::Relaxed);
                    changed.notify_one();
                }
                Ok(watcher::Event::Apply(node)) => self.put(node.into(), changed),
                Ok(watcher::Event::Delete(node)) => {
                    lock(&self.by_name).remove(&node.name_any());
                    changed.notify_one();
                }
                Err(error) => tracing::warn!("the watch for nodes failed: {error}"),
            }
        }
    }

    /// Stores a node, and notifies `changed` if more than its heartbeat differs.
    fn put(&self, node: ObservedNode, changed: &Notify) {
        let mut by_name = lock(&self.by_name);
        let Some(known) = by_name.get(&node.state.name) else {
            by_name.insert(node.state.name.clone(), watch::Sender::new(Arc::new(node)));
            return changed.notify_one();
        };
        let has_changed = known.send_if_modified(|known| {
            let has_changed = (&known.state, &known.labels, &known.boot_id, &known.kept_copies)
                != (&node.state, &node.labels, &node.boot_id, &node.kept_copies);
            *known = Arc::new(node);
            has_changed
        });
        if has_changed {
            changed.notify_one();
        }
    }
}

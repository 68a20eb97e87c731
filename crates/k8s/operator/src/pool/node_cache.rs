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

use crate::context::lock;

/// A Node lists its images, so a page of them is large.
const PAGE: u32 = 50;

/// Every node, from a watch. Each has a channel of its own, so that a change wakes only its agent's poll.
#[derive(Default)]
pub struct Nodes {
    by_name: Mutex<BTreeMap<String, watch::Sender<Arc<ObservedNode>>>>,
    complete: AtomicBool,
}

impl Nodes {
    /// `None` until the first list is in.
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

    pub async fn follow(&self, client: &Client, changed: &Notify) {
        let nodes = watcher(Api::<Node>::all(client.clone()), watcher::Config::default().page_size(PAGE));
        let (mut events, mut listed) = (pin!(nodes.default_backoff()), BTreeSet::new());
        while let Some(event) = events.next().await {
            let is_news = match event {
                Ok(watcher::Event::Init) => {
                    listed.clear();
                    false
                }
                Ok(watcher::Event::InitApply(node)) => {
                    listed.insert(node.name_any());
                    self.put(node.into())
                }
                Ok(watcher::Event::InitDone) => {
                    lock(&self.by_name).retain(|name, _| listed.contains(name));
                    self.complete.store(true, Ordering::Relaxed);
                    true
                }
                Ok(watcher::Event::Apply(node)) => self.put(node.into()),
                Ok(watcher::Event::Delete(node)) => lock(&self.by_name).remove(&node.name_any()).is_some(),
                Err(error) => {
                    tracing::warn!("the watch for nodes failed: {error}");
                    false
                }
            };
            if is_news {
                changed.notify_one();
            }
        }
    }

    /// Whether more than a heartbeat has changed.
    fn put(&self, node: ObservedNode) -> bool {
        let mut by_name = lock(&self.by_name);
        let Some(known) = by_name.get(&node.state.name) else {
            by_name.insert(node.state.name.clone(), watch::Sender::new(Arc::new(node)));
            return true;
        };
        known.send_if_modified(|known| {
            let is_news = (&known.state, &known.labels, &known.boot_id, &known.kept_copies)
                != (&node.state, &node.labels, &node.boot_id, &node.kept_copies);
            *known = Arc::new(node);
            is_news
        })
    }
}

//! Nodes as the rollout knows them: read from their annotations, and written back there.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use stanchion_machine_config::protocol::Order;
use stanchion_machine_config::rollout::{Drain, NodeState, State};
use stanchion_machine_config::{Abilities, Labels, keys};
use tokio::sync::{Notify, watch};

use crate::context::lock;

/// A Node lists its images, so a page of them is large.
const PAGE: u32 = 50;

#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub state: NodeState,
    pub abilities: Option<Abilities>,
    pub labels: Labels,
    pub control_plane_pods: BTreeSet<String>,
    /// The newest copies of other people's files that its agent has kept.
    pub kept_copies: Vec<String>,
    boot_id: String,
    version: String,
}

impl From<Node> for Seen {
    fn from(node: Node) -> Self {
        let annotations = node.annotations();
        let text = |key: &str| annotations.get(key).cloned().unwrap_or_default();
        let status = node.status.as_ref();
        let mut conditions = status.iter().flat_map(|status| status.conditions.iter().flatten());
        let abilities = Abilities::of(annotations);
        let state = NodeState {
            name: node.name_any(),
            member: false,
            zone: node.labels().get("topology.kubernetes.io/zone").cloned().unwrap_or_default(),
            created: node.creation_timestamp().map(|time| time.0).unwrap_or_default(),
            ready: conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
            managed: abilities.is_some(),
            cordoned: node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true),
            cordon_is_ours: annotations.contains_key(keys::CORDONED),
            current: text(keys::CURRENT_CONFIG),
            desired: text(keys::DESIRED_CONFIG),
            state: serde_json::from_value(text(keys::STATE).into()).unwrap_or_default(),
            reason: text(keys::REASON),
            drain: match text(keys::DESIRED_DRAIN) {
                wish if !wish.starts_with("drain-") => Drain::NotWanted,
                wish if wish == text(keys::LAST_APPLIED_DRAIN) => Drain::Done,
                _ => Drain::Wanted,
            },
            slot: text(keys::TURN).parse().unwrap_or_default(),
            retry: annotations.contains_key(keys::RETRY),
        };
        Self {
            state,
            abilities,
            control_plane_pods: text(keys::CONTROL_PLANE_PODS)
                .split_terminator(',')
                .map(Into::into)
                .collect(),
            kept_copies: serde_json::from_str(&text(keys::KEPT_COPIES)).unwrap_or_default(),
            boot_id: status
                .and_then(|it| it.node_info.as_ref())
                .map(|it| it.boot_id.clone())
                .unwrap_or_default(),
            version: node.metadata.resource_version.unwrap_or_default(),
            labels: node.metadata.labels.unwrap_or_default(),
        }
    }
}

impl Seen {
    pub fn order(&self) -> Order {
        let NodeState { slot, state, drain, ready, managed, .. } = self.state;
        Order {
            slot,
            desired: self.state.desired.clone(),
            state,
            drain,
            ready,
            boot_id: self.boot_id.clone(),
            managed,
            health_problem: String::new(),
        }
    }

    /// As a merge patch, in which null removes.
    fn annotations(&self) -> Value {
        let node = &self.state;
        let unless_empty = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let wish = |verb| unless_empty(&node.desired).map(|config| format!("{verb}-{config}"));
        let (wished, granted) = match node.drain {
            Drain::NotWanted if node.cordon_is_ours => ("uncordon", "drain"),
            Drain::NotWanted => ("uncordon", "uncordon"),
            Drain::Wanted => ("drain", "uncordon"),
            Drain::Done => ("drain", "drain"),
        };
        let pods = Vec::from_iter(self.control_plane_pods.iter().map(String::as_str));
        json!({
            keys::CURRENT_CONFIG: unless_empty(&node.current),
            keys::DESIRED_CONFIG: unless_empty(&node.desired),
            keys::STATE: node.state,
            keys::REASON: node.reason,
            keys::DESIRED_DRAIN: wish(wished),
            keys::LAST_APPLIED_DRAIN: wish(granted),
            keys::TURN: node.slot.to_string(),
            keys::CORDONED: node.cordon_is_ours.then_some("true"),
            keys::CONTROL_PLANE_PODS: unless_empty(&pods.join(",")).filter(|_| node.drain != Drain::NotWanted),
            keys::KEPT_COPIES: (!self.kept_copies.is_empty()).then(|| json!(self.kept_copies).to_string()),
            keys::RETRY: node.retry.then_some(""),
            keys::ABILITIES: self.abilities.as_ref().map(|abilities| json!(abilities).to_string()),
        })
    }
}

pub async fn read_node(client: &Client, name: &str) -> anyhow::Result<Seen> {
    Ok(Api::<Node>::all(client.clone()).get(name).await?.into())
}

/// Fails with a conflict unless the node is still as `old` has it.
pub async fn write_node(client: &Client, old: &Seen, new: &Seen) -> anyhow::Result<()> {
    if old == new {
        return Ok(());
    }
    let mut patch = json!({"metadata": {"resourceVersion": old.version, "annotations": new.annotations()}});
    if old.state.cordoned != new.state.cordoned {
        patch["spec"] = json!({"unschedulable": new.state.cordoned.then_some(true)});
    }
    if new.state.state == State::Degraded && old.state.reason != new.state.reason {
        tracing::warn!("node {} is degraded: {}", new.state.name, new.state.reason);
    }
    let api = Api::<Node>::all(client.clone());
    api.patch_metadata(&old.state.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    Ok(())
}

/// Every node, from a watch. Each has a channel of its own, so that a change wakes only its agent's poll.
#[derive(Default)]
pub struct Nodes {
    by_name: Mutex<BTreeMap<String, watch::Sender<Arc<Seen>>>>,
    complete: AtomicBool,
}

impl Nodes {
    /// `None` until the first list is in.
    pub fn all(&self) -> Option<Vec<Arc<Seen>>> {
        let all = || lock(&self.by_name).values().map(|node| node.borrow().clone()).collect();
        self.complete.load(Ordering::Relaxed).then(all)
    }

    pub fn count(&self) -> usize {
        lock(&self.by_name).len()
    }

    pub fn subscribe(&self, name: &str) -> Option<watch::Receiver<Arc<Seen>>> {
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
    fn put(&self, node: Seen) -> bool {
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

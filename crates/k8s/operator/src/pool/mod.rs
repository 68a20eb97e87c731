//! Stanchion's own MachineConfigPools, for clusters without the Machine Config Operator.
//!
//! One loop serves all pools, because a node's pool depends on every one of them. Each pass reads the pools
//! and then the configs afresh. Nodes come from a watch, which [`rollout::plan`] allows.

mod configs;
pub mod control_plane;
pub mod copies;
mod drain;
mod install;
mod node_cache;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{PartialObjectMeta, Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;
use stanchion_client::Backoff;
use stanchion_machine_config::rollout::{self, NodeState, Step};
use stanchion_machine_config::{
    Ambiguous, DrainPolicy, MachineConfig, MachineConfigPool, PoolStatus, pool_of,
};
pub use stanchion_state::{ObservedNode, read_node, write_node};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use self::configs::{Configs, Rendering};
use self::drain::Drains;
pub use self::install::{install, refuse_another_controller};
pub use self::node_cache::Nodes;
use crate::context::{Context, now};
use crate::objects::{self, Object};
use crate::progress::some_of;

/// Nothing but time marks a turn as overdue.
const IDLE: Duration = Duration::from_secs(120);
const EVICT_AGAIN: Duration = Duration::from_secs(2);
/// While configs are still changing.
const SOON: Duration = Duration::from_millis(300);
/// Bounds the passes that a busy cluster causes.
const REST: Duration = Duration::from_millis(50);
const UNASSIGNED: &str = "NodesUnassigned";

pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let Some(cluster) = context.settings.pools.clone() else { return std::future::pending().await };
    let changed = Notify::new();
    let mut controller = Controller {
        context: &context,
        configs: Configs::default(),
        drains: Drains::new(cluster)?,
        next: IDLE,
        failed_before: BTreeMap::new(),
        failed_now: BTreeMap::new(),
    };
    let passes = async {
        loop {
            controller.next = IDLE;
            controller.failed_before = std::mem::take(&mut controller.failed_now);
            let passed = controller.pass().await;
            controller.note("pools", passed);
            sleep(REST).await;
            let _ = timeout(controller.next, changed.notified()).await;
        }
    };
    tokio::join!(
        context.machines.follow(&context.client, &changed),
        wake_on::<PartialObjectMeta<MachineConfigPool>>(&context, &changed),
        wake_on::<PartialObjectMeta<MachineConfig>>(&context, &changed),
        passes,
    )
    .3
}

async fn wake_on<K: Object + Send + 'static>(context: &Context, changed: &Notify) {
    let events = watcher(Api::<K>::all(context.client.clone()), watcher::Config::default()).default_backoff();
    let wake = |event| async move {
        match event {
            Ok(_) => changed.notify_one(),
            Err(error) => tracing::warn!("a watch for {} failed: {error}", K::plural(&())),
        }
    };
    events.for_each(wake).await;
}

struct Controller<'a> {
    context: &'a Context,
    configs: Configs,
    drains: Drains,
    /// How long the next pass may wait if nothing changes.
    next: Duration,
    /// The pools and nodes that failed in the last pass, and in this one.
    failed_before: BTreeMap<String, Backoff>,
    failed_now: BTreeMap<String, Backoff>,
}

impl Controller<'_> {
    async fn pass(&mut self) -> anyhow::Result<()> {
        let Some(nodes) = self.context.machines.all() else { return Ok(()) };
        let pools: Vec<MachineConfigPool> = objects::list_as(&self.pools(), "").await?;
        self.context.metrics.set_pools(&pools);
        self.configs.refresh(self.context, &pools).await?;
        self.drains.forget_finished(&nodes);

        let homes: Vec<_> = nodes.iter().map(|node| pool_of(&node.labels, &pools)).collect();
        for pool in &pools {
            let has_turn: BTreeSet<_> = pool.status.slots.iter().map(|turn| &turn.node).collect();
            let (mut concerned, mut states, mut unassigned) = (Vec::new(), Vec::new(), Vec::new());
            for (node, home) in nodes.iter().zip(&homes) {
                let member = matches!(home, Ok(Some(home)) if home.name() == pool.name());
                if member || has_turn.contains(&node.state.name) {
                    concerned.push(node);
                    states.push(NodeState { member, ..node.state.clone() });
                }
                if let Err(why @ Ambiguous(..)) = home
                    && pool.spec.node_selector.matches(&node.labels)
                {
                    unassigned.push(format!("{} ({why})", node.state.name));
                }
            }
            let served = self.serve(pool.clone(), &concerned, &states, &unassigned).await;
            self.note(pool.name(), served);
        }
        // A node that loses its pool in mid-update must not stay cordoned.
        for (node, _) in nodes.iter().zip(&homes).filter(|(_, home)| !matches!(home, Ok(Some(_)))) {
            if let Some(step) = node.state.next_drain_step() {
                let taken = self.take(node, &step, DrainPolicy::default()).await;
                self.note(&node.state.name, taken);
            }
        }
        self.configs.collect_garbage(self.context, &pools, &nodes).await
    }

    async fn serve(
        &mut self,
        mut pool: MachineConfigPool,
        nodes: &[&Arc<ObservedNode>],
        states: &[NodeState],
        unassigned: &[String],
    ) -> anyhow::Result<()> {
        let name = pool.name_any();
        let render_error = match self.configs.render(self.context, &pool).await? {
            Rendering::Unsettled => {
                self.next = self.next.min(SOON);
                return Ok(());
            }
            Rendering::Failed(why) => Some(why),
            Rendering::Done(configuration) if configuration == pool.spec.configuration => None,
            Rendering::Done(configuration) => {
                tracing::info!("pool {name} now has the target {}", configuration.name);
                let version = json!({"resourceVersion": pool.resource_version()});
                let patch =
                    Patch::Merge(json!({"metadata": version, "spec": {"configuration": configuration}}));
                pool = self.pools().patch(&name, &PatchParams::default(), &patch).await?;
                None
            }
        };
        let mut plan = rollout::plan(&pool, render_error.as_deref(), states, now());
        note_unassigned(&mut plan.status, unassigned);
        let members = nodes.iter().zip(states).filter(|(_, state)| state.member);
        copies::note(&mut plan.status, members.map(|(node, _)| &***node));
        if plan.status != pool.status {
            pool.status = plan.status;
            // If this fails the pool has changed, as by a pause, and the steps are better planned anew.
            self.pools().replace_status(&name, &PostParams::default(), &pool).await?;
        }
        for (index, step) in &plan.steps {
            let taken = self.take(nodes[*index], step, pool.spec.drain).await;
            self.note(&states[*index].name, taken);
        }
        Ok(())
    }

    async fn take(&mut self, node: &ObservedNode, step: &Step, policy: DrainPolicy) -> anyhow::Result<()> {
        let mut next = node.clone();
        let obstacle =
            if *step == Step::Drain { self.drains.evict(self.context, node, policy).await } else { None };
        if let Some(obstacle) = obstacle {
            next.state.reason = obstacle;
            self.next = self.next.min(EVICT_AGAIN);
        } else {
            tracing::info!("node {}: {step:?}", node.state.name);
            next.state.apply_step(step);
            if *step == Step::Drain {
                next.control_plane_pods
                    .extend(control_plane::pods(&self.context.client, node).await?.into_keys());
            }
        }
        write_node(&self.context.client, node, &next).await
    }

    /// One pool's or node's trouble does not hold up the others.
    fn note(&mut self, about: &str, outcome: anyhow::Result<()>) {
        let Err(error) = outcome else { return };
        if !objects::is_conflict(&error) {
            tracing::warn!("{about}: {}", objects::describe(&error));
        }
        let mut backoff = self.failed_before.get(about).copied().unwrap_or_default();
        self.next = self.next.min(backoff.after(&error));
        self.failed_now.insert(about.into(), backoff);
    }

    fn pools(&self) -> Api<MachineConfigPool> {
        Api::all(self.context.client.clone())
    }
}

fn note_unassigned(status: &mut PoolStatus, nodes: &[String]) {
    if nodes.is_empty() {
        status.conditions.remove(UNASSIGNED);
    } else {
        let message = format!("These nodes are in no pool, and get no updates: {}", some_of(nodes.iter()));
        status.conditions.set(UNASSIGNED, true, "TwoCustomPools", &message, now());
    }
}

//! Tells each agent what its node should run, and records what it says. See [`stanchion_machine_config::protocol`].

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use kube::{Api, ResourceExt};
use stanchion_crds::names;
use stanchion_machine_config::protocol::{Report, first_paths};
use stanchion_machine_config::rollout::Drain;
use stanchion_machine_config::{MachineConfig, MachineConfigPool, keys, pool_of};
use stanchion_protocol::POLL;
use stanchion_server::{Incoming, Reply, read_body, reply};
use tokio::time::timeout;

use super::agents::Stake;
use super::{Refusal, TEXT, json, refuse};
use crate::context::Context;
use crate::objects;
use crate::pool::{control_plane, copies, read_node, write_node};

const MAX_REPORT_BYTES: usize = 16 << 10;
const REPORT_WITHIN: Duration = Duration::from_secs(20);

async fn caller(context: &Context, headers: &HeaderMap, stake: Stake) -> Result<String, Refusal> {
    if context.settings.pools.is_none() {
        return refuse(StatusCode::NOT_FOUND, "the operator runs without --pools");
    }
    context.agents.identify(context, headers, stake).await
}

pub async fn order(context: &Context, headers: &HeaderMap, digest: &str) -> Result<Reply, Refusal> {
    let name = caller(context, headers, Stake::Waiting).await?;
    let Some(mut node) = context.machines.subscribe(&name) else {
        return refuse(StatusCode::CONFLICT, format!("the operator does not know node {name} yet"));
    };
    let _ = timeout(POLL, node.wait_for(|node| node.order().digest() != digest)).await;
    let node = node.borrow().clone();
    let mut order = node.order();
    if order.state.is_in_progress() && order.drain == Drain::Done {
        let pods = control_plane::pods(&context.client, &node).await?;
        order.health_problem = control_plane::trouble(&node.control_plane_pods, &pods).unwrap_or_default();
    }
    json(&order)
}

/// A config may hold secrets, so a node gets only its own.
pub async fn config(context: &Context, headers: &HeaderMap, name: &str) -> Result<Reply, Refusal> {
    let node = read_node(&context.client, &caller(context, headers, Stake::Work).await?).await?;
    if node.state.desired != name || !node.state.state.is_in_progress() {
        return refuse(StatusCode::CONFLICT, format!("{} is not updating to {name}", node.state.name));
    }
    let Some(config) = Api::<MachineConfig>::all(context.client.clone()).get_opt(name).await? else {
        return refuse(StatusCode::GONE, format!("there is no MachineConfig {name}"));
    };
    // A kubelet can write its own Node's annotations, but no pool.
    let pools: Vec<MachineConfigPool> =
        objects::list_as(&Api::<MachineConfigPool>::all(context.client.clone()), "").await?;
    let home = pool_of(&node.labels, &pools).ok().flatten();
    let turns = pools.iter().filter(|pool| pool.status.slots.iter().any(|turn| turn.node == node.state.name));
    let is_for = |pool: &MachineConfigPool| {
        config.labels().get(keys::RENDERED_FOR) == Some(&names::fit(pool.name(), names::MAX_LABEL))
    };
    match turns.chain(home).any(is_for) {
        true => json(&config.spec),
        false => refuse(StatusCode::GONE, format!("{name} is not for the pool of {}", node.state.name)),
    }
}

pub async fn report(context: &Context, headers: &HeaderMap, body: Incoming) -> Result<Reply, Refusal> {
    let name = caller(context, headers, Stake::Work).await?;
    let body = read_body(body, MAX_REPORT_BYTES, REPORT_WITHIN).await?;
    let mut report: Report =
        serde_json::from_slice(&body).or_else(|error| refuse(StatusCode::BAD_REQUEST, error.to_string()))?;
    report.kept_copies = first_paths(report.kept_copies);
    let mut attempts = 0..5;
    loop {
        let old = read_node(&context.client, &name).await?;
        let mut new = old.clone();
        new.state.apply_report(&report);
        new.abilities = Some(report.abilities.clone());
        new.kept_copies.clone_from(&report.kept_copies);
        // The events come first: once the node is written, nothing in the report is new any more.
        copies::announce(context, &old, &report).await;
        match write_node(&context.client, &old, &new).await {
            Err(error) if objects::is_conflict(&error) && attempts.next().is_some() => {}
            written => return Ok(written.map(|()| reply(StatusCode::NO_CONTENT, TEXT, ""))?),
        }
    }
}

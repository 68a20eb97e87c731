//! A pool's counts and conditions.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Drain, NodeState, State};
use crate::{MachineConfigPool, PoolStatus, Turn};

/// As long as the Machine Config Operator waits for a drain before it says so. The turn goes on.
const OVERDUE: SignedDuration = SignedDuration::from_hours(1);
/// How many nodes a message names.
const NAMED: usize = 3;

pub fn describe(
    pool: &MachineConfigPool,
    render_fault: Option<&str>,
    nodes: &[NodeState],
    turns: BTreeMap<usize, Turn>,
    now: Timestamp,
) -> PoolStatus {
    let target = &pool.spec.configuration.name;
    let members = || nodes.iter().filter(|node| node.member);
    let count = |test: &dyn Fn(&NodeState) -> bool| members().filter(|node| test(node)).count() as u32;
    let is_overdue = |index| turns.get(&index).is_some_and(|turn| now.duration_since(turn.since) >= OVERDUE);
    let degraded =
        nodes.iter().enumerate().filter(|(at, it)| it.member && (it.state.is_fault() || is_overdue(*at)));
    let degraded: Vec<_> = degraded.map(|(_, node)| node).collect();
    let mut status = PoolStatus {
        observed_generation: pool.metadata.generation.unwrap_or_default(),
        machine_count: count(&|_| true),
        updated_machine_count: count(&|node| node.runs(target)),
        ready_machine_count: count(&|node| node.runs(target) && !node.is_unavailable()),
        unavailable_machine_count: count(&NodeState::is_unavailable),
        degraded_machine_count: degraded.len() as u32,
        configuration: pool.status.configuration.clone(),
        conditions: pool.status.conditions.clone(),
        turns: Vec::new(),
    };

    // A node that fails or is cordoned long after its update does not reopen the rollout.
    let behind = |node: &NodeState| node.current != *target || node.is_updating();
    let arrived = !target.is_empty() && !members().any(behind);
    if arrived && status.configuration != pool.spec.configuration {
        status.configuration = pool.spec.configuration.clone();
    }
    let updated = arrived && status.updated_machine_count == status.machine_count;
    let updating = !arrived && !pool.spec.paused && !target.is_empty();
    let mut set =
        |name, holds, reason, message: &str| status.conditions.set(name, holds, reason, message, now);
    set(
        "Updated",
        updated,
        "",
        &if updated { format!("All nodes are updated with {target}") } else { String::new() },
    );
    let progress = if updating {
        let mut waits: Vec<_> = turns.keys().map(|index| &nodes[*index]).collect();
        if waits.is_empty() {
            waits.extend(members().filter(|node| node.is_unavailable() || !node.managed));
        }
        format!(
            "All nodes are updating to {target}{}{}",
            if waits.is_empty() { "" } else { ". " },
            name(&waits)
        )
    } else if !arrived && pool.spec.paused {
        format!("Pool is paused; will not update to {target}")
    } else {
        String::new()
    };
    set("Updating", updating, "", &progress);

    let node_fault = name(&degraded);
    let node_reason = match degraded.iter().find(|node| node.has_failed()).or(degraded.first()) {
        None => "",
        Some(node) if node.state == State::Unreconcilable => "Unreconcilable",
        Some(node) if node.has_failed() => "UpdateFailed",
        Some(node) if node.state == State::Degraded => "Drift",
        Some(_) => "Overdue",
    };
    let render_reason = if render_fault.is_some() { "RenderFailed" } else { "" };
    set("NodeDegraded", !degraded.is_empty(), node_reason, &node_fault);
    set("RenderDegraded", render_fault.is_some(), render_reason, render_fault.unwrap_or_default());
    let (reason, message) = render_fault.map_or((node_reason, &*node_fault), |why| (render_reason, why));
    set("Degraded", !reason.is_empty(), reason, message);

    status.turns = turns.into_values().collect();
    status.turns.sort_by(|a, b| a.node.cmp(&b.node));
    status
}

/// What the first few nodes by name are doing.
fn name(nodes: &[&NodeState]) -> String {
    let mut nodes = nodes.to_vec();
    nodes.sort_by_key(|node| (!node.has_failed(), &node.name));
    let mut parts: Vec<_> =
        nodes.iter().take(NAMED).map(|it| format!("Node {} {}", it.name, doing(it))).collect();
    if nodes.len() > NAMED {
        parts.push(format!("and {} more", nodes.len() - NAMED));
    }
    parts.join("; ")
}

fn doing(node: &NodeState) -> String {
    let activity = match node.state {
        State::Degraded | State::Unreconcilable => "is reporting",
        _ if !node.managed => "has no agent that may write to it",
        State::Rebooting => "is rebooting",
        _ if !node.ready => "is not Ready",
        State::Working if node.drain == Drain::Wanted => "is draining",
        State::Done if node.cordoned && !node.cordon_is_ours => {
            "is cordoned, which counts against maxUnavailable"
        }
        _ => "is updating",
    };
    if node.reason.is_empty() { activity.into() } else { format!("{activity}: {}", node.reason) }
}

//! Which node goes next.
//!
//! A node updates only in a turn, and the turns are in the pool's status:
//!
//! 1. A pass gives a node the turn numbered one past the node's own count, by writing the status.
//! 2. A later pass, which sees that turn, starts the node. If it no longer should, it has the node pass.
//!    Either write raises the node's count to the turn's number.
//! 3. A pass that sees the count raised and the node at rest ends the turn.
//!
//! An old view of a node has the old count, so it can neither end a turn nor start the node twice.
//!
//! # What an agent does
//!
//! It acts only while the state is Working or Rebooting. If it must reboot, it sets [`Drain::Wanted`] and
//! touches nothing before [`Drain::Done`]. It ends by setting [`Drain::NotWanted`] and either `current` with
//! [`State::Done`], or [`State::Degraded`] or [`State::Unreconcilable`] with a reason.

mod node;
mod status;

use std::collections::BTreeMap;

use jiff::Timestamp;

pub use self::node::{Drain, NodeState, State, Step};
use crate::{Amount, MachineConfigPool, PoolStatus, Turn};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// At most one for each node, by its index in `nodes`.
    pub steps: Vec<(usize, Step)>,
    pub status: PoolStatus,
}

/// How many of `nodes` nodes may be unavailable.
pub fn max_unavailable(pool: &MachineConfigPool, nodes: usize) -> Result<usize, String> {
    let amount = match &pool.spec.max_unavailable {
        None => Some(1),
        Some(Amount::Number(number)) => usize::try_from(*number).ok(),
        Some(Amount::Text(text)) => match text.trim().strip_suffix('%') {
            Some(share) => share.trim().parse::<u16>().ok().map(|share| nodes * usize::from(share) / 100),
            None => text.trim().parse().ok(),
        },
    };
    amount.map(|amount| amount.max(1)).ok_or("maxUnavailable is neither a count nor a percentage".into())
}

/// Plans one pass, in time linear in the nodes. `render_error` is why the pool's configs do not render.
///
/// The pool and each node may be out of date, each by any amount. The writes may be made in any order, and
/// any may be lost. No more than `maxUnavailable` nodes are then ever updating, provided that the executor:
///
/// - writes the status, if it differs, only under the resource version of `pool`;
/// - takes each step ([`NodeState::take`]) only under the resource version that the node was read at;
/// - lists in `nodes` every member, and every node in `pool.status.turns` that still exists.
///
/// For a batch of configs to cause one rollout, it must also read the configs after it has read the pool,
/// and plan only once `pool.spec.configuration` is what they render to.
pub fn plan(
    pool: &MachineConfigPool,
    render_error: Option<&str>,
    nodes: &[NodeState],
    now: Timestamp,
) -> Plan {
    let target = &pool.spec.configuration.name;
    let limit = max_unavailable(pool, nodes.iter().filter(|node| node.member).count());
    let fault = render_error.or(limit.as_ref().err().map(String::as_str));
    let open = !pool.spec.paused && fault.is_none() && !target.is_empty();
    let is_due = |node: &NodeState| {
        node.member
            && node.managed
            && node.ready
            && !node.is_updating()
            && (node.current != *target || node.retry)
    };

    let mut turns = standing_turns(pool, nodes, now);
    let halted = turns.values().any(|turn| turn.failed);
    let limit = if open && !halted { limit.clone().unwrap_or(0) } else { 0 };
    let mut unavailable = nodes.iter().filter(|node| node.member && node.is_unavailable()).count();
    // Updating a node that is cordoned already takes nothing more away.
    let mut admit = |node: &NodeState| {
        let after = unavailable + usize::from(!node.is_unavailable());
        let fits = after <= limit;
        if fits {
            unavailable = after;
        }
        fits
    };

    let mut steps = Vec::new();
    let mut passing = false;
    for (index, node) in nodes.iter().enumerate() {
        let start = |turn| Step::Start { config: target.clone(), turn };
        let step = match turns.get(&index) {
            Some(turn) if node.turn < turn.number && !node.is_updating() => {
                let starts = is_due(node) && admit(node);
                passing |= !starts;
                Some(if starts { start(turn.number) } else { Step::Pass { turn: turn.number } })
            }
            // A node that was deleted and made again from a copy may be behind its turn.
            Some(turn) if node.turn < turn.number => Some(Step::Pass { turn: turn.number }),
            Some(_) if open && can_change_course(node) && (node.desired != *target || node.retry) => {
                Some(start(node.turn.saturating_add(1)))
            }
            _ => node.upkeep().filter(|_| node.member),
        };
        steps.extend(step.map(|step| (index, step)));
    }

    // A node that is told to pass may have started already, unseen.
    let places = if passing { 0 } else { limit.saturating_sub(turns.len()) };
    if places > 0 {
        let mut due: Vec<_> =
            (0..nodes.len()).filter(|at| is_due(&nodes[*at]) && !turns.contains_key(at)).collect();
        let order = |at: &usize| {
            let node = &nodes[*at];
            (!node.cordoned, node.zone.is_empty(), &node.zone, node.created, &node.name)
        };
        if due.len() > places {
            due.select_nth_unstable_by_key(places, order);
            due.truncate(places);
        }
        due.sort_unstable_by_key(order);
        for index in due.into_iter().filter(|index| admit(&nodes[*index])) {
            let node = &nodes[index];
            let number = node.turn.saturating_add(1);
            turns.insert(index, Turn { node: node.name.clone(), number, since: now, failed: false });
        }
    }
    Plan { steps, status: status::describe(pool, fault, nodes, turns, now) }
}

/// Whether the agent is sure not to be in the middle of writing.
fn can_change_course(node: &NodeState) -> bool {
    node.member && (node.has_failed() || (node.state == State::Working && node.drain == Drain::Wanted))
}

/// The turns that are not over, by the node's index. A node that joins the pool in mid-update gets one.
fn standing_turns(pool: &MachineConfigPool, nodes: &[NodeState], now: Timestamp) -> BTreeMap<usize, Turn> {
    let recorded: BTreeMap<_, _> = pool.status.turns.iter().map(|turn| (&turn.node, turn)).collect();
    let standing = |(index, node): (usize, &NodeState)| {
        let updating = node.member && node.is_updating();
        let mut turn = match recorded.get(&node.name) {
            Some(&turn) if updating || node.turn < turn.number => turn.clone(),
            None if updating => {
                Turn { node: node.name.clone(), number: node.turn, since: now, failed: false }
            }
            _ => return None,
        };
        if node.turn > turn.number {
            (turn.number, turn.since) = (node.turn, now);
        }
        turn.failed |= node.has_failed();
        Some((index, turn))
    };
    nodes.iter().enumerate().filter_map(standing).collect()
}

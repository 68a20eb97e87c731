//! Which nodes a scan covers, and the wait for their reports.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use serde::Deserialize;
use stanchion_crds::names::some_of;
use stanchion_crds::{ComplianceScan, ScanSpec};
use tokio::time::{Instant, sleep_until};

use crate::context::Context;
use crate::fleet::agents::Agents;
use crate::fleet::rounds::Round;
use crate::objects;
use crate::tally::NoReport;

/// When the awaited nodes are first checked. Most scans end sooner.
const FIRST_CHECK: Duration = Duration::from_secs(3);
const CHECK_EVERY: Duration = Duration::from_secs(10);

/// The matching nodes, and whether each is Ready.
pub type Nodes = BTreeMap<String, bool>;

/// Lists the Linux nodes that match the scan's selector.
pub async fn list(context: &Context, spec: &ScanSpec) -> anyhow::Result<Nodes> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        conditions: stanchion_crds::Conditions,
    }
    #[derive(Deserialize)]
    struct Item {
        metadata: objects::Meta,
        #[serde(default)]
        status: Status,
    }
    let is_plain = |text: &&String| text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_./".contains(&b));
    let mut labels = vec!["kubernetes.io/os=linux".to_owned()];
    for (key, value) in &spec.node_selector {
        if ![key, value].iter().all(is_plain) {
            // No node can have such a label, and in a query it would mean something else.
            return Ok(Nodes::new());
        }
        labels.push(format!("{key}={value}"));
    }
    let items: Vec<Item> = objects::list_as(&context.cluster_api::<Node>(), &labels.join(",")).await?;
    Ok(items.into_iter().map(|item| (item.metadata.name, item.status.conditions.holds("Ready"))).collect())
}

/// What to do about a node that has not reported: give up on it, or go on waiting for the reason given.
fn give_up_or_wait(
    ready: Option<bool>,
    has_agent: bool,
    strict: bool,
    late: bool,
) -> ControlFlow<NoReport, &'static str> {
    let absent = |cause: &str| Break(NoReport::Absent(cause.into()));
    let cause = match (ready, has_agent) {
        (None, _) => return absent("it was deleted, or no longer matches the selector"),
        (Some(false), false) if !strict => return absent("it is not Ready"),
        (Some(false), _) => "it is not Ready",
        (Some(true), false) => "its agent is not connected",
        (Some(true), true) => "its agent has not finished",
    };
    if late { Break(NoReport::TimedOut(cause.into())) } else { Continue(cause) }
}

/// Returns once every node has reported or been given up. Meanwhile the status names those awaited.
pub async fn wait(
    context: &Context,
    agents: &Agents,
    scan: &mut ComplianceScan,
    round: &Round,
    mut nodes: Nodes,
    deadline: Option<Instant>,
) -> anyhow::Result<()> {
    let (spec, mut check_at) = (scan.spec.clone(), Instant::now() + FIRST_CHECK);
    while round.tally().waiting().len() > 0 {
        tokio::select! {
            () = round.reported.notified() => continue,
            () = sleep_until(deadline.map_or(check_at, |deadline| deadline.min(check_at))) => {}
        }
        check_at = Instant::now() + CHECK_EVERY;
        match list(context, &spec).await {
            Ok(latest) => nodes = latest,
            Err(error) => tracing::warn!("cannot list nodes: {}", objects::describe(&error)),
        }
        let late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let waiting: Vec<String> = round.tally().waiting().map(str::to_owned).collect();
        let mut awaited = Vec::new();
        for node in waiting {
            let (ready, has_agent) = (nodes.get(&node).copied(), agents.is_connected(&node));
            match give_up_or_wait(ready, has_agent, spec.settings.strict_node_scan, late) {
                Break(reason) => round.tally().give_up(&node, reason),
                Continue(cause) => awaited.push(format!("{node} ({cause})")),
            }
        }
        if !awaited.is_empty() {
            let mut status = scan.status.clone();
            status.warnings = format!("Waiting for {}", some_of(awaited.iter()));
            super::write_status(context, scan, status).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_is_down_is_awaited_only_by_a_strict_scan() {
        assert_eq!(give_up_or_wait(Some(false), false, true, false), Continue("it is not Ready"));
        assert!(matches!(give_up_or_wait(Some(false), false, true, true), Break(NoReport::TimedOut(_))));
        assert!(matches!(give_up_or_wait(Some(false), false, false, false), Break(NoReport::Absent(_))));
        assert_eq!(give_up_or_wait(Some(true), false, false, false), Continue("its agent is not connected"));
        assert!(matches!(give_up_or_wait(None, true, true, false), Break(NoReport::Absent(_))));
    }
}

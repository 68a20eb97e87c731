//! Tells administrators where a node keeps the files that an update replaced.

use k8s_openapi::api::core::v1::Node;
use kube::api::ObjectMeta;
use stanchion_crds::names::some_of;
use stanchion_machine_config::PoolStatus;
use stanchion_machine_config::protocol::{HOME, KEPT_COPIES, Report};
use stanchion_machine_config::rollout::State;

use super::ObservedNode;
use crate::context::{Context, now};
use crate::events::EventRecorder;

const CONDITION: &str = "CopiesKept";

/// Records events for what is new in an agent's report. `node` is as it was before the report.
pub async fn record_events(context: &Context, node: &ObservedNode, report: &Report) {
    let name = &node.state.name;
    // Like the kubelet, give the node's name as its UID, which `kubectl describe` looks for.
    let metadata = ObjectMeta { uid: Some(name.clone()), ..crate::objects::named(name) };
    let events = EventRecorder::new(context, "poolctrl", &Node { metadata, ..Node::default() }, report.slot);
    for copy in report.kept_copies.iter().filter(|copy| !node.kept_copies.contains(copy)) {
        let message =
            format!("An update of {name} replaced a file that Stanchion had not written. Its copy is {copy}");
        events.warning("CopyKept", &message).await;
    }
    let has_just_finished =
        report.finished && report.state == State::Done && node.state.state.is_in_progress();
    if has_just_finished && !report.replaced.is_empty() {
        let message = format!(
            "{name} keeps the originals of the files that its config replaces in {HOME}/blobs, under the names \
             in {HOME}/journal.json. They include {}",
            report.replaced.join(", ")
        );
        events.normal("OriginalsSaved", &message).await;
    }
}

/// Lists the nodes' kept copies in a condition, which unlike an event lasts as long as they do.
pub fn set_condition<'a>(status: &mut PoolStatus, members: impl Iterator<Item = &'a ObservedNode>) {
    let mut copies = Vec::new();
    for node in members {
        copies.extend(node.kept_copies.iter().enumerate().map(|(age, copy)| (age, &node.state.name, copy)));
    }
    if copies.is_empty() {
        return status.conditions.remove(CONDITION);
    }
    // Each node's newest copy comes before any node's older ones.
    copies.sort();
    let message = format!(
        "Updates replaced files that Stanchion had not written. Look at the copies in {KEPT_COPIES}, and then \
         delete them: {}",
        some_of(copies.iter().map(|(_, node, copy)| format!("{node}:{copy}")))
    );
    status.conditions.set(CONDITION, true, "FilesReplaced", &message, now());
}

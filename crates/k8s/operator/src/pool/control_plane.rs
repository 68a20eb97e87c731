//! Checks a node's control-plane pods. A node is Ready even without its etcd member, and rebooting the next
//! one would then lose the quorum.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use stanchion_machine_config::is_control_plane;

use super::ObservedNode;

/// The node's static control-plane pods, and whether each is Ready.
pub async fn pods(client: &Client, node: &ObservedNode) -> anyhow::Result<BTreeMap<String, bool>> {
    if !is_control_plane(&node.labels) {
        return Ok(BTreeMap::new());
    }
    let on_node = format!("spec.nodeName={}", node.state.name);
    let its_own = ListParams::default().fields(&on_node).labels("tier=control-plane");
    let pods = Api::<Pod>::namespaced(client.clone(), "kube-system").list(&its_own).await?;
    let is_ready = |pod: &Pod| {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    };
    let is_static = |pod: &&Pod| pod.annotations().contains_key("kubernetes.io/config.mirror");
    Ok(pods.iter().filter(is_static).map(|pod| (pod.name_any(), is_ready(pod))).collect())
}

/// Names a pod that is not Ready, or that ran before the update and is now missing.
pub fn health_problem(before: &BTreeSet<String>, now: &BTreeMap<String, bool>) -> Option<String> {
    before.iter().chain(now.keys()).find_map(|name| match now.get(name) {
        Some(true) => None,
        Some(false) => Some(format!("the pod kube-system/{name} is not Ready")),
        None => Some(format!("the pod kube-system/{name} has not come back")),
    })
}

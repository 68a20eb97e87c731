//! Ways into a cluster of real kubelets.

use std::process::Command;

use serde_json::Value;
use stanchion_testkit::{Ran, repository, run, wait_until};

use crate::support::*;

/// Has the volume for raw results, and so the operator.
pub const HOME: &str = "node-1";
/// Is drained and rebooted in each round.
pub const WORKER: &str = "node-2";

impl World {
    fn local_cluster(&self, verb: &str) -> Command {
        let mut command = Command::new(repository("tools/cluster/local-cluster"));
        command.arg(verb).arg(self.path(""));
        command
    }

    /// Stops, starts, cuts, joins or resets a daemon or a node.
    #[track_caller]
    pub(super) fn control(&self, verb: &str, part: &str) {
        run(self.local_cluster(verb).arg(part)).ok();
    }

    pub(super) fn try_shell(&self, node: &str, script: &str) -> Ran {
        run(self.local_cluster("node").args([node, "--", "sh", "-ec", script]))
    }

    #[track_caller]
    pub(super) fn shell(&self, node: &str, script: &str) -> String {
        self.try_shell(node, script).ok()
    }

    #[track_caller]
    pub(super) fn until_on(&self, node: &str, script: &str) {
        wait_until(&format!("this holds on {node}: {script}"), || {
            self.try_shell(node, script).code == Some(0) || pause()
        });
    }

    pub(super) fn pods(&self, component: &str) -> Vec<Pod> {
        let mut pods = self.list("pods", &format!("app.kubernetes.io/component={component}"));
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods.into_iter().map(Pod).collect()
    }

    #[track_caller]
    pub(super) fn pod(&self, component: &str, node: &str) -> Pod {
        self.pods(component).into_iter().find(|pod| pod.node() == node).expect("such a pod")
    }

    /// Signals the process of a pod's container.
    #[track_caller]
    pub(super) fn signal_pod(&self, pod: &Pod, signal: &str) {
        let id = text(&pod.container()["containerID"]).trim_start_matches("containerd://");
        self.shell(pod.node(), &format!("ctr --namespace k8s.io tasks kill --signal {signal} {id}"));
    }

    /// Waits until a container of the pod has logged this. It asks the node, so it needs no API server.
    #[track_caller]
    pub(super) fn until_logged(&self, pod: &Pod, words: &str) {
        self.until_on(pod.node(), &format!("grep -qF '{words}' /var/log/pods/*_{}/*/*.log", pod.uid()));
    }

    pub(super) fn scale_operator(&self, replicas: u8) {
        self.kubectl(&["scale", "deployment/stanchion-operator", &format!("--replicas={replicas}")]);
    }

    #[track_caller]
    pub(super) fn until_all_pods_are_ready(&self) {
        wait_until("an operator, two agents and two guards are ready", || {
            let pods = self.list("pods", "");
            let is_ready = |pod: &Value| {
                condition(pod, "Ready")["status"] == "True" && pod["metadata"]["deletionTimestamp"].is_null()
            };
            (pods.len() == 5 && pods.iter().all(is_ready)) || pause()
        });
    }
}

pub struct Pod(Value);

impl Pod {
    pub fn name(&self) -> String {
        format!("pod/{}", text(&self.0["metadata"]["name"]))
    }

    pub fn uid(&self) -> &str {
        text(&self.0["metadata"]["uid"])
    }

    pub fn node(&self) -> &str {
        text(&self.0["spec"]["nodeName"])
    }

    pub fn container(&self) -> &Value {
        &self.0["status"]["containerStatuses"][0]
    }
}

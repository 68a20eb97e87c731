//! Stanchion's own processes die or hang.

use serde_json::Value;
use stanchion_testkit::wait_until;

use super::cluster::{HOME, Pod, WORKER};
use super::round::{Recovery, Round, Stage};
use super::trial::Trial;
use crate::support::*;

fn until_restarted(world: &World, pod: &Pod) {
    let before = pod.container()["restartCount"].as_u64();
    world.until(&pod.name(), |now| now["status"]["containerStatuses"][0]["restartCount"].as_u64() > before);
}

/// The kubelet starts it again.
fn kill(round: Round, component: &str, node: &str) -> Recovery {
    let (world, pod) = (round.world, round.world.pod(component, node));
    world.signal_pod(&pod, "SIGKILL");
    let recovery = round.end(|| {});
    until_restarted(world, &pod);
    recovery
}

pub fn kill_the_operator(trial: &mut Trial) -> Recovery {
    kill(trial.begin(Stage::Checking), "operator", HOME)
}

pub fn kill_an_agent(trial: &mut Trial) -> Recovery {
    kill(trial.begin(Stage::Writing), "agent", WORKER)
}

pub fn kill_a_guard(trial: &mut Trial) -> Recovery {
    kill(trial.begin(Stage::Checking), "guard", HOME)
}

/// The leader is frozen until a second one has taken over, and then wakes in the belief that it still leads.
pub fn let_two_operators_contend(trial: &mut Trial) -> Recovery {
    let round = trial.begin(Stage::Checking);
    let (world, first) = (round.world, round.world.pod("operator", HOME));
    let holder = |lease: &Value| lease["spec"]["holderIdentity"].clone();
    let before = holder(&world.get("lease/stanchion-operator"));
    world.scale_operator(2);
    wait_until("both run", || {
        world.pods("operator").iter().filter(|pod| pod.container()["ready"] == true).count() == 2 || pause()
    });
    assert_eq!(holder(&world.get("lease/stanchion-operator")), before);

    world.signal_pod(&first, "SIGSTOP");
    world.until("lease/stanchion-operator", |lease| holder(lease) != before);
    round.end(|| {
        world.signal_pod(&first, "SIGCONT");
        until_restarted(world, &first);
        world.kubectl(&["annotate", &first.name(), "controller.kubernetes.io/pod-deletion-cost=-1"]);
        world.scale_operator(1);
    })
}

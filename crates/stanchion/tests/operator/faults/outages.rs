//! What Stanchion depends on goes away.

use serde_json::json;

use super::cluster::{HOME, WORKER};
use super::round::{Recovery, Stage};
use super::trial::{SCAN, Trial};
use crate::support::*;

const API_SERVER: &str = "kube-apiserver";

pub fn restart_the_api_server(trial: &mut Trial) -> Recovery {
    let round = trial.begin(Stage::Checking);
    let world = round.world;
    world.control("stop", API_SERVER);
    // The scan ends while its results cannot be written.
    round.release_the_scan();
    round.end(|| world.control("start", API_SERVER))
}

/// For so long that the operator gives up the lead, and starts again without it.
pub fn keep_the_api_server_down(trial: &mut Trial) -> Recovery {
    let round = trial.begin(Stage::Checking);
    let (world, operator) = (round.world, round.world.pod("operator", HOME));
    world.control("stop", API_SERVER);
    let next = operator.container()["restartCount"].as_u64().unwrap() + 1;
    let log = format!("/var/log/pods/*_{}/operator/{next}.log", operator.uid());
    world.until_on(HOME, &format!("grep -q 'waiting for the API server' {log}"));
    round.end(|| world.control("start", API_SERVER))
}

pub fn cut_a_node_off(trial: &mut Trial) -> Recovery {
    let round = trial.begin(Stage::Checking);
    let world = round.world;
    world.control("cut", WORKER);
    round.release_the_scan();
    let awaited = format!("Waiting for {WORKER} (it is not Ready)");
    world.until(&format!("scan/{SCAN}"), |scan| scan["status"]["warnings"] == awaited);
    round.end(|| world.control("join", WORKER))
}

pub fn reboot_in_mid_write(trial: &mut Trial) -> Recovery {
    let mut round = trial.begin(Stage::Writing);
    round.world.control("reset", WORKER);
    // The node has booted on files that are then undone, so it reboots once more before it begins again.
    round.reboots += 1;
    round.end(|| {})
}

/// The drain has moved both guards there too.
pub fn reboot_the_operators_node(trial: &mut Trial) -> Recovery {
    let round = trial.begin(Stage::Checking);
    round.world.control("reset", HOME);
    round.end(|| {})
}

pub fn stop_the_registry(trial: &mut Trial) -> Recovery {
    let mut round = trial.begin(Stage::Checking);
    let world = round.world;
    world.control("stop", "registry");
    round.release_the_scan();
    world.done(SCAN, round.index);
    round.check_the_verdicts();
    round.index = world.ask_rescan(SCAN);
    world.until(&format!("scan/{SCAN}"), |scan| {
        text(&scan["status"]["warnings"]).starts_with("Waiting for the registry")
    });
    round.end(|| world.control("start", "registry"))
}

/// No operator runs until the node has rolled back, and has found itself alone on the old config too.
pub fn outlast_the_health_time_out(trial: &mut Trial) -> Recovery {
    let usual = trial.world.get("daemonset/stanchion-agent")["spec"]["template"]["spec"]["containers"].take();
    let mut hasty = usual.clone();
    let mut arguments = hasty[0]["args"].as_array_mut().unwrap().iter_mut();
    *arguments.find(|argument| text(argument).starts_with("--health-timeout")).unwrap() =
        "--health-timeout=75s".into();
    let run_agents = |world: &World, containers| {
        world.patch(
            "daemonset/stanchion-agent",
            json!({"spec": {"template": {"spec": {"containers": containers}}}}),
        );
        world.kubectl(&["rollout", "status", "daemonset/stanchion-agent", "--timeout=3m"]);
    };
    run_agents(&trial.world, hasty);

    let mut round = trial.begin(Stage::Checking);
    let world = round.world;
    world.scale_operator(0);
    let journal = "/var/lib/stanchion/pools/journal.json";
    world.until_on(WORKER, &format!("grep -q 'cannot reach the operator' {journal}"));
    world.until_on(WORKER, &format!(r#"grep -q '"reason": null' {journal}"#));
    round.reboots += 2;
    let recovery = round.end(|| world.scale_operator(1));
    run_agents(world, usual);
    recovery
}

//! Operators that are killed, frozen and replaced.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use stanchion_testkit::wait_until;

use crate::support::*;

#[test]
#[ignore = "needs a control plane, a registry and content"]
fn results_survive_the_operator() {
    let world = World::start();
    let image = world.push("rhcos4:1", &[stream(RHCOS4)]);
    let scan = world.one_rule(&image, json!({"name": "scan", "rule": ""}));
    world.apply(&object("ComplianceSuite", "suite", json!({"spec": {"scans": [scan]}})));
    world.done("scan", 0);
    let expected = outcome(&world);
    assert!(expected.len() > 200, "only {} objects", expected.len());

    world.signal("operator", "TERM");
    world.until("lease/stanchion-operator", |lease| lease["spec"]["holderIdentity"].is_null());
    let operator = killed_in_each_phase(&world, &expected);
    a_standby_replaces_a_frozen_leader(&world, operator);
}

/// What the results and remediations say.
fn outcome(world: &World) -> Vec<Value> {
    let essence = |object: &Value| {
        json!([
            object["kind"],
            object["metadata"]["name"],
            object["status"],
            object["evidence"],
            object["spec"]
        ])
    };
    world.list("ccr,cr", "").iter().map(essence).collect()
}

/// Kills `operator` as soon as a watch prints `awaited`, for the next change that `trigger` causes.
fn kill_at(world: &World, operator: Process, watched: [&str; 2], awaited: &str, trigger: impl FnOnce()) {
    let mut kubectl = std::process::Command::new("kubectl");
    kubectl.arg("--kubeconfig").arg(world.path("kubeconfig")).arg("--cache-dir").arg(world.path("cache"));
    kubectl.args(["get", "-n", NAMESPACE, "--watch", "--request-timeout=180s", watched[0]]);
    kubectl.arg(format!("-ojsonpath={{{}}}{{\"\\n\"}}", watched[1]));
    let mut watch = Process(kubectl.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines().map_while(Result::ok);
    lines.next();
    trigger();
    assert!(lines.any(|line| line.contains(awaited)), "never saw {awaited}");
    drop(operator);
}

fn killed_in_each_phase(world: &World, expected: &[Value]) -> Process {
    let (address, raw) = (free_address(), format!("--raw-results={}", world.path("raw").display()));
    let start = || world.operator(&address, &["--lease-duration=30s", &raw], &[]);
    let mut operator = start();
    let phase = ["scan/scan", ".status.phase"];
    let midway = ["ccr/scan-audit-rules-dac-modification-chmod", ".metadata.resourceVersion"];
    for (watched, awaited) in [(phase, "PENDING"), (phase, "RUNNING"), (midway, "")] {
        // A result that the interrupted run has to create, and not only update.
        world.kubectl(&["delete", "ccr/scan-wireless-disable-in-bios"]);
        let mut index = 0;
        kill_at(world, operator, watched, awaited, || index = world.ask_rescan("scan"));
        operator = start();

        let scan = world.done("scan", index);
        assert!(scan["metadata"]["annotations"][key("rescan")].is_null());
        assert!(outcome(world) == expected, "the results differ after a kill at {watched:?} {awaited}");
        let started = &scan["status"]["startTimestamp"];
        assert!(
            world
                .list("ccr", "")
                .iter()
                .all(|result| result["metadata"]["annotations"][key("last-scanned-timestamp")] == *started)
        );
        let announced = "--field-selector=involvedObject.name=scan,reason=ResultAvailable";
        let counts = world.kubectl(&["get", "events", announced, "-ojsonpath={.items[*].count}"]);
        assert_eq!(counts, (index + 1).to_string());
        assert_eq!(condition(&scan, "RawResultsKept")["status"], "True");
    }
    operator
}

fn without_renewal(mut lease: Value) -> Value {
    lease["spec"]["renewTime"].take();
    lease["metadata"]["resourceVersion"].take();
    lease["metadata"]["managedFields"].take();
    lease
}

fn a_standby_replaces_a_frozen_leader(world: &World, mut leader: Process) {
    let address = free_address();
    let _standby = world.operator(&address, &["--lease-duration=30s"], &[]);
    let (lease, log) = (world.get("lease/stanchion-operator"), world.path("logs/operator.log"));
    wait_until("the standby is up", || std::fs::read_to_string(&log).unwrap().contains(&address));
    world.rescan("scan");
    world.until("lease/stanchion-operator", |now| now["spec"]["renewTime"] != lease["spec"]["renewTime"]);
    let renewed = world.get("lease/stanchion-operator");
    assert_eq!(without_renewal(renewed), without_renewal(lease), "a healthy pair only renews the Lease");

    leader.signal("STOP");
    world.until("configmap/stanchion-operator", |endpoint| endpoint["data"]["address"] == address);
    leader.signal("CONT");
    assert_eq!(leader.0.wait().unwrap().code(), Some(1), "the old leader stops itself");

    wait_until("the metrics are back", || world.metrics().contains(r#"stanchion_checks{suite="suite""#));
    let scan = world.rescan("scan");
    assert_eq!(scan["status"]["result"], "NON-COMPLIANT");
    assert_eq!(condition(&scan, "RawResultsKept")["reason"], "NoStore");
    assert_contains(&world.fetch_raw(&["scan/scan"]).exits(1).stderr, "raw results are not kept");
}

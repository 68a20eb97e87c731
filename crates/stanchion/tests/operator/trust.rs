//! The claims of docs/reference/threat-model.md that no other story shows.

use serde_json::{Value, json};
use stanchion_machine_config::keys;
use stanchion_testkit::{run, run_with_input};

use crate::support::*;

const CHECK: &str = "ccr/scan-no-empty-passwords";

#[test]
#[ignore = "needs a control plane, a registry and content"]
fn nobody_reaches_past_their_own() {
    let world = World::start();
    let image = world.push("rhcos4:1", &[stream(RHCOS4)]);
    world.set_rule("node-1", false);
    world.set_rule("node-2", false);
    world.apply(&object("ComplianceScan", "scan", json!({"spec": world.one_rule(&image, json!({}))})));
    world.done("scan", 0);

    a_pod_gets_nothing_from_the_operator(&world);
    another_namespaces_objects_do_nothing(&world, &image);
    content_cannot_read_secrets(&world);
    world.signal("node-2", "KILL");
    a_node_cannot_start_an_update_or_read_results(&world);
    a_node_cannot_read_another_pools_config(&world);
    a_nodes_nonsense_costs_only_its_own_result(&world);
}

fn as_node_two(world: &World, path: &str, options: &[&str]) -> (u16, String) {
    let token = std::fs::read_to_string(world.path("node-2.token")).unwrap();
    world.ask_operator(path, &[&["-H", &format!("Authorization: Bearer {}", token.trim())], options].concat())
}

fn a_pod_gets_nothing_from_the_operator(world: &World) {
    assert_contains(&world.metrics(), "stanchion_operator_leader 1");
    let without_rights =
        format!("Authorization: Bearer {}", world.kubectl(&["create", "token", "default"]).trim());
    for path in ["/metrics", "/metrics-co"] {
        assert_eq!(world.ask_operator(path, &[]).0, 401);
        assert_eq!(world.ask_operator(path, &["--header", &without_rights]).0, 403);
    }
    for (method, path, refusal) in [
        ("GET", "node", 401),
        ("GET", "tasks/next", 401),
        ("GET", "tasks/0/content", 401),
        ("PUT", "tasks/0/raw", 401),
        ("PUT", "tasks/0/report", 401),
        ("GET", "machine/order/none", 401),
        ("GET", "machine/config/00-worker", 401),
        ("PUT", "machine/report", 401),
        ("GET", "raw/scan", 403),
    ] {
        assert_eq!(world.ask_operator(&format!("/v1/{path}"), &["-X", method]).0, refusal, "{path}");
    }
}

fn another_namespaces_objects_do_nothing(world: &World, image: &str) {
    let kubectl = |words: &str| run(world.command("kubectl").args(["-n", "tenant"]).args(words.split(' ')));
    kubectl("create namespace tenant").ok();
    kubectl("create serviceaccount stanchion-agent").ok();
    let ours = |kind, spec| json!({"apiVersion": "stanchion.dev/v1alpha1", "kind": kind, "metadata": {"name": "theirs"}, "spec": spec});
    let fix = json!({"apply": true, "current": {"object": file_fix("/etc/theirs", "")}});
    let all = json!({"apiVersion": "v1", "kind": "List", "items": [
        object("ComplianceScan", "scan", json!({"spec": world.one_rule(image, json!({}))})),
        object("ComplianceRemediation", "theirs", json!({"spec": fix})),
        ours("RuleException", json!({"rule": "*", "nodes": ["*"], "reason": "Theirs", "expires": "2999-01-01"})),
        ours("RawResultRequest", json!({"scan": "scan", "secretDigest": stanchion_model::sha256(b"theirs")})),
    ]});
    run_with_input(world.command("kubectl").args(["-n", "tenant", "create", "-f", "-"]), &all.to_string())
        .ok();

    // The same in the operator's namespace marks the moment by which theirs would have been seen.
    world.remediation("ours", file_fix("/etc/issue", ""), json!({}));
    world.until_reason("ours", "RolledOut", "RolledOut");
    world.rescan("scan");
    assert_eq!(world.get(CHECK)["status"], "FAIL");
    assert!(world.get("mc/75-theirs").is_null() && !world.get("mc/75-ours").is_null());
    assert_eq!(kubectl("get ccr -oname").ok(), "");
    assert_eq!(world.ask_operator("/v1/raw/theirs", &["-H", "stanchion-secret: theirs"]).0, 403);
    let bound = "--audience=stanchion-operator --bound-object-kind=Node --bound-object-name=node-2";
    let token = kubectl(&format!("create token stanchion-agent {bound}")).ok();
    assert_eq!(
        world.ask_operator("/v1/node", &["-H", &format!("Authorization: Bearer {}", token.trim())]).0,
        401
    );
}

/// The operator may read these for itself, and runs rules with its own rights.
fn content_cannot_read_secrets(world: &World) {
    let input = json!({"apiVersion": "v1", "resource": "secrets", "resourceNamespace": NAMESPACE,
        "resourceName": "stanchion-operator-tls"});
    let spec = json!({"id": "peek", "title": "Peek", "severity": "low", "checkType": "Platform", "scannerType": "CEL",
        "inputs": [{"name": "it", "kubernetesInputSpec": input}], "expression": "has(it.data)", "failureReason": "No"});
    world.apply(&object("CustomRule", "peek", json!({"spec": spec})));
    let choice = json!({"kind": "CustomRule", "name": "peek", "rationale": "ours"});
    let spec = json!({"title": "Peek", "description": "Peek", "enableRules": [choice]});
    world.apply(&object("TailoredProfile", "peek", json!({"spec": spec})));
    world.apply(&crate::cel::binding("peek", "TailoredProfile", "peek"));
    world.done("peek", 0);
    let result = world.get("ccr/peek-peek");
    assert_eq!(result["status"], "ERROR");
    assert_contains(&result.to_string(), "own namespace");
}

fn a_node_cannot_start_an_update_or_read_results(world: &World) {
    let before = world.get("node/node-2");
    let turn: u32 = text(&before["metadata"]["annotations"][keys::TURN]).parse().unwrap();
    let report = json!({"turn": turn, "state": "Working", "wantsDrain": true, "abilities": {"reboot": true, "units": true}});
    assert_eq!(as_node_two(world, "/v1/machine/report", &["-XPUT", "-d", &report.to_string()]).0, 204);
    for key in [keys::STATE, keys::DESIRED_DRAIN] {
        assert_eq!(
            world.get("node/node-2")["metadata"]["annotations"][key],
            before["metadata"]["annotations"][key]
        );
    }
    assert_eq!(as_node_two(world, "/v1/raw/scan", &[]).0, 403);
}

fn a_node_cannot_read_another_pools_config(world: &World) {
    world.patch("mcp/worker", json!({"spec": {"paused": true}}));
    for (pool, answer) in [("master", 410), ("worker", 200)] {
        let pool =
            world.until(&format!("mcp/{pool}"), |pool| pool["spec"]["configuration"]["name"].is_string());
        let config = text(&pool["spec"]["configuration"]["name"]);
        // As its kubelet may.
        let claim = json!({keys::DESIRED_CONFIG: config, keys::STATE: "Working"});
        world.patch("node/node-2", json!({"metadata": {"annotations": claim}}));
        assert_eq!(as_node_two(world, &format!("/v1/machine/config/{config}"), &[]).0, answer, "{config}");
    }
}

fn a_nodes_nonsense_costs_only_its_own_result(world: &World) {
    let other_rule = report_of("another", "PASS");
    for nonsense in [other_rule, "[".repeat(100_000), " ".repeat(17 << 20)] {
        let index = world.ask_rescan("scan");
        let task: Value = serde_json::from_str(&as_node_two(world, "/v1/tasks/next", &[]).1).unwrap();
        std::fs::write(world.path("report"), nonsense).unwrap();
        let path = format!("/v1/tasks/{}/report", text(&task["id"]));
        as_node_two(world, &path, &["--upload-file", world.path("report").to_str().unwrap()]);
        assert_contains(text(&world.done("scan", index)["status"]["errormsg"]), "No result from node-2 (");
        let sources = &world.get(CHECK)["metadata"]["annotations"][key("inconsistent-source")];
        assert_eq!(sources, "node-1:FAIL,node-2:ERROR");
    }
}

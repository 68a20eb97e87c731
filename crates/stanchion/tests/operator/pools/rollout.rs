//! A real API server, and two nodes that are directories.

use std::collections::BTreeMap;

use stanchion_testkit::{differences, run, run_with_input, tree, wait_until};

use super::*;

const SETTLED: &str = "True False False 2 2 2 0";
const NODES: [&str; 2] = ["node-1", "node-2"];

#[test]
#[ignore = "needs a control plane"]
fn a_pool_rolls_configs_out_and_back() {
    let world = World::start();
    let (original, first) = (trees(&world), world.get("mcp/worker")["status"]["configuration"].take());
    let header = world.kubectl(&["get", "mcp"]).split_whitespace().take(10).collect::<Vec<_>>().join(" ");
    let counts = "MACHINECOUNT READYMACHINECOUNT UPDATEDMACHINECOUNT DEGRADEDMACHINECOUNT";
    assert_eq!(header, format!("NAME CONFIG UPDATED UPDATING DEGRADED {counts} AGE"));
    // A node with no role is a worker too.
    world.kubectl(&["label", "node/node-2", "node-role.kubernetes.io/worker-"]);

    a_paused_batch_is_one_rollout(&world);
    drift_is_reported_and_mended_on_request(&world);
    a_drain_waits_for_what_it_would_destroy(&world);
    what_nodes_cannot_do_stops_at_the_first(&world);
    an_invalid_config_changes_nothing(&world);
    an_agent_speaks_only_for_its_node_and_in_its_turn(&world);

    world.kubectl(&["delete", "mc", "50-files", "60-rest"]);
    world.until("mcp/worker", |pool| pool["status"]["configuration"] == first);
    world.pool_shows(SETTLED);
    for (now, original) in trees(&world).iter().zip(&original) {
        assert_eq!(differences(now, original), [""; 0]);
    }
    rendered_configs_do_not_pile_up(&world);
    a_control_plane_node_waits_for_its_etcd(&world);
    two_custom_pools_cannot_share_a_node(&world);
    pools_refuse_another_controllers_crds(&world);
}

fn trees(world: &World) -> [BTreeMap<String, String>; 2] {
    NODES.map(|node| tree(&world.path(&format!("roots/{node}"))))
}

fn read(world: &World, node: &str, path: &str) -> String {
    std::fs::read_to_string(world.path(&format!("roots/{node}{path}"))).unwrap_or_default()
}

fn a_paused_batch_is_one_rollout(world: &World) {
    world.patch("mcp/worker", json!({"spec": {"paused": true}}));
    world.configure("50-files", files(&[("/etc/login.defs", "ours"), ("/etc/made/a.conf", "a")]));
    let units = json!([{"name": "autofs.service", "enabled": false, "mask": true}]);
    let config = json!({"ignition": {"version": "2.2.0"}, "systemd": {"units": units}});
    let target = world.configure("60-rest", json!({"config": config, "kernelArguments": ["mds=full"]}));
    world.pool_shows("False False False 2 0 0 0");
    assert_eq!(read(world, "node-1", "/etc/made/a.conf"), "");

    world.patch("mcp/worker", json!({"spec": {"paused": false}}));
    let pool = world.pool_shows(SETTLED);
    assert_eq!(pool["status"]["configuration"]["name"], target);
    assert_eq!(pool["status"]["configuration"]["source"].as_array().unwrap().len(), 3);
    for (name, tree) in NODES.into_iter().zip(trees(world)) {
        assert_eq!(read(world, name, "/run/test-node.log"), "reboot\n");
        assert_eq!(read(world, name, "/etc/login.defs"), "ours");
        assert_contains(&read(world, name, "/boot/loader/entries/ostree-1-rhcos.conf"), " mds=full\n");
        assert_contains(&tree["/etc/systemd/system/autofs.service"], "/dev/null");
        let node = world.get(&format!("node/{name}"));
        assert_eq!(["currentConfig", "state"].map(|name| annotation(&node, name)), [target.as_str(), "Done"]);
        assert_eq!(annotation(&node, "lastAppliedDrain"), format!("uncordon-{target}"));
        assert!(node["spec"]["unschedulable"].is_null());
    }
}

fn drift_is_reported_and_mended_on_request(world: &World) {
    world.write("node-2", "etc/login.defs", "edited");
    // The agent looks whenever it hears news of its node, and otherwise once a minute.
    let boot = read(world, "node-2", "/proc/sys/kernel/random/boot_id");
    let news = json!({"status": {"nodeInfo": {"bootID": boot.trim()}}}).to_string();
    world.kubectl(&["patch", "node/node-2", "--subresource=status", "--patch", &news]);
    let pool = world.pool_shows("False False True 2 1 1 1");
    assert_eq!(condition(&pool, "Degraded")["reason"], "Drift");
    assert_contains(text(&condition(&pool, "Degraded")["message"]), "/etc/login.defs has other contents");
    let degraded = r#"stanchion_pool_degraded{pool="worker",reason="Drift"} 1"#;
    wait_until("the metrics show it", || world.metrics().contains(degraded) || pause());
    assert_contains(&world.metrics(), r#"stanchion_pool_nodes{pool="worker",state="degraded"} 1"#);

    world.kubectl(&["annotate", "node/node-2", "stanchion.dev/retry="]);
    world.pool_shows(SETTLED);
    assert_eq!(read(world, "node-2", "/etc/login.defs"), "ours");
    let copy = "/var/lib/stanchion/pools/kept/1/etc/login.defs";
    assert_eq!(read(world, "node-2", copy), "edited");
    assert_contains(
        text(&condition(&world.get("mcp/worker"), "CopiesKept")["message"]),
        &format!("node-2:{copy}"),
    );
    let events = world.kubectl(&["get", "events", "--namespace=default", "-ojsonpath={.items[*].message}"]);
    assert_contains(&events, copy);
    assert_contains(&events, "node-1 keeps the originals");
    assert_eq!(read(world, "node-2", "/run/test-node.log"), "reboot\n");
    world.kubectl(&[
        "patch",
        "node/node-2",
        "--subresource=status",
        "--patch",
        &news.replace(boot.trim(), ""),
    ]);
}

fn a_drain_waits_for_what_it_would_destroy(world: &World) {
    world.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "by-hand"},
        "spec": {"nodeName": "node-1", "terminationGracePeriodSeconds": 0, "volumes": [{"name": "data", "emptyDir": {}}],
            "containers": [{"name": "a", "image": "none"}]}}));
    let waits_for = |kind: &str| {
        let expected = format!("Node node-1 is draining: waiting for pods {kind} ({NAMESPACE}/by-hand)");
        world.until("mcp/worker", |pool| text(&condition(pool, "Updating")["message"]).contains(&expected));
        assert!(world.get("pod/by-hand").is_object());
    };
    world.configure("70-reboot", files(&[("/etc/needs-a-reboot", "")]));
    waits_for("that have no controller");
    world.patch("mcp/worker", json!({"spec": {"drain": {"deletePodsWithoutController": true}}}));
    waits_for("with emptyDir data");
    world.kubectl(&["annotate", "pod/by-hand", "cluster-autoscaler.kubernetes.io/safe-to-evict=true"]);
    world.until("pod/by-hand", Value::is_null);
    world.pool_shows(SETTLED);
    world.unconfigure("70-reboot");
    world.pool_shows(SETTLED);
}

fn what_nodes_cannot_do_stops_at_the_first(world: &World) {
    let before = trees(world);
    world.configure("70-extension", with(files(&[("/etc/never", "")]), json!({"extensions": ["usbguard"]})));
    let pool = world.pool_shows("False True True 2 0 0 1");
    assert_contains(text(&condition(&pool, "NodeDegraded")["message"]), "install the extension usbguard");
    let node = world.get("node/node-1");
    assert_eq!(
        (annotation(&node, "state"), &node["spec"]["unschedulable"]),
        ("Unreconcilable", &Value::Null)
    );
    assert!(trees(world) == before);
    world.unconfigure("70-extension");
    world.pool_shows(SETTLED);
}

fn an_invalid_config_changes_nothing(world: &World) {
    world.apply(&machine_config("70-invalid", files(&[("etc/relative", "")])));
    let pool = world.pool_shows("True False True 2 2 2 0");
    assert_contains(
        text(&condition(&pool, "RenderDegraded")["message"]),
        "MachineConfig 70-invalid is invalid",
    );
    world.kubectl(&["delete", "mc/70-invalid"]);
    world.pool_shows(SETTLED);
}

fn an_agent_speaks_only_for_its_node_and_in_its_turn(world: &World) {
    let versions =
        || ["mcp/worker", "node/node-1", "node/node-2"].map(|object| world.get(object)["metadata"].take());
    let (before, node) = (versions(), world.get("node/node-1"));
    let token = format!(
        "Authorization: Bearer {}",
        std::fs::read_to_string(world.path("node-1.token")).unwrap().trim()
    );
    let own =
        |name: &str| serde_json::from_str::<Value>(text(&node["metadata"]["annotations"][name])).unwrap();
    let report =
        json!({"node": "node-2", "turn": own("stanchion.dev/turn"), "state": "Working", "wantsDrain": true,
        "abilities": own("stanchion.dev/abilities")})
        .to_string();
    assert_eq!(world.ask_operator("/v1/machine/report", &["-XPUT", "-d", &report]).0, 401);
    assert_eq!(world.ask_operator("/v1/machine/report", &["-XPUT", "-H", &token, "-d", &report]).0, 204);
    assert_eq!(world.ask_operator("/v1/machine/config/00-master", &["-H", &token]).0, 409);
    assert_eq!(versions(), before);
}

fn rendered_configs_do_not_pile_up(world: &World) {
    world.patch("mcp/worker", json!({"spec": {"paused": true}}));
    let running = text(&world.get("mcp/worker")["status"]["configuration"]["name"]).to_owned();
    let target = ["a", "b"].map(|word| world.configure("50-files", files(&[("/etc/motd", word)])))[1].clone();
    wait_until("three spare ones are left", || {
        world.list("mc", "stanchion.dev/rendered-for=worker").len() == 5
    });
    assert!(!world.get(&format!("mc/{running}")).is_null());
    world.patch(&format!("mc/{target}"), json!({"spec": {"fips": true}}));
    world.until(&format!("mc/{target}"), |config| {
        config["spec"]["config"].is_object() && config["spec"]["fips"].is_null()
    });
}

fn a_control_plane_node_waits_for_its_etcd(world: &World) {
    let metadata = json!({"name": "etcd", "namespace": "kube-system", "labels": {"tier": "control-plane"},
        "annotations": {"kubernetes.io/config.mirror": "1"}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata,
        "spec": {"nodeName": "node-1", "containers": [{"name": "etcd", "image": "none"}]}});
    run_with_input(world.command("kubectl").args(["create", "--filename=-"]), &pod.to_string()).ok();
    let mut config = machine_config("50-master", files(&[("/etc/master", "")]));
    config["metadata"]["labels"][key("role")] = "master".into();
    world.apply(&config);
    world.kubectl(&["label", "node/node-1", "node-role.kubernetes.io/control-plane="]);
    let waiting = "Node node-1 is updating: the pod kube-system/etcd is not Ready";
    world.until("mcp/master", |pool| text(&condition(pool, "Updating")["message"]).ends_with(waiting));
    world.kubectl(&["delete", "--namespace=kube-system", "pod/etcd", "--force"]);
    world.until("mcp/master", |pool| {
        text(&condition(pool, "Updating")["message"]).ends_with("has not come back")
    });
    run_with_input(world.command("kubectl").args(["create", "--filename=-"]), &pod.to_string()).ok();
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}).to_string();
    world.kubectl(&[
        "patch",
        "--namespace=kube-system",
        "pod/etcd",
        "--subresource=status",
        "--patch",
        &ready,
    ]);
    world.until("mcp/master", |pool| row(pool) == "True False False 1 1 1 0");
}

fn two_custom_pools_cannot_share_a_node(world: &World) {
    for name in ["one", "two"] {
        let spec = json!({"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": "node-2"}}});
        world.apply(&json!({"apiVersion": API_VERSION, "kind": "MachineConfigPool", "metadata": {"name": name}, "spec": spec}));
    }
    let pool = world.until("mcp/one", |pool| condition(pool, "NodesUnassigned")["status"] == "True");
    assert_contains(
        text(&condition(&pool, "NodesUnassigned")["message"]),
        "node-2 (the pools one and two both",
    );
    assert_contains(text(&condition(&pool, "RenderDegraded")["message"]), "no MachineConfig matches");
}

fn pools_refuse_another_controllers_crds(world: &World) {
    world.kubectl(&[
        "annotate",
        "crd/machineconfigs.machineconfiguration.openshift.io",
        "stanchion.dev/schema-",
    ]);
    let mut operator = world.command(BINARY);
    operator.args(["operator", "--pools", "--listen=127.0.0.1:0", "--health-listen=127.0.0.1:0"]);
    assert_contains(&run(&mut operator).exits(1).stderr, "seems to have the Machine Config Operator");
}

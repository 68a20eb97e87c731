//! What an upgrade finds in a cluster and on its nodes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use stanchion_testkit::{run, wait_until};

use crate::cluster::*;
use crate::{assert_keeps, fixture, read_json};

const POOL: &str = "mcp/worker";
const PATCHED: &str = "apiservers.config.openshift.io/cluster";
const JOURNAL: &str = "var/lib/stanchion/pools/journal.json";
const REPLACED: &str = "etc/security/pwquality.conf";

#[test]
#[ignore = "needs a control plane and a registry"]
fn a_new_operator_and_new_agents_carry_on_from_what_the_old_ones_left() {
    let world = World::start();
    let image = world.push("sample:1", &[fixture("sample-ds.xml")]);
    let content = json!({"spec": {"contentImage": image, "contentFile": "sample-ds.xml"}});
    world.apply(&object("ProfileBundle", "sample", content));
    world.until("profilebundle/sample", |bundle| bundle["status"]["dataStreamStatus"] == "VALID");
    world.define("config.openshift.io", "APIServer", "Cluster", json!({}));
    for process in ["operator", "node-1", "node-2"] {
        world.signal(process, "KILL");
    }
    restore_objects(&world, "v1/scan-objects.json", &image);
    restore_objects(&world, "v1/patched-objects.json", &image);
    restore_node(&world, "node-1", "v1/node-at-rest");
    restore_node(&world, "node-2", "v1/node-mid-update");
    // The field manager is what tells the old operator's pause from an administrator's.
    let pause = read_json(&fixture("v1/paused-pool.json")).to_string();
    world.kubectl(&["patch", POOL, "--type=merge", "--field-manager=stanchion-pause", "--patch", &pause]);

    the_run_records_give_the_same_report(&world);
    the_pause_names_its_holder(&world);
    // Otherwise the operator would put this fix on the nodes again.
    world.kubectl(&["delete", "rems/sample-password-length"]);
    let _second_agent = an_interrupted_update_is_rolled_back(&world);

    // At the same address it is the same leader, and need not wait for the Lease.
    let endpoint = world.get("configmap/stanchion-operator");
    let store = world.path("raw").display().to_string();
    let _operator =
        world.operator(text(&endpoint["data"]["address"]), &["--pools", "--raw-results", &store], &[]);
    world.until(POOL, |pool| !is_paused(pool) && pool["metadata"]["annotations"][PAUSE].is_null());
    a_patch_is_taken_off(&world);
    the_raw_results_download_unchanged(&world);
    let _first_agent = start_agent(&world, "node-1");
    the_nodes_get_their_originals_back(&world);
}

fn restore_objects(world: &World, list: &str, image: &str) {
    for mut saved in read_json(&fixture(list))["items"].as_array().unwrap().iter().cloned() {
        if let Some(old_image) = saved.pointer_mut("/spec/contentImage") {
            *old_image = image.into();
        }
        // Owners come first in the list, and have new UIDs in this cluster.
        if let Some(owner) = saved.pointer_mut("/metadata/ownerReferences/0") {
            let mut restored = world.get(&format!("{}/{}", text(&owner["kind"]), text(&owner["name"])));
            owner["uid"] = restored["metadata"]["uid"].take();
        }
        world.apply(&saved);
        if saved["status"].is_object() {
            let name = format!("{}/{}", text(&saved["kind"]), text(&saved["metadata"]["name"]));
            let status = json!({"status": saved["status"]}).to_string();
            world.kubectl(&["patch", &name, "--subresource=status", "--type=merge", "--patch", &status]);
        }
    }
}

/// Gives the copies the usual modes, which a checkout may not have kept.
fn copy_into(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    let script = r#"umask 022 && cp -R --no-preserve=mode "$0/." "$1""#;
    run(Command::new("sh").args(["-c", script]).args([from, to])).ok();
}

fn restore_node(world: &World, node: &str, saved: &str) {
    let root = world.path(&format!("roots/{node}"));
    for folder in ["etc/security", "var/lib/stanchion"] {
        fs::remove_dir_all(root.join(folder)).unwrap();
    }
    copy_into(&fixture(saved), &root);
    // Root wrote the journal, and an agent that runs as another user can give files to nobody else.
    let own = fs::metadata(root.join(JOURNAL)).unwrap();
    let journal = fs::read_to_string(root.join(JOURNAL))
        .unwrap()
        .replace(r#""uid": 0"#, &format!(r#""uid": {}"#, own.uid()))
        .replace(r#""gid": 0"#, &format!(r#""gid": {}"#, own.gid()));
    fs::write(root.join(JOURNAL), journal).unwrap();
}

fn start_agent(world: &World, node: &str) -> Process {
    let mut command = Command::new(BINARY);
    command.env_clear().env("KUBECONFIG", world.path("stanchion-agent.kubeconfig"));
    command.args(["agent", "--pools", "--node", node, "--health-listen", "127.0.0.1:0"]);
    command.arg("--root").arg(world.path(&format!("roots/{node}")));
    command.arg("--token-file").arg(world.path(&format!("{node}.token")));
    Process::start(&mut command, &world.path(&format!("logs/{node}.log")))
}

fn printed_json(world: &World, arguments: &[&str]) -> Value {
    let printed = run(world.command(BINARY).args(arguments).args(["-n", NAMESPACE, "-o", "json"])).ok();
    serde_json::from_str(&printed).unwrap()
}

fn the_run_records_give_the_same_report(world: &World) {
    let report = printed_json(world, &["report", "scan/sample"]);
    assert_keeps(&report, &read_json(&fixture("v1/report.json")), "report");
}

fn the_pause_names_its_holder(world: &World) {
    let status = printed_json(world, &["status"]);
    let worker = status["pools"].as_array().unwrap().iter().find(|pool| pool["name"] == "worker").unwrap();
    assert_contains(text(&worker["pause"]), "suite/sample");
    assert_contains(text(&worker["pause"]), "2026-12-31T09:17:38Z");
}

/// No operator runs, so the journal is all that the agent has to go by.
fn an_interrupted_update_is_rolled_back(world: &World) -> Process {
    let root = world.path("roots/node-2");
    let agent = start_agent(world, "node-2");
    wait_until("the agent has rolled back", || {
        fs::read_to_string(root.join(REPLACED)).unwrap() == "minlen = 14\n"
            && !root.join("etc/security/faillock.conf").exists()
    });
    agent
}

fn a_patch_is_taken_off(world: &World) {
    world.set_apply("audit", false);
    world.until_state("audit", "NotApplied");
    let restored = world.get(PATCHED);
    assert_eq!(restored["spec"], json!({"audit": {"profile": "Default"}}));
    assert!(restored["metadata"]["annotations"]["stanchion.dev/patches"].is_null());
}

fn the_raw_results_download_unchanged(world: &World) {
    // The store files a scan's results under its UID, which this cluster chose afresh.
    let saved = fs::read_dir(fixture("v1/raw/v1/scans/sample")).unwrap().next().unwrap().unwrap().path();
    let scan = world.get("scan/sample");
    copy_into(&saved, &world.path("raw/v1/scans/sample").join(text(&scan["metadata"]["uid"])));
    copy_into(&fixture("v1/raw/v1/streams"), &world.path("raw/v1/streams"));
    world.fetch_raw(&["scan/sample", "--all"]).ok();
    let mut check = Command::new("sha256sum");
    run(check.arg("--check").arg(fixture("v1/raw.sha256")).current_dir(world.path("fetched"))).ok();
}

/// The pool's next config names none of the paths in the old journals.
fn the_nodes_get_their_originals_back(world: &World) {
    let mut config = file_fix("/etc/motd", "upgraded");
    config["metadata"]["name"] = "50-motd".into();
    world.apply(&config);
    world.until(POOL, |pool| {
        pool["status"]["configuration"]["source"].to_string().contains("50-motd")
            && pool["status"]["readyMachineCount"] == 2
    });
    for node in ["node-1", "node-2"] {
        let root = world.path(&format!("roots/{node}"));
        assert_eq!(fs::read_to_string(root.join(REPLACED)).unwrap(), "minlen = 8\n", "{node}");
        let original = fs::metadata(root.join(REPLACED)).unwrap();
        assert_eq!((original.mode() & 0o7777, original.mtime()), (0o640, 1_700_000_000), "{node}");
        assert!(!root.join("etc/security/pwquality.conf.d").exists(), "{node}");
    }
}

//! Taking over from the Compliance Operator, with our pools in the part of the Machine Config Operator.
//!
//! `TAKE_OVER_FROM` may name a folder of YAML that the Compliance Operator wrote, to be used in place of
//! [`upstream::objects`]. It may also hold that operator's CRDs, and the `ssg-rhcos4-ds.xml` that was scanned.

mod stage;
mod upstream;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};
use stanchion_testkit::repository;

use self::stage::{address, of_kind};
use crate::support::*;

#[test]
#[ignore = "needs a control plane, a registry and content"]
fn no_remediation_turns_outdated_and_no_node_reboots() {
    let folder = std::env::var_os("TAKE_OVER_FROM").map(PathBuf::from);
    let (objects, held) = match &folder {
        Some(folder) => (stage::read(folder), &[][..]),
        None => (upstream::objects(), &upstream::NEVER_WRITTEN[..]),
    };
    let world = World::start();
    let mut inherited = stage::stage(&world, objects, folder.as_deref());
    let before = machines(&world);

    // `./dev up` has made the rest of the chart, so all that is left to install is the CRDs.
    let crds = repository("deploy/chart/crds").display().to_string();
    world.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", &crds]);
    let _operator = world.operator(&free_address(), &["--pools", "--platform=OpenShift"], &[]);

    for bundle in of_kind(&inherited, "ProfileBundle") {
        world.until(&address(bundle), |bundle| bundle["status"]["contentDigest"].is_string());
    }
    remediations_are_as_they_were(&world, &inherited, held);
    for scan in of_kind(&inherited, "ComplianceScan") {
        assert_eq!(world.get(&address(scan))["status"]["endTimestamp"], scan["status"]["endTimestamp"]);
        let status = world.rescan(text(&scan["metadata"]["name"]))["status"].take();
        assert!(text(&status["result"]).ends_with("COMPLIANT"), "{status}");
    }
    inherited.retain(|remediation| remediation["metadata"]["name"] != upstream::UNWANTED);
    remediations_are_as_they_were(&world, &inherited, held);
    for old in &inherited {
        let new = world.get(&address(old));
        assert_eq!(new["metadata"]["uid"], old["metadata"]["uid"], "{} was not kept", address(old));
        if old["availableFixes"].is_array() {
            assert_eq!(new["availableFixes"], old["availableFixes"]);
        }
    }
    for pool in world.list("mcp", "") {
        world.until(&address(&pool), |pool| !is_paused(pool));
    }
    assert_eq!(machines(&world), before);

    if let Some(name) = held.first() {
        world.write("node-1", "etc/audit/rules.d/75-audit-sysadmin-actions.rules", "");
        world.set_apply(name, false);
        world.set_apply(name, true);
        world.until_reason(name, "RolledOut", "RolledOut");
        assert_ne!(machines(&world)["node-1"], before["node-1"]);

        world.patch(
            &format!("complianceremediation/{}", upstream::SHRINKING),
            json!({"spec": {"outdated": null}}),
        );
        world.until(&format!("mc/75-{}", upstream::SHRINKING), |config| {
            config["spec"]["config"]["systemd"].is_null()
        });
    }
}

fn remediations_are_as_they_were(world: &World, inherited: &[Value], held: &[&str]) {
    let remediations: Vec<_> = of_kind(inherited, "ComplianceRemediation").collect();
    assert!(
        remediations.iter().any(|remediation| remediation["spec"]["apply"] == true),
        "no fix is in force"
    );
    for old in remediations {
        let name = text(&old["metadata"]["name"]);
        let mut state = text(&old["status"]["applicationState"]);
        if held.contains(&name) {
            world.until_reason(name, "Written", "NotTakenOver");
            state = "NeedsReview";
        } else if ["Applied", "Outdated"].contains(&state) {
            world.until_reason(name, "RolledOut", "RolledOut");
        }
        let new = world.until_state(name, state);
        for part in
            ["/spec/apply", "/spec/type", "/spec/current", "/spec/outdated/object", "/metadata/labels"]
        {
            assert_eq!(new.pointer(part), old.pointer(part), "{part} of {name}");
        }
    }
}

/// How often each config has changed, each pool's target, and what each node was told to do.
fn machines(world: &World) -> BTreeMap<String, Value> {
    let configs = world.list("mc,kubeletconfigs", "!stanchion.dev/rendered-for");
    let configs = configs.iter().map(|config| (address(config), config["metadata"]["generation"].clone()));
    let pools = world.list("mcp", "");
    let pools = pools.iter().map(|pool| (address(pool), pool["spec"]["configuration"]["name"].clone()));
    let log = |node: &str| std::fs::read_to_string(world.path(&format!("roots/{node}/run/test-node.log")));
    let nodes = ["node-1", "node-2"].map(|node| (node.into(), json!(log(node).unwrap_or_default())));
    configs.chain(pools).chain(nodes).collect()
}

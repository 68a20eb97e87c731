//! Makes a cluster look as the Compliance Operator left it.

use std::path::Path;

use serde_json::{Value, json};
use stanchion_testkit::{run, run_with_input};

use super::upstream::{self, MANAGER};
use crate::support::*;

const GROUP: &str = "machineconfiguration.openshift.io";
/// Owners come first.
const MACHINE_KINDS: &str = "KubeletConfig MachineConfig MachineConfigPool";
const COMPLIANCE_KINDS: &str = "ProfileBundle Profile Rule Variable TailoredProfile ConfigMap ScanSetting \
    ScanSettingBinding ComplianceSuite ComplianceScan ComplianceCheckResult ComplianceRemediation";

pub fn address(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]))
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

/// Adds the bundle and the MachineConfigs that the objects imply, if the folder has none.
pub fn read(folder: &Path) -> Vec<Value> {
    let mut objects = Vec::new();
    for file in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "yaml") {
            objects.extend(
                serde_saphyr::from_multiple::<Value>(&std::fs::read_to_string(file).unwrap()).unwrap(),
            );
        }
    }
    if of_kind(&objects, "ProfileBundle").next().is_none() {
        objects.push(upstream::bundle());
    }
    if of_kind(&objects, "MachineConfig").next().is_none() {
        let config = |fix: &Value| {
            let name = &fix["metadata"]["labels"][key("scan-name")];
            let scan =
                of_kind(&objects, "ComplianceScan").find(|scan| scan["metadata"]["name"] == *name).unwrap();
            upstream::machine_config(fix, role(scan))
        };
        let wanted = of_kind(&objects, "ComplianceRemediation")
            .filter(|remediation| remediation["spec"]["apply"] == true);
        let configs: Vec<_> = wanted.map(config).collect();
        objects.extend(configs);
    }
    objects
}

fn role(scan: &Value) -> &str {
    let mut labels = scan["spec"]["nodeSelector"].as_object().unwrap().keys();
    labels.find_map(|label| label.strip_prefix("node-role.kubernetes.io/")).unwrap()
}

/// Returns the objects as they are stored. The nodes run the fixes, and no operator runs.
pub fn stage(world: &World, mut objects: Vec<Value>, folder: Option<&Path>) -> Vec<Value> {
    let stock = world.push("content:stock", &[stream(RHCOS4)]);
    let own = folder.map(|folder| folder.join(RHCOS4)).filter(|file| file.exists());
    let scanned = own.map_or(stock.clone(), |file| world.push("content:scanned", &[file]));
    objects.iter_mut().for_each(|object| relocate(object, &stock, &scanned));

    let mut stored = Vec::new();
    world.define(GROUP, "KubeletConfig", "Cluster", json!({}));
    create_all(world, &objects, MACHINE_KINDS, &mut stored);
    let role = role(of_kind(&objects, "ComplianceScan").next().expect("a scan"));
    if role != "worker" {
        let label = format!("node-role.kubernetes.io/{role}");
        let roles = json!({"key": format!("{GROUP}/role"), "operator": "In", "values": ["worker", role]});
        world.apply(&json!({"apiVersion": format!("{GROUP}/v1"), "kind": "MachineConfigPool", "metadata": {"name": role},
            "spec": {"machineConfigSelector": {"matchExpressions": [roles]}, "nodeSelector": {"matchLabels": {&label: ""}}}}));
        world.kubectl(&["label", "nodes", "--all", &format!("{label}=")]);
    }
    world.until(&format!("mcp/{role}"), |pool| {
        let sources = pool["status"]["configuration"]["source"].to_string();
        pool["status"]["readyMachineCount"] == 2
            && of_kind(&objects, "MachineConfig")
                .all(|config| sources.contains(&config["metadata"]["name"].to_string()))
    });

    world.signal("operator", "KILL");
    run(world.command(BINARY).args(["uninstall", "-n", NAMESPACE])).ok();
    replace_definitions(world, &objects);
    create_all(world, &objects, COMPLIANCE_KINDS, &mut stored);
    stored
}

/// Takes out what ties an object to another cluster, or to the day on which it was saved.
fn relocate(object: &mut Value, stock: &str, scanned: &str) {
    let remove = |from: &mut Value, name: &str| drop(from.as_object_mut().and_then(|map| map.remove(name)));
    for name in ["uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"] {
        remove(&mut object["metadata"], name);
    }
    match text(&object["kind"]) {
        "ProfileBundle" => object["spec"]["contentImage"] = stock.into(),
        "ComplianceScan" => object["spec"]["contentImage"] = scanned.into(),
        "ScanSetting" => remove(object, "schedule"),
        "ComplianceSuite" => {
            remove(&mut object["spec"], "schedule");
            for scan in object["spec"]["scans"].as_array_mut().unwrap() {
                scan["contentImage"] = scanned.into();
            }
        }
        _ => {}
    }
}

/// With the given CRDs, or else with schemaless ones.
fn replace_definitions(world: &World, objects: &[Value]) {
    let (mut names, mut theirs) = (Vec::new(), Vec::new());
    for mut crd in
        stanchion_crds::definitions().into_iter().filter(|crd| crd["spec"]["group"] == stanchion_crds::GROUP)
    {
        crd["metadata"] = json!({"name": crd["metadata"]["name"]});
        crd["spec"]["versions"][0]["schema"] =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        names.push(address(&crd));
        theirs.push(objects.iter().find(|object| address(object) == address(&crd)).cloned().unwrap_or(crd));
    }
    run(world.command("kubectl").arg("delete").args(&names)).ok();
    create(world, &json!({"apiVersion": "v1", "kind": "List", "items": theirs}), "catalog");
    for name in names {
        world.until(&name, |crd| condition(crd, "Established")["status"] == "True");
    }
}

fn create(world: &World, object: &Value, manager: &str) -> String {
    let arguments = ["create", "-n", NAMESPACE, "--field-manager", manager, "-ojson", "--filename", "-"];
    run_with_input(world.command("kubectl").args(arguments), &object.to_string()).ok()
}

fn create_all(world: &World, objects: &[Value], kinds: &str, stored: &mut Vec<Value>) {
    for mut object in kinds.split_whitespace().flat_map(|kind| of_kind(objects, kind)).cloned() {
        for owner in
            object["metadata"].get_mut("ownerReferences").and_then(Value::as_array_mut).into_iter().flatten()
        {
            let found = of_kind(stored, text(&owner["kind"]))
                .find(|object| object["metadata"]["name"] == owner["name"]);
            owner["uid"] =
                found.map(|found| found["metadata"]["uid"].clone()).expect("the owner of each object");
        }
        let mut made = create(world, &object, MANAGER);
        if object["status"].is_object() {
            let status = json!({"status": object["status"]}).to_string();
            made = world.kubectl(&[
                "patch",
                &address(&object),
                "--subresource=status",
                "--type=merge",
                "-ojson",
                "-p",
                &status,
            ]);
        }
        stored.push(serde_json::from_str(&made).unwrap());
    }
}

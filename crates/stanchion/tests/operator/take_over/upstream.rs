//! Objects in the shape that the Compliance Operator gives them, for a binding that applies its fixes.

use serde_json::{Value, json};

use crate::support::*;

pub const MANAGER: &str = "compliance-operator";
/// Wanted, but not on the nodes.
pub const NEVER_WRITTEN: [&str; 2] = ["site-worker-audit-rules-sysadmin-actions", "site-worker-overwritten"];
/// Never applied, and of no rule that is scanned, so the first scan removes it.
pub const UNWANTED: &str = "by-hand-1";
pub const SHRINKING: &str = "site-worker-shrinking";

const API: &str = "compliance.openshift.io/v1alpha1";
const MACHINE_API: &str = "machineconfiguration.openshift.io/v1";
const SCAN: &str = "site-worker";
const PROFILE: &str = "xccdf_compliance.openshift.io_profile_site";
const ENDED: &str = "2025-03-01T01:02:03Z";

fn owned(kind: &str, name: &str, [owner_kind, owner]: [&str; 2], members: Value) -> Value {
    let mut object = object(kind, name, members);
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": API, "kind": owner_kind, "name": owner, "controller": true, "blockOwnerDeletion": true}]);
    object
}

fn marked(mut object: Value, metadata: Value) -> Value {
    object["metadata"] = with(object["metadata"].take(), metadata);
    object
}

fn finalized(object: Value, prefix: &str) -> Value {
    marked(object, json!({"finalizers": [format!("{prefix}.finalizers.compliance.openshift.io")]}))
}

fn of_scan(object: Value) -> Value {
    marked(object, json!({"labels": {key("scan-name"): SCAN, key("suite"): "site"}}))
}

fn of_bundle(kind: &str, name: &str, members: Value) -> Value {
    let metadata = json!({"labels": {key("profile-bundle"): "rhcos4"}, "annotations": {key("image-digest"): "pb-rhcos4abcde"}});
    marked(owned(kind, &format!("rhcos4-{name}"), ["ProfileBundle", "rhcos4"], members), metadata)
}

pub fn bundle() -> Value {
    let members = json!({"spec": {"contentFile": RHCOS4}, "status": {"dataStreamStatus": "VALID"}});
    finalized(object("ProfileBundle", "rhcos4", members), "profilebundle")
}

pub fn machine_config(remediation: &Value, role: &str) -> Value {
    let Value::Object(labels) = &remediation["metadata"]["labels"] else { panic!("it has no labels") };
    let spec = &remediation["spec"];
    let payload =
        [&spec["outdated"], &spec["current"]].into_iter().find_map(|payload| payload.get("object")).unwrap();
    let labels = json!({key("scan-name"): labels[&key("scan-name")], key("suite"): labels[&key("suite")],
        "machineconfiguration.openshift.io/role": role});
    let name = format!("75-{}", text(&remediation["metadata"]["name"]));
    marked(payload.clone(), json!({"name": name, "labels": labels, "annotations": {key("remediation"): ""}}))
}

fn payload(ignition: Value) -> Value {
    let config = with(json!({"ignition": {"version": "3.1.0"}}), ignition);
    json!({"object": {"apiVersion": MACHINE_API, "kind": "MachineConfig", "spec": {"config": config}}})
}

fn file(path: &str, mode: u32, encoded: &str) -> Value {
    let file = json!({"path": path, "mode": mode, "overwrite": true, "contents": {"source": format!("data:,{encoded}")}});
    payload(json!({"storage": {"files": [file]}}))
}

/// By rule: the state, and the payloads. Go encodes a template's output anew, with `=` bare and `/` escaped.
fn fixes() -> [(&'static str, &'static str, Value); 5] {
    let access = "-a%20always%2Cexit%20-F%20dir=%2Fvar%2Flog%2Faudit%2F%20-F%20perm=r%20-F%20auid%3E=1000\
        %20-F%20auid%21=unset%20-F%20key=access-audit-trail%0A";
    let sudoers = "-w%20%2Fetc%2Fsudoers.d%2F%20-p%20wa%20-k%20actions%0A-w%20%2Fetc%2Fsudoers%20-p%20wa%20-k%20actions%0A";
    let policy = "[Unit]\nBefore=kubelet.service\n[Service]\nType=oneshot\nExecStart=update-crypto-policies --set FUTURE\n\
        RemainAfterExit=yes\n[Install]\nWantedBy=multi-user.target\n";
    let unit = json!({"name": "configure-crypto-policy.service", "enabled": true, "contents": policy});
    let rules = |name: &str, encoded| json!({"current": file(&format!("/etc/audit/rules.d/{name}.rules"), 0o600, encoded)});
    let atm =
        |more: &str| file("/etc/modprobe.d/atm.conf", 0o644, &format!("install%20atm%20/bin/true%0A{more}"));
    [
        ("audit-rules-immutable", "Applied", rules("90-immutable", "-e%202%0A")),
        ("directory-access-var-log-audit", "Applied", rules("30-access-var-log-audit", access)),
        (
            "configure-crypto-policy",
            "Applied",
            json!({"current": payload(json!({"systemd": {"units": [unit]}}))}),
        ),
        (
            "kernel-module-atm-disabled",
            "Outdated",
            json!({"current": atm("blacklist%20atm%0A"), "outdated": atm("")}),
        ),
        ("audit-rules-sysadmin-actions", "Error", rules("75-audit-sysadmin-actions", sudoers)),
    ]
}

fn remediation(name: &str, owner: [&str; 2], state: &str, payloads: Value) -> Value {
    let spec = with(json!({"apply": true, "type": "Configuration", "outdated": {}}), payloads);
    let members = json!({"spec": spec, "status": {"applicationState": state}});
    let mut remediation = of_scan(owned("ComplianceRemediation", name, owner, members));
    if state == "Outdated" {
        remediation["metadata"]["labels"]["complianceoperator.openshift.io/outdated-remediation"] = "".into();
    }
    remediation
}

pub fn objects() -> Vec<Value> {
    let mut objects = [scanning(), kubelet_fixes(), half_applied_fix(), shrinking_fix()].concat();
    for (rule, state, payloads) in fixes() {
        let (name, id) = (
            format!("{SCAN}-{rule}"),
            format!("xccdf_org.ssgproject.content_rule_{}", rule.replace('-', "_")),
        );
        let result = json!({"id": id, "status": "FAIL", "severity": "medium"});
        let fix = remediation(&name, ["ComplianceCheckResult", &name], state, payloads);
        let mut config = machine_config(&fix, "worker");
        if rule == "audit-rules-immutable" {
            // Merging a new payload does not take out what an earlier one had.
            config["spec"]["config"]["systemd"] =
                json!({"units": [{"name": "earlier.service", "contents": "[Unit]\n"}]});
        }
        objects.push(of_bundle("Rule", rule, json!({"id": id, "title": rule, "checkType": "Node"})));
        objects
            .extend([of_scan(owned("ComplianceCheckResult", &name, ["ComplianceScan", SCAN], result)), fix]);
        objects.extend((state != "Error").then_some(config));
    }
    objects
}

/// From the bundle down to the scan.
fn scanning() -> Vec<Value> {
    let choice = |name: &str| json!({"name": format!("rhcos4-{name}"), "rationale": "ours"});
    let variable = json!({"id": "xccdf_org.ssgproject.content_value_var_system_crypto_policy", "title": "Policy", "type": "string"});
    let tailoring = json!({
        "spec": {"title": "Site", "description": "Ours", "enableRules": fixes().map(|(rule, ..)| choice(rule)),
            "setValues": [with(choice("var-system-crypto-policy"), json!({"value": "FUTURE"}))]},
        "status": {"id": PROFILE, "state": "READY", "outputRef": {"name": "site-tp", "namespace": NAMESPACE}}});
    let tailoring = owned("TailoredProfile", "site", ["ProfileBundle", "rhcos4"], tailoring);
    let map = json!({"apiVersion": "v1", "data": {"tailoring.xml": "<Tailoring/>"}});
    let binding = json!({"profiles": [{"apiGroup": API, "kind": "TailoredProfile", "name": "site"}],
        "settingsRef": {"apiGroup": API, "kind": "ScanSetting", "name": "site"},
        "status": {"phase": "READY", "outputRef": {"apiGroup": "compliance.openshift.io", "kind": "ComplianceSuite", "name": "site"}}});
    let spec = json!({"content": RHCOS4, "profile": PROFILE, "scanType": "Node", "tailoringConfigMap": {"name": "site-tp"},
        "nodeSelector": {"node-role.kubernetes.io/worker": ""}, "scanTolerations": [{"operator": "Exists"}]});
    let status = json!({"phase": "DONE", "result": "NON-COMPLIANT", "currentIndex": 7, "remainingRetries": 3,
        "startTimestamp": ENDED, "endTimestamp": ENDED, "resultsStorage": {"name": SCAN, "namespace": NAMESPACE}});
    let named = |members: &Value| [with(members.clone(), json!({"name": SCAN}))];
    let suite = json!({"spec": {"autoApplyRemediations": true, "scans": named(&spec)},
        "status": {"phase": "DONE", "result": "NON-COMPLIANT", "scanStatuses": named(&status)}});
    let scan =
        owned("ComplianceScan", SCAN, ["ComplianceSuite", "site"], json!({"spec": spec, "status": status}));
    vec![
        bundle(),
        of_bundle("Variable", "var-system-crypto-policy", variable),
        marked(tailoring, json!({"annotations": {key("product-type"): "Node"}})),
        owned("ConfigMap", "site-tp", ["TailoredProfile", "site"], map),
        object("ScanSetting", "site", json!({"roles": ["worker"], "autoApplyRemediations": true})),
        object("ScanSettingBinding", "site", binding),
        finalized(owned("ComplianceSuite", "site", ["ScanSettingBinding", "site"], suite), "suite"),
        finalized(marked(scan, json!({"labels": {key("suite"): "site"}})), "scan"),
    ]
}

/// A fix of two documents, of which only one was ever wanted. No suite applies it.
fn half_applied_fix() -> Vec<Value> {
    let document = |name: &str, state| {
        let payloads =
            json!({"current": file(&format!("/etc/{name}"), 0o644, "x"), "apply": state == "Applied"});
        let mut document = remediation(name, ["ComplianceCheckResult", "by-hand"], state, payloads);
        document["metadata"]["labels"][key("suite")] = "another".into();
        document
    };
    let result = json!({"id": "by_hand", "status": "FAIL", "severity": "low"});
    let wanted = document("by-hand", "Applied");
    vec![
        object("ComplianceCheckResult", "by-hand", result),
        machine_config(&wanted, "worker"),
        wanted,
        document(UNWANTED, "NotApplied"),
    ]
}

/// An Outdated fix whose update only takes something away.
fn shrinking_fix() -> Vec<Value> {
    let current = file("/etc/shrinking", 0o644, "x");
    let mut outdated = current.clone();
    outdated["object"]["spec"]["config"]["systemd"] =
        json!({"units": [{"name": "old.service", "contents": "[Unit]\n"}]});
    let payloads = json!({"current": current, "outdated": outdated});
    let fix = remediation(SHRINKING, ["ComplianceScan", SCAN], "Outdated", payloads);
    vec![machine_config(&fix, "worker"), fix]
}

/// Two fixes of one field, both Applied. The one that was written last is in force.
fn kubelet_fixes() -> Vec<Value> {
    const NAME: &str = "compliance-operator-kubelet-worker";
    let payload = |pods: u32| json!({"apiVersion": MACHINE_API, "kind": "KubeletConfig", "spec": {"kubeletConfig": {"maxPods": pods}}});
    let fix = |name: &str, pods| {
        remediation(name, ["ComplianceScan", SCAN], "Applied", json!({"current": {"object": payload(pods)}}))
    };
    let mut config =
        of_scan(marked(payload(100), json!({"name": NAME, "annotations": {key("remediation"): ""}})));
    config["spec"]["machineConfigPoolSelector"] =
        json!({"matchLabels": {"pools.operator.machineconfiguration.openshift.io/worker": ""}});
    let owner = json!({"apiVersion": MACHINE_API, "kind": "KubeletConfig", "name": NAME});
    let generated = marked(
        file_fix("/etc/kubernetes/kubelet.conf", "maxPods:%20100"),
        json!({"name": "99-worker-generated-kubelet", "ownerReferences": [owner]}),
    );
    vec![config, generated, fix("site-worker-in-force", 100), fix(NEVER_WRITTEN[1], 200)]
}

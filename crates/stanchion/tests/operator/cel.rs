//! CEL rules, the built-in bundle and exceptions, in the operator.

use serde_json::{Value, json};

use crate::support::*;

const SCAN: &str = "stanchion-cluster";
const RESULT: &str = "ccr/stanchion-cluster-pod-baseline-host-namespaces";

pub fn binding(name: &str, kind: &str, profile: &str) -> Value {
    let profile = json!({"apiGroup": "compliance.openshift.io/v1alpha1", "kind": kind, "name": profile});
    object("ScanSettingBinding", name, json!({"profiles": [profile]}))
}

#[test]
#[ignore = "needs kube-apiserver, etcd and a registry"]
fn cel_rules_run_in_the_operator() {
    let world = World::start();
    let pod = json!({"spec": {"hostPID": true, "containers": [{"name": "a", "image": "a:1"}]}});
    world.apply(
        &json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "spy"}, "template": pod}),
    );
    the_built_in_bundle_needs_no_image(&world);
    an_exception_holds_until_it_expires(&world);
    custom_rules_run_through_a_tailored_profile(&world);
    a_bundle_brings_its_own_cel_rules(&world);
}

fn the_built_in_bundle_needs_no_image(world: &World) {
    world.apply(&binding("built-in", "Profile", SCAN));
    assert_eq!(world.done(SCAN, 0)["status"]["result"], "NON-COMPLIANT");
    let result = world.get(RESULT);
    assert_eq!(
        (&result["status"], &result["objects"][0]["field"]),
        (&json!("FAIL"), &json!("template.spec.hostPID"))
    );
    assert_eq!(
        result["metadata"]["annotations"]["control.compliance.openshift.io/NIST-800-53"],
        "SC-7;SC-39"
    );
    let hidden = world.get("ccr/stanchion-cluster-apiserver-audit-log");
    assert_eq!(hidden["status"], "MANUAL");
    assert_contains(text(&hidden["warnings"][0]), "managed cluster");
    // The chart's rights are enough. These nodes have no kubelet to ask.
    for error in world.list("ccr", &format!("{}=ERROR", key("check-status"))) {
        assert!(text(&error["id"]).starts_with("kubelet-"), "{error}");
    }
}

fn an_exception_holds_until_it_expires(world: &World) {
    let except = |expires: String| {
        let spec = json!({"rule": "pod-baseline-host-*", "objects": [{"name": "spy"}], "reason": "Ours", "expires": expires});
        world.apply(&json!({"apiVersion": "stanchion.dev/v1alpha1", "kind": "RuleException", "metadata": {"name": "spy"}, "spec": spec}));
    };
    except("2999-01-01".into());
    let mistyped = json!({"rule": "pod-baseline-priviledged", "nodes": ["*"], "reason": "Ours", "expires": "2999-01-01"});
    world.apply(&json!({"apiVersion": "stanchion.dev/v1alpha1", "kind": "RuleException", "metadata": {"name": "typo"}, "spec": mistyped}));
    let scan = world.rescan(SCAN);
    let warnings = text(&scan["status"]["warnings"]);
    assert_contains(warnings, "the exception typo is for the rule pod-baseline-priviledged");
    assert!(!warnings.contains("exception spy"), "{warnings}");
    assert_eq!(scan["status"]["exceptionExpires"], "2999-01-02T00:00:00Z");
    let result = world.get(RESULT);
    assert_eq!((&result["status"], &result["exception"]["reason"]), (&json!("MANUAL"), &json!("Ours")));
    assert_eq!(world.list("ccr", "stanchion.dev/excepted").len(), 1);

    // As if the day had come.
    except("2001-01-01".into());
    let patch = json!({"status": {"exceptionExpires": "2001-01-02T00:00:00Z"}}).to_string();
    world.kubectl(&["patch", "scan", SCAN, "--subresource=status", "--type=merge", "--patch", &patch]);
    world.done(SCAN, 2);
    assert_eq!(world.get(RESULT)["status"], "FAIL");
}

fn definition(id: &str, expression: &str) -> Value {
    let input =
        json!({"name": "all", "kubernetesInputSpec": {"apiVersion": "v1", "resource": "podtemplates"}});
    json!({"id": id, "title": id, "severity": "low", "checkType": "Platform", "inputs": [input],
        "expression": expression, "failureReason": "It is not so."})
}

fn custom_rules_run_through_a_tailored_profile(world: &World) {
    let rules = [
        ("holds", "size(all.items) == 1", "PASS"),
        ("fails", "all.items.all(it, it.template.spec.missing)", "FAIL"),
        ("text", "all.items[0].metadata.name", "ERROR"),
        ("costly", "size(lists.range(9000).distinct()) > 0", "ERROR"),
    ];
    let custom = |name: &str, expression| {
        let spec = with(definition(name, expression), json!({"scannerType": "CEL"}));
        world.apply(&object("CustomRule", name, json!({"spec": spec})));
    };
    custom("holds", "size(al.items) == 1");
    let broken = world.until("customrule/holds", |rule| rule["status"]["phase"] == "Error");
    assert_contains(text(&broken["status"]["errorMessage"]), "no variable \"al\"");

    let choices = rules.map(|(name, ..)| json!({"kind": "CustomRule", "name": name, "rationale": "ours"}));
    let spec = json!({"title": "Ours", "description": "Ours", "enableRules": choices});
    world.apply(&object("TailoredProfile", "ours", json!({"spec": spec})));
    world.apply(&binding("ours", "TailoredProfile", "ours"));
    world.until("tp/ours", |profile| profile["status"]["state"] == "ERROR");
    rules.iter().for_each(|(name, expression, _)| custom(name, expression));
    world.until("customrule/holds", |rule| rule["status"]["phase"] == "Ready");
    assert_eq!(world.done("ours", 0)["status"]["result"], "NON-COMPLIANT");
    for (name, _, status) in rules {
        assert_eq!(world.get(&format!("ccr/ours-{name}"))["status"], status, "{name}");
    }
    assert_eq!(world.get("ccr/ours-fails")["warnings"], json!(["It is not so."]));
}

fn a_bundle_brings_its_own_cel_rules(world: &World) {
    let rule = with(definition("the_role", "var_role_worker == 'tailored'"), json!({"name": "role"}));
    let profile = json!({"name": "virt", "id": "virt_id", "title": "Virt", "rules": ["role"]});
    std::fs::write(world.path("cel.yaml"), json!({"rules": [rule], "profiles": [profile]}).to_string())
        .unwrap();
    let image = world.push("cel:1", &[stream("ssg-eks-ds.xml"), world.path("cel.yaml")]);
    let spec = json!({"contentImage": image, "contentFile": "ssg-eks-ds.xml", "celContentFile": "cel.yaml"});
    world.apply(&object("ProfileBundle", "own", json!({"spec": spec})));
    world.apply(&binding("plain", "Profile", "own-virt"));
    let value = json!({"name": "own-var-role-worker", "value": "tailored", "rationale": "ours"});
    let spec = json!({"title": "Set", "description": "Set", "extends": "own-virt", "setValues": [value]});
    world.apply(&object("TailoredProfile", "set", json!({"spec": spec})));
    world.apply(&binding("set", "TailoredProfile", "set"));
    assert_eq!(world.done("own-virt", 0)["status"]["result"], "NON-COMPLIANT");
    assert_eq!(world.done("set", 0)["status"]["result"], "COMPLIANT");
}

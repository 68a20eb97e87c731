//! Fixes to objects that have other owners too, with the chart's rights.

use serde_json::{Value, json};
use stanchion_testkit::wait_until;

use crate::support::*;

const CLUSTER: &str = "apiservers.config.openshift.io/cluster";
const RULES: &str = "prometheusrules.monitoring.coreos.com/audit";

fn api_server(spec: Value) -> Value {
    json!({"apiVersion": "config.openshift.io/v1", "kind": "APIServer", "metadata": {"name": "cluster"}, "spec": spec})
}

fn alert_rules() -> Value {
    json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule",
        "metadata": {"name": "audit", "namespace": NAMESPACE}, "spec": {"groups": [{"name": "audit"}]}})
}

/// Makes the operator look now, as it would by itself within twenty seconds.
fn nudge(world: &World, remediation: &str) {
    let mark = format!("nudge={}", jiff::Timestamp::now());
    world.kubectl(&["annotate", "--overwrite", "rems", remediation, &mark]);
}

#[test]
#[ignore = "needs a control plane"]
fn patches_come_and_go_without_harm_to_other_owners() {
    let world = World::start();
    let section = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let spec =
        json!({"type": "object", "properties": {"audit": section, "encryption": section, "theirs": section}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    world.define("config.openshift.io", "APIServer", "Cluster", json!({"schema": schema}));
    world.apply(&api_server(json!({"audit": {"profile": "Default"}})));

    un_applying_restores_what_was_there(&world);
    content_cannot_write_what_it_likes(&world);
    optional_and_dependent_fixes_wait_for_their_objects(&world);
    a_rules_documents_are_switched_together(&world);
    a_fix_is_repaired_but_not_fought_over(&world);
}

fn un_applying_restores_what_was_there(world: &World) {
    let both = json!({"audit": {"profile": "WriteRequestBodies"}, "encryption": {"type": "aescbc"}});
    world.remediation("a", api_server(both), json!({}));
    world.remediation("b", api_server(json!({"encryption": {"type": "aesgcm"}})), json!({}));
    world.remediation("misspelt", api_server(json!({"Audit": {}})), json!({}));
    let lost = world.until_reason("a", "Conflict", "Overridden");
    assert_contains(
        text(&condition(&lost, "Conflict")["message"]),
        "spec.encryption.type of APIServer cluster",
    );
    world.until_state("b", "Applied");
    assert_contains(
        text(&world.until_state("misspelt", "Error")["status"]["errorMessage"]),
        "unknown field \"spec.Audit\"",
    );
    world.set_apply("misspelt", false);
    world.patch(CLUSTER, json!({"spec": {"theirs": {"kept": true}}}));
    assert_eq!(world.get(CLUSTER)["spec"]["encryption"]["type"], "aesgcm");

    world.set_apply("b", false);
    world.until_state("b", "NotApplied");
    assert_eq!(world.get(CLUSTER)["spec"]["encryption"]["type"], "aescbc");
    world.set_apply("a", false);
    world.until_state("a", "NotApplied");
    let restored = world.get(CLUSTER);
    assert_eq!(restored["spec"], json!({"audit": {"profile": "Default"}, "theirs": {"kept": true}}));
    assert!(restored["metadata"]["annotations"]["stanchion.dev/patches"].is_null());
}

fn content_cannot_write_what_it_likes(world: &World) {
    // The operator has the right to write this one, for its own ends.
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "planted", "namespace": NAMESPACE}});
    world.remediation("unlisted", map, json!({}));
    world.remediation(
        "astray",
        with(api_server(json!({})), json!({"metadata": {"name": "cluster?dryRun=All"}})),
        json!({}),
    );
    world.remediation("unknown", alert_rules(), json!({}));
    for (name, cause) in [
        (
            "unlisted",
            "fixes may not write configmaps; to allow that, add it to the chart's operator.remediationKinds",
        ),
        ("astray", "is not an object's name"),
        ("unknown", "the cluster has no kind PrometheusRule in monitoring.coreos.com/v1"),
    ] {
        assert_contains(text(&world.until_state(name, "Error")["status"]["errorMessage"]), cause);
    }
    assert!(world.get("configmap/planted").is_null());
    world.kubectl(&["delete", "rems", "unknown"]);
}

fn optional_and_dependent_fixes_wait_for_their_objects(world: &World) {
    let needed = json!([{"apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule", "name": "audit", "namespace": NAMESPACE}]);
    world.remediation("optional", alert_rules(), json!({key("optional"): ""}));
    world.remediation(
        "dependent",
        api_server(json!({"encryption": {}})),
        json!({key("depends-on-obj"): needed.to_string()}),
    );
    assert_eq!(
        world.until_reason("optional", "Written", "Optional")["status"]["applicationState"],
        "NotApplied"
    );
    let waiting = world.until_state("dependent", "MissingDependencies");
    assert_eq!(waiting["metadata"]["labels"][key("has-unmet-dependencies")], "");

    world.define("monitoring.coreos.com", "PrometheusRule", "Namespaced", json!({}));
    nudge(world, "optional");
    assert!(world.until_state("dependent", "Applied")["metadata"]["labels"].is_null());
    world.set_apply("optional", false);
    world.until(RULES, Value::is_null);

    world.set_apply("optional", true);
    world.until_state("optional", "Applied");
    world.patch(RULES, json!({"spec": {"theirs": 1}}));
    world.set_apply("optional", false);
    world.until(RULES, |rules| rules["spec"] == json!({"theirs": 1}));
}

fn a_rules_documents_are_switched_together(world: &World) {
    world.suite("rules", json!({}), json!({}));
    world.done("rules", 0);
    // The last has a name like the others', and another rule.
    for (name, check) in [("doc", "one"), ("doc-1", "one"), ("doc-2", "another")] {
        world.apply(&object(
            "ComplianceCheckResult",
            check,
            json!({"id": check, "status": "FAIL", "severity": "low"}),
        ));
        let uid = &world.get(&format!("ccr/{check}"))["metadata"]["uid"];
        let owner = json!({"apiVersion": "compliance.openshift.io/v1alpha1", "kind": "ComplianceCheckResult", "name": check, "uid": uid});
        let spec = json!({"apply": false, "current": {"object": api_server(json!({"audit": {name: true}}))}});
        let metadata = json!({"name": name, "ownerReferences": [owner], "labels": {key("suite"): "rules", key("scan-name"): "rules"}});
        world.apply(&object("ComplianceRemediation", name, json!({"metadata": metadata, "spec": spec})));
    }
    world.set_apply("doc-1", true);
    world.until(CLUSTER, |object| {
        object["spec"]["audit"] == json!({"profile": "Default", "doc": true, "doc-1": true})
    });
    world.set_apply("doc", false);
    world.until(CLUSTER, |object| object["spec"]["audit"] == json!({"profile": "Default"}));

    assert_contains(&world.plan(&["suite/rules"]), "apply doc-2\n");
    world.kubectl(&["label", "ccr/another", &format!("{}=MANUAL", key("check-status"))]);
    assert_contains(&world.plan(&["suite/rules"]), "skip doc-2\n  Its check is MANUAL");
    world.kubectl(&["label", "ccr/another", &format!("{}-", key("check-status"))]);
    world.kubectl(&["annotate", "rems/doc-2", "stanchion.dev/no-auto-apply=true"]);
    assert_contains(&world.plan(&["suite/rules"]), "Suite rules: 3 turned off");
}

fn a_fix_is_repaired_but_not_fought_over(world: &World) {
    world.set_apply("b", true);
    for round in 0..4 {
        world.until("rems/b", |remediation| {
            remediation["status"]["applicationState"] == "Applied"
                && remediation["status"]["repairs"].as_array().map_or(0, Vec::len) == round
        });
        assert_eq!(world.get(CLUSTER)["spec"]["encryption"]["type"], "aesgcm");
        world.patch(CLUSTER, json!({"spec": {"encryption": {"type": "identity"}}}));
        nudge(world, "b");
    }
    assert_contains(
        text(&world.until_state("b", "Error")["status"]["errorMessage"]),
        "something keeps changing",
    );
    assert_eq!(world.get(CLUSTER)["spec"]["encryption"]["type"], "identity");
    wait_until("events say so", || world.events("b").contains("RemediationDrifted"));
}

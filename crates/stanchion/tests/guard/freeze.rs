//! FreezePolicy.

use serde_json::{Value, json};
use stanchion_testkit::wait_until;

use crate::support::{Guard, LABEL, POLICIES, WEBHOOKS, World, built_in, name_of, policy};

fn object(properties: &Value) -> Value {
    json!({"type": "object", "properties": properties})
}

pub fn a_policy_freezes_a_custom_kind(world: &World, _: &Guard) {
    let (api, namespace, text) = (&world.api, world.namespace(""), json!({"type": "string"}));
    let mut backup = object(&json!({"hour": text, "to": text}));
    backup["nullable"] = true.into();
    let spec = object(&json!({"engine": text, "size": text, "note": text, "backup": backup}));
    let schema = object(&json!({"spec": spec, "status": object(&json!({"phase": text}))}));
    let version = json!({"schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}});
    let kind = world
        .define("frozen.example.com/v1", "Store", &version)
        .with("engine", "a")
        .with("backup", Value::Null);
    let store = world.make(&kind, &namespace, "");
    let policy = world.policy(&json!({
        "target": {"apiVersion": "frozen.example.com/v1", "kind": "Store"},
        "immutable": ["spec.engine", "spec.backup.to", "metadata.labels['example.com/tier']"],
        "phases": [{
            "name": "Migrating", "when": "has(object.status) && object.status.phase == 'Migrating'",
            "mutable": ["spec.note", "spec.backup.hour"],
        }],
        "exempt": {"users": ["ann \"a\" o'hare"], "groups": ["movers"]},
    }));
    let opening = format!("forbidden by FreezePolicy {}: ", name_of(&policy));
    let try_spec = |spec: Value| api.patch(&format!("{store}?dryRun=All"), &json!({"spec": spec}));

    wait_until("the API server has the policy", || !try_spec(json!({"engine": "b"})).is_ok());
    let expected = format!("{opening}these fields never change:\n\tspec.engine: (\"a\" => \"b\")");
    assert_eq!(try_spec(json!({"engine": "b"})).refusal(403), expected);
    let relabelled = api.patch(&store, &json!({"metadata": {"labels": {"example.com/tier": "gold"}}}));
    relabelled.forbidden(&opening, r#"metadata.labels["example.com/tier"]: (<absent> => "gold")"#);
    try_spec(json!({"size": "2"})).ok();

    api.patch(&format!("{store}/status"), &json!({"status": {"phase": "Migrating"}})).ok();
    let expected = "spec is frozen in phase Migrating, except for spec.note, spec.backup.hour:\n\tspec.size: (<absent> => \"2\")";
    assert_eq!(try_spec(json!({"size": "2", "note": "n"})).refusal(403), format!("{opening}{expected}"));
    try_spec(json!({"note": "n", "backup": {"hour": "3"}})).ok();
    api.impersonating("ann \"a\" o'hare", "staff").patch(&store, &json!({"spec": {"engine": "b"}})).ok();
    api.impersonating("bob", "movers").patch(&store, &json!({"spec": {"engine": "c"}})).ok();
    api.impersonating("bob", "staff")
        .patch(&store, &json!({"spec": {"engine": "d"}}))
        .forbidden(&opening, "");

    api.patch(&policy, &json!({"spec": {"action": "Warn"}})).ok();
    wait_until("the policy only warns", || {
        try_spec(json!({"size": "2"})).warnings.contains("spec.size: (<absent> => ")
    });
    assert!(api.patch(&store, &json!({"spec": {"size": "2"}})).ok()["spec"]["size"] == "2");

    let is_registered = || api.get(WEBHOOKS).text.contains(&format!("{}.freeze", name_of(&policy)));
    api.delete(&kind.crd()).ok();
    wait_until("the kind is missed", || world.condition(&policy, "Ready")["reason"] == "UnknownKind");
    assert!(!is_registered());
    world.define("frozen.example.com/v1", "Store", &version);
    wait_until("the policy is back", is_registered);
    api.delete(&policy).ok();
    wait_until("its webhook is gone", || !is_registered());
}

pub fn a_policy_covers_scaling_of_selected_objects(world: &World, _: &Guard) {
    let (api, namespace) = (&world.api, world.namespace(""));
    let [chosen, other] = [(); 2].map(|()| world.make(&built_in("StatefulSet"), &namespace, ""));
    api.patch(&chosen, &json!({"metadata": {"labels": {"frozen": "yes"}}})).ok();
    world.policy(&json!({
        "target": {
            "apiVersion": "apps/v1", "kind": "StatefulSet", "objectSelector": {"matchLabels": {"frozen": "yes"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name_of(&namespace)}},
        },
        "phases": [{"name": "Idle", "when": "object.spec.replicas == 0", "mutable": ["spec.template.spec.containers[*].image"]}],
    }));
    let scale =
        |path: &str| api.patch(&format!("{path}/scale?dryRun=All"), &json!({"spec": {"replicas": 3}}));
    wait_until("the API server has the policy", || !scale(&chosen).is_ok());
    scale(&chosen).forbidden("forbidden by FreezePolicy", "spec.replicas: (0 => 3)");
    scale(&other).ok();

    let containers = |name| json!({"spec": {"template": {"spec": {"containers": [{"name": name, "image": "localhost/idle:2"}]}}}});
    api.patch(&chosen, &containers("idle")).ok();
    api.patch(&chosen, &containers("busy"))
        .forbidden("", r#"spec.template.spec.containers[0].name: ("idle" => "busy")"#);
    api.patch(&other, &containers("busy")).ok();
}

pub fn a_frozen_protection_label_can_be_added(world: &World, _: &Guard) {
    let (kind, namespace) = (world.widgets(), world.namespace(""));
    let [guarded, plain] = ["Always", ""].map(|protection| world.make(&kind, &namespace, protection));
    let target = json!({"apiVersion": kind.api_version, "kind": kind.kind});
    world.policy(&json!({"target": target, "immutable": [format!("metadata.labels['{LABEL}']")]}));
    let relabel = |path: &str, value: Value| {
        world.api.patch(&format!("{path}?dryRun=All"), &json!({"metadata": {"labels": {LABEL: value}}}))
    };
    wait_until("the API server has the policy", || !relabel(&guarded, Value::Null).is_ok());
    relabel(&guarded, "Cascading".into()).forbidden("forbidden by FreezePolicy", LABEL);
    relabel(&plain, "always".into()).forbidden("forbidden by FreezePolicy", LABEL);
    world.label(&plain, "Cascading");
    relabel(&plain, Value::Null).forbidden("forbidden by FreezePolicy", LABEL);
    world.label(&plain, "Always");
}

pub fn a_warning_policy_never_refuses(world: &World, _: &Guard) {
    let kind = world.widgets();
    let widget = format!("{}?dryRun=All", world.make(&kind, &world.namespace(""), ""));
    let target = json!({"apiVersion": kind.api_version, "kind": kind.kind});
    world.policy(&json!({"target": target, "immutable": ["spec"], "action": "Warn"}));
    let too_deep = json!({"spec": (0..130).fold(json!(1), |inner, _| json!([inner]))});
    wait_until("the API server has the policy", || {
        let reply = world.api.patch(&widget, &too_deep);
        assert!(reply.is_ok(), "{}", reply.text);
        reply.warnings.contains("cannot judge this change")
    });
}

pub fn wrong_policies_are_refused(world: &World, _: &Guard) {
    let on = |api_version: &str, kind: &str, mut spec: Value| {
        (spec["target"]["apiVersion"], spec["target"]["kind"]) = (api_version.into(), kind.into());
        world.api.post(&format!("{POLICIES}?dryRun=All"), &policy(&spec))
    };
    let deployments = |spec| on("apps/v1", "Deployment", spec);
    let immutable = |path: &str| json!({"immutable": [path]});
    let phase = |when: &str, path: &str| json!({"phases": [{"name": "A", "when": when, "mutable": [path]}]});
    deployments(phase(
        "object.status.conditions.exists(c, c.type == 'Available')",
        "spec.template.metadata.labels.a",
    ))
    .ok();
    for (reply, cause) in [
        (
            on("apps/v1", "deployment", immutable("spec")),
            "no kind deployment in apps/v1; did you mean Deployment in apps/v1?",
        ),
        (on("apps/v9", "Deployment", immutable("spec")), "no kind Deployment in apps/v9"),
        (on("v1", "ConfigMap", phase("true", "spec.a")), "a phase freezes spec: there is no field \"spec\""),
        (on("stanchion.dev/v1", "FreezePolicy", immutable("spec")), "could never be corrected"),
        (on("v1", "Secret", immutable("stringData.password")), "stored as data"),
        (on("v1", "Secret", immutable("data.tls.key")), "a key with dots"),
        (deployments(json!({})), "it freezes nothing"),
        (deployments(immutable("spec.replica")), "no field \"replica\" (there are: minReadySeconds, "),
        (deployments(immutable("spec.template.spec.containers.image")), "only in its entries"),
        (deployments(immutable("spec.replicas[*]")), "not a list"),
        (deployments(immutable("spec.template.spec.containers[0]")), "expected .field"),
        (deployments(immutable("metadata.finalizers")), "only labels and annotations"),
        (deployments(phase("true", "status")), "starts with spec"),
        (deployments(phase("object.spec.paused ==", "spec.paused")), "phase A: when: Syntax error"),
        (
            deployments(phase("object.status.conditions.exists(c, c.kind == 'A')", "spec.paused")),
            "no field \"kind\"",
        ),
        (deployments(phase("object.spec.replicas", "spec.paused")), "true or false"),
        (
            deployments(
                json!({"immutable": ["spec"], "target": {"objectSelector": {"matchLabels": {"a b": "c"}}}}),
            ),
            "not a label's key",
        ),
    ] {
        assert!(reply.refusal(400).contains(cause), "{cause}: {}", reply.text);
    }
}

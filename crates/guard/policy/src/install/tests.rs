//! Tests of the AgentClusterInstall check against the behaviour of assisted-service.

use serde_json::{Value, json};

use super::InstallRules::{Current, Reference};
use super::*;

/// The refusal's message, if there is one.
fn verdict(rules: InstallRules, old: &Value, new: &Value) -> Option<String> {
    let text = json!({"apiVersion": "admission.k8s.io/v1", "request": {
        "uid": "1", "resource": {"group": GROUP, "version": VERSION, "resource": PLURAL},
        "operation": if old.is_null() { "CREATE" } else { "UPDATE" }, "oldObject": old, "object": new,
    }})
    .to_string();
    match validate(rules, &Review::decode(&text).unwrap().request, &text) {
        Verdict::Refuse(refusal) => Some(refusal.message),
        _ => None,
    }
}

fn in_phase(reason: &str, spec: &Value) -> Value {
    json!({"spec": spec, "status": {"conditions": [{"type": "Stopped"}, {"type": "Completed", "reason": reason}]}})
}

/// The diff's lines for a change to a running install.
fn diff(rules: InstallRules, old: &str, new: &str) -> String {
    let [old, new] =
        [old, new].map(|spec| in_phase("InstallationInProgress", &serde_json::from_str(spec).unwrap()));
    verdict(rules, &old, &new).unwrap_or_default().split("\n\t").skip(1).collect::<Vec<_>>().join("; ")
}

#[test]
fn diff_lines_are_those_of_assisted_service() {
    let cases = r#"
        {} | {"sshPublicKey":"a \"b\"","apiVIP":"v"} | SSHPublicKey: ( => a "b"); APIVIP: ( => v)
        {} | {"sshPublicKey":"","holdInstallation":false,"compute":[],"networking":{},"x":1} |
        {} | {"holdInstallation":true} | HoldInstallation: (false => true)
        {} | {"provisionRequirements":{"workerAgents":2}} | ProvisionRequirements.WorkerAgents: (0 => 2)
        {} | {"apiVIPs":["a","b"]} | APIVIPs: ([] => [a b])
        {"apiVIPs":[]} | {"apiVIPs":["b"]} | APIVIPs: (<invalid reflect.Value> => b)
        {"apiVIPs":["a","b"]} | {"apiVIPs":["b"]} | APIVIPs: (a => <invalid reflect.Value>)
        {"apiVIPs":["a","b"]} | {"apiVIPs":["b","a"]} | APIVIPs: (a => b); APIVIPs: (b => a)
        {"compute":[{"name":"a"}]} | {"compute":[{"name":"b"}]} | Compute.Name: (a => b)
        {"compute":[{"name":"a"}]} | {"compute":[{"name":"b","hyperthreading":"x"}]} | Compute: ({Hyperthreading: Name:a} => <invalid reflect.Value>); Compute: (<invalid reflect.Value> => {Hyperthreading:x Name:b})
        {} | {"networking":{"machineNetwork":[{"cidr":"a"},{"cidr":"b"}]}} | Networking.MachineNetwork: ([] => [{CIDR:a} {CIDR:b}])
        {} | {"networking":{"userManagedNetworking":false}} | Networking.UserManagedNetworking: (<nil> => false)
        {} | {"proxy":{}} | Proxy: (<nil> => &{HTTPProxy: HTTPSProxy: NoProxy:})
        {"diskEncryption":{"mode":"tang"}} | {} | DiskEncryption: (&{EnableOn:<nil> Mode:tang TangServers:} => <nil>)
        {} | {"manifestsConfigMapRef":{"name":"m"}} | ManifestsConfigMapRef: (nil => &LocalObjectReference{Name:m,})
        {"manifestsConfigMapRef":{}} | {"manifestsConfigMapRef":{"name":"m"}} | ManifestsConfigMapRef.Name: ( => m)
        {} | {"provisionRequirements":{"arbiterAgents":1}} | ProvisionRequirements.ArbiterAgents: (0 => 1)
        {"arbiter":{"name":"a"}} | {"arbiter":{"name":"b"}} | Arbiter.Name: (a => b)
        {"external":{}} | {"external":{"platformName":"p"}} | ExternalPlatformSpec.PlatformName: ( => p)
        {} | {"mirrorRegistryRef":{"name":"m"}} | MirrorRegistryRef: (<nil> => &{Name:m Namespace:})
        {"loadBalancer":{"type":"UserManaged"}} | {} | LoadBalancer: (&{Type:UserManaged} => <nil>)
        {} | {"clusterMetadata":{"clusterID":"c"}} |"#;
    for case in cases.trim().lines() {
        let [old, new, expected] = case.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("{case}")
        };
        assert_eq!(diff(Reference, old, new), expected);
        assert_eq!(diff(Current, old, new), expected);
    }
}

#[test]
fn the_completed_condition_counts_however_it_is_spelt() {
    let conditions = r#"[{"type": "A", "reason": "InstallationCompleted"},
        {"type": "\u0043ompleted", "reason": "InstallationInProgress"}, {"type": "Completed"}]"#;
    assert!(serde_json::from_str::<Phase>(conditions).unwrap() == Phase::Installing);
}

#[test]
fn a_diff_is_cut_for_each_field() {
    let new = json!({"apiVIPs": vec!["a"; 10_000], "ingressVIP": "b"}).to_string();
    let lines = diff(Reference, r#"{"apiVIPs":[]}"#, &new);
    assert_eq!(lines.matches("=> a)").count(), MAX_LINES);
    assert!(lines.ends_with("APIVIPs: and more; IngressVIP: ( => b)"));
}

#[test]
fn the_two_rule_sets_differ_only_in_freezing_the_ignition_endpoint() {
    let new = r#"{"ignitionEndpoint":{"url":"u"},"ntpSources":["n"],"mastersSchedulable":true}"#;
    assert_eq!(
        diff(Reference, "{}", new),
        "NTPSources: ([] => [n]); IgnitionEndpoint: (<nil> => &{Url:u CaCertificateReference:<nil>}); \
         MastersSchedulable: (false => true)"
    );
    assert_eq!(diff(Current, "{}", new), "NTPSources: ([] => [n]); MastersSchedulable: (false => true)");
}

#[test]
fn phases_decide_what_is_frozen() {
    for (reason, key_frozen, agents_frozen) in [
        ("InstallationOnHold", false, false),
        ("UnknownStatus", false, false),
        ("ClusterAlreadyInstalling", true, true),
        ("InstallationCompleted", true, false),
        ("InstallationFailed", true, false),
    ] {
        let refused = |spec| verdict(Reference, &json!({}), &in_phase(reason, &spec)).is_some();
        assert_eq!(refused(json!({"sshPublicKey": "k"})), key_frozen, "{reason}");
        assert_eq!(refused(json!({"provisionRequirements": {"workerAgents": 1}})), agents_frozen, "{reason}");
    }
}

#[test]
fn only_current_rules_check_the_platform() {
    let install = |platform: &str, user_managed: Option<bool>, agents: u8, external: Value| {
        json!({"spec": {
            "platformType": platform, "networking": {"userManagedNetworking": user_managed}, "external": external,
            "provisionRequirements": {"controlPlaneAgents": agents, "workerAgents": 2},
        }})
    };
    let (none, oci) = (|| Value::Null, json!({"platformName": "oci"}));
    for (new, expected) in [
        (
            install("Nutanix", Some(true), 3, none()),
            "Can't set nutanix platform with user-managed-networking enabled",
        ),
        (
            install("None", Some(false), 3, none()),
            "Can't set none platform with user-managed-networking disabled",
        ),
        (
            install("External", None, 3, none()),
            "External setting must be set when using platform type external",
        ),
        (
            install("VSphere", None, 3, json!({})),
            "External settings can only be set with external platform type",
        ),
        (
            install("External", None, 3, oci),
            "Cloud controller manager must be enabled when using oci external integration",
        ),
        (install("BareMetal", None, 1, none()), "Can't set baremetal platform on single node OpenShift"),
        (
            install("None", Some(true), 0, none()),
            "Got invalid platform (none) and/or user-managed-networking (true)",
        ),
        (install("BareMetal", Some(false), 3, none()), ""),
    ] {
        assert_eq!(verdict(Current, &none(), &new).unwrap_or_default(), expected);
        assert_eq!(verdict(Reference, &none(), &new), None);
    }
    let inherited =
        verdict(Current, &install("BareMetal", None, 3, none()), &install("", Some(true), 3, none()));
    assert_eq!(inherited.unwrap(), "Can't set baremetal platform with user-managed-networking enabled");
}

#[test]
fn a_broken_object_can_shed_its_finalizers_and_no_more() {
    let broken = |deleting: Option<&str>, finalizers: &[&str], key: u8| json!({"metadata": {"deletionTimestamp": deleting, "finalizers": finalizers}, "spec": {"sshPublicKey": key}});
    let now = Some("2026-01-01T00:00:00Z");
    assert_eq!(verdict(Reference, &broken(now, &["a", "b"], 1), &broken(now, &["b"], 1)), None);
    for (old, new) in [
        (broken(None, &["a"], 1), broken(None, &[], 1)),
        (broken(now, &["a"], 1), broken(now, &[], 2)),
        (broken(now, &["a", "b"], 1), broken(now, &["c"], 1)),
    ] {
        assert_eq!(
            verdict(Reference, &old, &new).unwrap(),
            "cannot decode spec.sshPublicKey: it must be a string"
        );
    }
}

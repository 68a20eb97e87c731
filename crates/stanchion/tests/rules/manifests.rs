use serde_json::json;
use stanchion_testkit::run_with_input;

use crate::support::*;

const FIELD: &str = "spec.template.spec.containers[0].securityContext.privileged";

#[test]
fn a_finding_names_its_object_field_file_and_line() {
    let folder = Folder::with(&[
        ("app/web.YML", &privileged()),
        ("app/values.yaml", "replicas: 1"),
        ("app/.git/x.yaml", "["),
    ]);
    let report = folder.scan("--manifests app app/web.YML", 2);
    assert_eq!(
        finding(&report, PRIVILEGED)["objects"],
        json!([{"kind": "Deployment", "namespace": "shop", "name": "web", "field": FIELD,
            "message": "container app is privileged", "file": "app/web.YML", "line": 16}])
    );
    assert_eq!((&report["summary"]["fail"], &report["target"]["kind"]), (&json!(1), &json!("manifests")));
    assert_contains(text(&report["warnings"][0]), "skipped: 1");
    assert_contains(&folder.run("scan --manifests app", 2).stdout, "app/web.YML:16");
}

#[test]
fn a_clean_workload_passes_and_what_files_cannot_show_does_not_apply() {
    let report = Folder::with(&[("web.yaml", CLEAN)]).scan("--manifests web.yaml", 0);
    for id in ["kubelet-anonymous", "apiserver-profiling", "network-ingress-policy", "rbac-anonymous"] {
        assert_eq!(finding(&report, id)["result"], "notapplicable");
    }
}

#[test]
fn files_are_read_as_people_save_them() {
    let (folder, yaml) = (Folder::with(&[]), privileged());
    let object: serde_json::Value = serde_saphyr::from_str(&yaml).unwrap();
    let wide: Vec<u8> = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}---\n# Source: chart\n---\n{yaml}---\n").replace('\n', "\r\n"),
        yaml.replace("privileged: true", "privileged: Yes"),
        yaml.replace("privileged: true", "<<: &loose {privileged: true}"),
        yaml.replace("kind: Deployment", "kind: deployment"),
        format!("{object:#}"),
        json!({"apiVersion": "v1", "kind": "List", "items": [object]}).to_string(),
        json!({"apiVersion": "apps/v1", "kind": "DeploymentList",
            "items": [{"metadata": object["metadata"], "spec": object["spec"]}]})
        .to_string(),
        format!("{}\n{object}\n", json!({"apiVersion": "v1", "kind": "ConfigMap"})),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([wide]) {
        folder.save("web.yaml", &bytes);
        let report = folder.scan("--manifests web.yaml", 2);
        assert_eq!(
            finding(&report, PRIVILEGED)["objects"][0]["field"],
            FIELD,
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
    assert_contains(
        &run_with_input(&mut folder.command("scan --manifests -"), &yaml).exits(2).stdout,
        "-:16",
    );
}

#[test]
fn every_kind_with_a_pod_template_is_checked() {
    let pod = json!({"spec": {"initContainers": [{"name": "a", "image": "a:1", "securityContext": {"privileged": true}}],
        "containers": [{"name": "b", "image": "b:1"}]}});
    let (template, job) = (json!({"template": pod}), json!({"jobTemplate": {"spec": {"template": pod}}}));
    let kinds = [
        ("v1", "Pod", "spec", &pod["spec"]),
        ("v1", "PodTemplate", "template", &pod),
        ("v1", "ReplicationController", "spec", &template),
        ("apps/v1", "ReplicaSet", "spec", &template),
        ("apps/v1", "StatefulSet", "spec", &template),
        ("apps/v1", "DaemonSet", "spec", &template),
        ("batch/v1", "Job", "spec", &template),
        ("batch/v1", "CronJob", "spec", &job),
        ("argoproj.io/v1alpha1", "Rollout", "spec", &template),
    ];
    let objects =
        kinds.map(|(version, kind, key, body)| json!({"apiVersion": version, "kind": kind, key: body}));
    let report = Folder::with(&[("all.json", &json!(objects).to_string())]).scan("--manifests all.json", 2);
    assert_eq!(failing(&report, PRIVILEGED).len(), kinds.len());
}

#[test]
fn what_cannot_be_read_is_never_a_pass() {
    let folder = Folder::with(&[("web.yaml", CLEAN), ("empty.yaml", "")]);
    for (content, cause) in [
        ("kind: Pod\nspec: [\n", "bad.yaml:"),
        ("kind: Pod\nmetadata:\n  name: {{ .Name }}\n", "bad.yaml:3: a key is not text; if it is a template"),
        ("\nkind: Pod\nspec: {}\n", "bad.yaml:2: the object has no apiVersion"),
        ("{apiVersion: v1, spec: {}}", "bad.yaml:1: the object has no kind"),
        ("{apiVersion: v1, kind: 'Pod '}", "bad.yaml:1: the object's apiVersion or kind"),
        ("spec:\n\thostPID: true\n", "not tabs"),
        ("{apiVersion: template.openshift.io/v1, kind: Template, objects: [{kind: Pod}]}", "oc process"),
    ] {
        folder.save("bad.yaml", content);
        assert_contains(&folder.run("scan --manifests web.yaml bad.yaml", 1).stderr, cause);
    }
    assert_contains(&folder.run("scan --manifests web.yaml gone.yaml", 1).stderr, "cannot read gone.yaml");
    assert_contains(&folder.run("scan --manifests empty.yaml", 1).stderr, "no Kubernetes object");
    folder.save(
        "odd.yaml",
        "{apiVersion: v1, kind: Pod, spec: {containers: [securityContext: [privileged: true]]}}",
    );
    assert_eq!(finding(&folder.scan("--manifests odd.yaml", 2), PRIVILEGED)["result"], "error");
}

#[test]
fn the_gate_is_set_by_severity() {
    let folder = Folder::with(&[("web.yaml", &CLEAN.replace("web:1.0", "web:latest"))]);
    for (gate, code) in [("low", 2), ("Medium", 2), ("high", 0)] {
        assert_eq!(
            folder.scan(&format!("--manifests web.yaml --fail-on {gate}"), code)["summary"]["fail"],
            1
        );
    }
}

//! Pods in custom kinds, and objects that the API server would refuse.

use serde_json::Value;

use crate::support::*;

const BOX: &str = "{name: app, image: 'app:1', securityContext: {privileged: true}}";

fn object(api_version: &str, kind: &str, fields: &str) -> String {
    let fields = fields.replace("BOX", BOX);
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: web}}, {fields}}}\n")
}

fn scan(manifests: &str, code: i32) -> Value {
    Folder::with(&[("all.yaml", manifests)]).scan("--manifests all.yaml", code)
}

#[test]
fn containers_are_found_wherever_a_kind_keeps_them() {
    let bare = "securityContext: {privileged: true}";
    let kinds = [
        ("Task", "{steps: [BOX], sidecars: [BOX]}".to_owned(), &["sidecars[0]", "steps[0]"][..]),
        (
            "Pipeline",
            "{tasks: [{name: a}, taskSpec: {steps: [BOX]}]}".into(),
            &["tasks[1].taskSpec.steps[0]"],
        ),
        (
            "ScaledJob",
            "{job: {template: {spec: {containers: [BOX]}}}}".into(),
            &["job.template.spec.containers[0]"],
        ),
        (
            "DeploymentConfig",
            format!("{{template: {{spec: {{containers: [{bare}]}}}}}}"),
            &["template.spec.containers[0]"],
        ),
        (
            "Workflow",
            "{templates: [container: BOX, script: BOX]}".into(),
            &["templates[0].container", "templates[1].script"],
        ),
        ("Patched", format!("{{podSpecPatch: 'containers: [{bare}]'}}"), &["podSpecPatch.containers[0]"]),
        ("Prometheus", format!("{{initContainers: [{{name: init, {bare}}}]}}"), &["initContainers[0]"]),
        ("Agent", format!("{{collector: {{env: {{A: b}}, {bare}}}}}"), &["collector"]),
        (
            "BackupPolicy",
            "{a: {spec: {containers: [BOX]}}, b: {spec: {containers: [BOX]}}}".into(),
            &["a.spec.containers[0]", "b.spec.containers[0]"],
        ),
    ];
    let manifests: String = kinds
        .iter()
        .map(|(kind, spec, _)| object("example.org/v1", kind, &format!("spec: {spec}")))
        .collect();
    let report = scan(&manifests, 2);
    let mut expected: Vec<_> = kinds
        .iter()
        .flat_map(|(kind, _, places)| {
            places.iter().map(move |place| format!("{kind} web spec.{place}.securityContext.privileged"))
        })
        .collect();
    let mut found = failing(&report, PRIVILEGED);
    expected.sort();
    found.sort();
    assert_eq!(found, expected);
    assert_eq!(report["summary"].get("error"), None);
}

#[test]
fn a_partial_pod_has_the_settings_above_it_and_is_not_blamed_for_what_its_controller_adds() {
    let workflow = "spec: {hostPID: true, securityContext: {runAsNonRoot: true, runAsUser: 0}, \
        templates: [container: {image: 'a:1'}, container: {image: 'a:1'}]}";
    let task = "spec: {stepTemplate: {securityContext: {readOnlyRootFilesystem: true}}, \
        steps: [{image: 'a:1', computeResources: {limits: {memory: 1Gi}}}]}";
    let prometheus = "spec: {containers: [{name: reloader, env: [{name: A, value: b}]}]}";
    let kinds = [("Workflow", workflow), ("Task", task), ("Prometheus", prometheus)];
    let report = scan(&kinds.map(|(kind, fields)| object("example.org/v1", kind, fields)).concat(), 2);
    assert_eq!(failing(&report, "host-namespaces"), ["Workflow web spec.hostPID"]);
    assert_eq!(failing(&report, "root-user"), ["Workflow web spec.securityContext.runAsUser"]);
    assert_eq!(failing(&report, "non-root"), ["Task web spec.steps[0].securityContext.runAsNonRoot"]);
    for id in ["read-only-root", "memory-limit"] {
        let found = failing(&report, id);
        assert!(found.len() == 2 && found.iter().all(|line| line.starts_with("Workflow")), "{found:?}");
    }
    assert_eq!(finding(&report, "account-default-token")["result"], "notapplicable");
}

#[test]
fn what_only_describes_containers_is_not_a_workload() {
    let manifests = [
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "spec: {default: {containers: [BOX]}}"),
        object(
            "kyverno.io/v1",
            "ClusterPolicy",
            "spec: {rules: [mutate: {patch: {spec: {containers: [BOX]}}}]}",
        ),
        object("example.org/v1", "Check", "spec: {pattern: {spec: {containers: [BOX]}}}"),
        object(
            "example.org/v1",
            "Check",
            "spec: {containers: [{name: '*', securityContext: {privileged: true}}]}",
        ),
        object("policy/v1beta1", "PodSecurityPolicy", "spec: {hostNetwork: true}"),
        object(
            "example.org/v1",
            "Bundle",
            "spec: {relatedImages: [{name: a, image: a}]}, status: {containers: [BOX]}",
        ),
    ];
    scan(&(CLEAN.to_owned() + &manifests.concat()), 0);
}

#[test]
fn what_the_api_server_would_refuse_never_passes() {
    let workload = |right: &str, wrong: &str| (CLEAN.replace(right, wrong), "pod-baseline-host-namespaces");
    let custom =
        |spec: &str| (object("example.org/v1", "Task", &format!("spec: {spec}")), "pod-baseline-host-path");
    let rbac = |api_version, kind, fields, id| (object(api_version, kind, fields), id);
    let (group, default) = ("rbac.authorization.k8s.io/v1", "rbac-default-account");
    for ((manifest, id), cause) in [
        (workload("containers:", "Containers:"), "spec.template.spec.Containers"),
        (workload("containers:", "initContainers:"), "missing or empty"),
        (workload("runAsNonRoot: true", "runAsUser: '0'"), "must be a whole number, not text"),
        (workload("privileged: false", "privileged: 'true'"), "must be true or false"),
        (workload("privileged: false", "priviledged: true"), "did you mean privileged?"),
        (workload("runAsNonRoot: true", "privileged: true"), "no such field here"),
        (workload("  selector:", "  hostPID: true\n  selector:"), "spec.hostPID"),
        (workload("apps/v1", "v1"), "did you mean Deployment of apps/v1?"),
        (
            custom("{steps: [{image: 'a:1', securityContext: {runAsUser: '0'}}]}"),
            "spec.steps[0].securityContext.runAsUser",
        ),
        (custom("{steps: [{image: 'a:1', securitycontext: {}}]}"), "did you mean securityContext?"),
        (custom("{job: {spec: {Containers: [image: 'a:1']}}}"), "did you mean containers?"),
        (
            rbac(
                group,
                "Role",
                "rules: [{apiGroups: ['*'], resource: ['*'], verbs: [get]}]",
                "rbac-wildcard-resources",
            ),
            "resources?",
        ),
        (
            rbac(group, "RoleBinding", "subjects: [{kind: serviceaccount, name: default}]", default),
            "must be one of",
        ),
        (rbac(group, "RoleBindng", "subjects: []", default), "did you mean RoleBinding"),
        (rbac("rbac/v1", "RoleBinding", "subjects: []", default), "did you mean RoleBinding"),
    ] {
        let report =
            Folder::with(&[("bad.yaml", &manifest)]).scan(&format!("--manifests bad.yaml --rule {id}"), 2);
        assert_eq!(finding(&report, id)["result"], "error", "{manifest}");
        assert_contains(&finding(&report, id).to_string(), cause);
    }
    // It may be a field of a newer Kubernetes.
    scan(&CLEAN.replace("      containers:", "      quantumAffinity: true\n      containers:"), 0);
}

#[test]
fn an_input_without_a_namespace_counts_in_every_namespace() {
    let account = |metadata: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: ServiceAccount, metadata: {{{metadata}}}, automountServiceAccountToken: false}}\n"
        )
    };
    let pod = |namespace: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {namespace}, namespace: {namespace}}}, spec: {{containers: [name: a]}}}}\n"
        )
    };
    let accounts =
        ["name: default", "name: b", "name: shop, namespace: shop", "name: x1, namespace: mail"].map(account);
    let rule = "{id: own, inputs: [{name: all, kubernetesInputSpec: {apiVersion: v1, resource: serviceaccounts}}], \
        forEach: {resources: [workloads], checks: [expression: 'size(all.items) == 3 && object.metadata.name in all.byName']}}";
    let manifests = accounts.concat() + &["shop", "mail", "shop"].map(pod).concat();
    let folder = Folder::with(&[("all.yaml", &manifests), ("rule.yaml", rule)]);
    let report = folder.scan("--manifests all.yaml --content builtin --content rule.yaml", 2);
    assert_eq!(finding(&report, "account-default-token")["result"], "pass");
    assert_eq!(failing(&report, "own"), ["Pod mail "]);
}

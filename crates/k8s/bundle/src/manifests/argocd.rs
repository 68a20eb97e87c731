//! Adds Argo CD sync waves and hooks, so that a whole sync causes one rollout and not one for each fix.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Manifest;

const NAME: &str = "stanchion-pool-hooks";
const NAMESPACE: &str = "openshift-gitops";
const IMAGE: &str = "image-registry.openshift-image-registry.svc:5000/openshift/cli:latest";
const WAVE: &str = "argocd.argoproj.io/sync-wave";

/// Both scripts take the pools as arguments. The annotation keeps them from lifting someone else's pause.
const PAUSE: &str = r#"for pool; do
  paused=$(oc get machineconfigpool "$pool" -o 'jsonpath={.spec.paused}')
  [ "$paused" = true ] || oc patch machineconfigpool "$pool" --type merge \
    -p '{"metadata":{"annotations":{"stanchion.dev/paused-for-sync":"true"}},"spec":{"paused":true}}'
done
"#;
const RESUME: &str = r#"for pool; do
  ours=$(oc get machineconfigpool "$pool" -o 'jsonpath={.metadata.annotations.stanchion\.dev/paused-for-sync}')
  [ "$ours" != true ] || oc patch machineconfigpool "$pool" --type merge \
    -p '{"metadata":{"annotations":{"stanchion.dev/paused-for-sync":null}},"spec":{"paused":false}}'
done
"#;

/// Orders a sync in waves: -2 the hooks' RBAC, -1 pause, 0 fixes, 2 fixes that depend on others, 3 resume.
pub fn add_argocd_hooks(manifests: &mut Vec<Manifest>) {
    let dependent = manifests.iter_mut().filter(|manifest| manifest.has_dependencies);
    for object in dependent.flat_map(|manifest| &mut manifest.objects) {
        object["metadata"]["annotations"][WAVE] = "2".into();
    }
    let pools: BTreeSet<_> = manifests.iter().filter_map(|manifest| manifest.role.clone()).collect();
    if pools.is_empty() {
        return;
    }
    let resume = hook_job("resume", "Sync", "3", RESUME, &pools);
    let files = [
        ("sa-and-perms", hook_rbac(&pools)),
        ("mcp-pre-hook", vec![hook_job("pause", "Sync", "-1", PAUSE, &pools)]),
        ("mcp-post-hook", vec![resume, hook_job("abort", "SyncFail", "0", RESUME, &pools)]),
    ];
    let manifest =
        |(file, objects): (&str, _)| Manifest { file: file.into(), objects, ..Manifest::default() };
    manifests.extend(files.map(manifest));
}

fn hook_rbac(pools: &BTreeSet<String>) -> Vec<Value> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let (metadata, version) = (json!({"name": NAME, "annotations": {WAVE: "-2"}}), format!("{RBAC}/v1"));
    let mut account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    account["metadata"]["namespace"] = NAMESPACE.into();
    let role = json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": [{
        "apiGroups": [stanchion_machine_config::GROUP], "resources": ["machineconfigpools"], "resourceNames": pools,
        "verbs": ["get", "patch"],
    }]});
    let binding = json!({
        "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}],
    });
    vec![account, role, binding]
}

fn hook_job(name: &str, phase: &str, wave: &str, script: &str, pools: &BTreeSet<String>) -> Value {
    let annotations = json!({
        WAVE: wave,
        "argocd.argoproj.io/hook": phase,
        "argocd.argoproj.io/hook-delete-policy": "BeforeHookCreation,HookSucceeded",
    });
    json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": format!("stanchion-{name}-pools"), "namespace": NAMESPACE, "annotations": annotations},
        "spec": {"template": {"spec": {
            "serviceAccountName": NAME,
            "restartPolicy": "OnFailure",
            "containers": [{"name": name, "image": IMAGE, "command": ["/bin/sh", "-ec", script, name], "args": pools}],
        }}},
    })
}

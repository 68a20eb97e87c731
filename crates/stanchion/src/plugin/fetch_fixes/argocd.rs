//! For Argo CD: fixes in order, and one rollout for a whole sync instead of one for each MachineConfig.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::manifests::Manifest;

const NAME: &str = "stanchion-pool-hooks";
const NAMESPACE: &str = "openshift-gitops";
const IMAGE: &str = "image-registry.openshift-image-registry.svc:5000/openshift/cli:latest";
const WAVE: &str = "argocd.argoproj.io/sync-wave";

/// Both take the pools as arguments. The mark keeps them from lifting a pause that is someone else's.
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

/// Waves: -2 the hooks' rights, -1 pause, 0 fixes, 2 fixes that depend on others, 3 resume.
pub fn prepare(manifests: &mut Vec<Manifest>) {
    for object in manifests.iter_mut().filter(|it| it.has_dependencies).flat_map(|it| &mut it.objects) {
        object["metadata"]["annotations"][WAVE] = "2".into();
    }
    let pools: BTreeSet<_> = manifests.iter().filter_map(|manifest| manifest.role.clone()).collect();
    if pools.is_empty() {
        return;
    }
    let files = [
        ("sa-and-perms", rights(&pools)),
        ("mcp-pre-hook", vec![hook("pause", "Sync", "-1", PAUSE, &pools)]),
        (
            "mcp-post-hook",
            vec![hook("resume", "Sync", "3", RESUME, &pools), hook("abort", "SyncFail", "0", RESUME, &pools)],
        ),
    ];
    manifests.extend(files.map(|(file, objects)| Manifest {
        file: file.into(),
        objects,
        role: None,
        has_dependencies: false,
    }));
}

fn rights(pools: &BTreeSet<String>) -> Vec<Value> {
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

fn hook(name: &str, phase: &str, wave: &str, script: &str, pools: &BTreeSet<String>) -> Value {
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

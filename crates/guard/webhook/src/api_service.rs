//! The discovery documents that let the guard stand behind assisted-service's APIService.

use serde_json::{Value, json};

pub const NAME: &str = "v1.admission.agentinstall.openshift.io";
pub const PATH: &str = "/apis/admission.agentinstall.openshift.io/v1/agentclusterinstallvalidators";

const GROUP: &str = "admission.agentinstall.openshift.io";

pub fn discovery_document(path: &str) -> Option<Value> {
    let group_version = format!("{GROUP}/v1");
    let version = json!({"groupVersion": group_version, "version": "v1"});
    let group = json!({
        "kind": "APIGroup", "apiVersion": "v1", "name": GROUP, "versions": [version], "preferredVersion": version,
    });
    match path.strip_prefix("/apis")?.trim_matches('/') {
        "" => Some(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": [group]})),
        GROUP => Some(group),
        rest if rest == group_version => Some(json!({
            "kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version,
            "resources": [{
                "name": "agentclusterinstallvalidators", "singularName": "", "namespaced": false,
                "group": "admission.k8s.io", "version": "v1", "kind": "AdmissionReview", "verbs": ["create"],
            }],
        })),
        _ => None,
    }
}

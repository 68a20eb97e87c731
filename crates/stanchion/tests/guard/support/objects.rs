//! Small objects of many kinds. Each is known by its path.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use stanchion_testkit::wait_until;

use super::{LABEL, Reply, World};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

pub struct Kind {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    /// The least that the API server takes.
    pub spec: Value,
}

pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1000);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

pub fn built_in(kind: &str) -> Kind {
    let pod = json!({"containers": [{"name": "idle", "image": "localhost/idle:1"}]});
    let labels = json!({"app": unique("app")});
    let workload = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let (api_version, spec) = match kind {
        "Pod" => ("v1", pod),
        "Service" => ("v1", json!({"clusterIP": "None", "selector": labels})),
        "PersistentVolumeClaim" => {
            ("v1", json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}))
        }
        "Ingress" => (
            "networking.k8s.io/v1",
            json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}),
        ),
        "Deployment" | "ReplicaSet" | "StatefulSet" => ("apps/v1", workload),
        _ => ("v1", Value::Null),
    };
    let plural = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
    Kind { api_version: api_version.into(), kind: kind.into(), plural, spec }
}

impl Kind {
    pub fn collection(&self, namespace: &str) -> String {
        let root = if self.api_version == "v1" { "api" } else { "apis" };
        format!("/{root}/{}/namespaces/{}/{}", self.api_version, name_of(namespace), self.plural)
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.spec[field] = value.into();
        self
    }

    /// An empty `protection` is no label.
    pub fn manifest(&self, protection: &str) -> Value {
        let mut manifest = json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata(&unique("it"), protection)});
        if !self.spec.is_null() {
            manifest["spec"] = self.spec.clone();
        }
        manifest
    }

    /// The path of a custom kind's CRD.
    pub fn crd(&self) -> String {
        format!("{CRDS}/{}.{}", self.plural, self.api_version.split_once('/').unwrap().0)
    }
}

fn metadata(name: &str, protection: &str) -> Value {
    json!({"name": name, "labels": if protection.is_empty() { json!({}) } else { json!({LABEL: protection}) }})
}

impl World {
    #[track_caller]
    pub fn create(&self, collection: &str, manifest: &Value) -> String {
        format!(
            "{collection}/{}",
            self.api.post(collection, manifest).ok()["metadata"]["name"].as_str().unwrap()
        )
    }

    pub fn namespace(&self, protection: &str) -> String {
        let path =
            self.create("/api/v1/namespaces", &json!({"metadata": metadata(&unique("ns"), protection)}));
        wait_until("pods can be made", || self.api.get(&format!("{path}/serviceaccounts/default")).is_ok());
        path
    }

    #[track_caller]
    pub fn make(&self, kind: &Kind, namespace: &str, protection: &str) -> String {
        self.make_owned(kind, namespace, protection, &[])
    }

    #[track_caller]
    pub fn make_owned(&self, kind: &Kind, namespace: &str, protection: &str, owners: &[&str]) -> String {
        let mut manifest = kind.manifest(protection);
        manifest["metadata"]["ownerReferences"] = self.references(owners);
        self.create(&kind.collection(namespace), &manifest)
    }

    pub fn references(&self, owners: &[&str]) -> Value {
        let reference = |path: &&str| {
            let it = self.api.get(path).ok();
            json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "name": it["metadata"]["name"], "uid": it["metadata"]["uid"]})
        };
        owners.iter().map(reference).collect()
    }

    /// A claim with these owners, and the volume that it is bound to.
    pub fn bound_claim(&self, namespace: &str, owners: &[&str]) -> (String, String) {
        let name = unique("volume");
        let claims = built_in("PersistentVolumeClaim").with("volumeName", name.as_str());
        let claim = self.make_owned(&claims, namespace, "", owners);
        let uid = self.api.get(&claim).ok()["metadata"]["uid"].take();
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"}, "csi": {"driver": "none", "volumeHandle": name},
            "claimRef": {"namespace": name_of(namespace), "name": name_of(&claim), "uid": uid},
        });
        (claim, self.create("/api/v1/persistentvolumes", &json!({"metadata": {"name": name}, "spec": spec})))
    }

    /// An object whose controller is `owner`.
    pub fn make_controlled(&self, kind: &Kind, namespace: &str, owner: &str) -> String {
        let mut manifest = kind.manifest("");
        manifest["metadata"]["ownerReferences"] = self.references(&[owner]);
        manifest["metadata"]["ownerReferences"][0]["controller"] = true.into();
        self.create(&kind.collection(namespace), &manifest)
    }

    /// Waits for the ReplicaSet that a Deployment makes.
    pub fn replica_set(&self, deployment: &str) -> String {
        let sets = deployment.rsplit_once("/deployments/").unwrap().0.to_owned() + "/replicasets";
        let app = self.api.get(deployment).ok()["spec"]["selector"]["matchLabels"]["app"].take();
        let selected = format!("{sets}?labelSelector=app%3D{}", app.as_str().unwrap());
        let name =
            || self.api.get(&selected).ok()["items"][0]["metadata"]["name"].as_str().map(str::to_owned);
        wait_until("the ReplicaSet is made", || name().is_some());
        format!("{sets}/{}", name().unwrap())
    }

    /// A new kind that takes any fields.
    pub fn widgets(&self) -> Kind {
        self.define(&format!("{}.example.com/v1", unique("group")), "Widget", &json!({}))
    }

    /// `extra` is laid over the CRD's one version.
    pub fn define(&self, api_version: &str, kind: &str, extra: &Value) -> Kind {
        let ((group, version), plural) = (api_version.split_once('/').unwrap(), kind.to_lowercase() + "s");
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let mut version =
            json!({"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": open}});
        version.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        let approval = json!({"api-approved.kubernetes.io": "unapproved, a test"});
        let metadata = json!({"name": format!("{plural}.{group}"), "annotations": approval});
        let path = self.create(CRDS, &json!({"metadata": metadata, "spec": spec}));
        wait_until("the CRD is established", || self.condition(&path, "Established")["status"] == "True");
        // Serving and discovery each follow in their own time.
        let kind = Kind { api_version: api_version.into(), kind: kind.into(), plural, spec: Value::Null };
        wait_until("the kind is served", || self.api.get(&kind.collection("default")).is_ok());
        wait_until("the kind is discovered", || {
            self.api.get(&format!("/apis/{api_version}")).text.contains(&format!("\"{}\"", kind.plural))
        });
        kind
    }

    pub fn condition(&self, path: &str, name: &str) -> Value {
        let object = self.api.get(path).ok();
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        conditions.find(|condition| condition["type"] == name).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn label(&self, path: &str, protection: &str) -> Reply {
        let value = (!protection.is_empty()).then_some(protection);
        let reply = self.api.patch(path, &json!({"metadata": {"labels": {LABEL: value}}}));
        assert!(reply.is_ok(), "{}", reply.text);
        reply
    }

    pub fn evict(&self, pod: &str, options: &Value) -> Reply {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}, "deleteOptions": options});
        self.api.post(&format!("{pod}/eviction"), &eviction)
    }

    #[track_caller]
    pub fn intact(&self, paths: &[&str]) {
        for path in paths {
            assert_eq!(self.api.get(path).ok()["metadata"]["deletionTimestamp"], Value::Null, "{path}");
        }
    }

    #[track_caller]
    pub fn await_gone(&self, path: &str) {
        wait_until(&format!("{path} is gone"), || self.api.get(path).code == 404);
    }
}

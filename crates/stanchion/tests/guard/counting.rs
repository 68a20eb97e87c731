//! The label on the object that is being deleted. No step waits for the guard: it must see each change at once.

use serde_json::json;
use stanchion_testkit::wait_until;

use crate::support::{ALWAYS, FORBIDDEN, Guard, LABEL, World, built_in, name_of, unique};

fn cascading(tail: &str) -> String {
    format!("{FORBIDDEN} for {LABEL}=Cascading and {tail}")
}

pub fn a_namespace_counts_pods_and_then_claims(world: &World, _: &Guard) {
    let (api, namespace) = (&world.api, world.namespace("Always"));
    api.delete(&namespace)
        .forbidden(ALWAYS, &format!("kubectl label namespaces/{} {LABEL}-", name_of(&namespace)));
    world.label(&namespace, "Cascading");

    let volume = unique("volume");
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Mi"}, "csi": {"driver": "none", "volumeHandle": "a"}});
    world.create("/api/v1/persistentvolumes", &json!({"metadata": {"name": volume}, "spec": spec}));
    let claim = world.make(&built_in("PersistentVolumeClaim").with("volumeName", volume), &namespace, "");
    world.make(&built_in("PersistentVolumeClaim").with("volumeName", "missing"), &namespace, "");
    // After losing a race, the binder sleeps for 15 s unless the claim changes.
    let touch = || api.patch(&claim, &json!({"metadata": {"annotations": {"touched": unique("at")}}})).ok();
    wait_until("the claim is bound", || {
        api.get(&claim).ok()["status"]["phase"] == "Bound" || touch().is_null()
    });

    // More than a page of them.
    let pods: Vec<_> = (0..260).map(|_| world.make(&built_in("Pod"), &namespace, "")).collect();
    api.delete(&namespace).forbidden(&cascading("active pods 260>0 (pods/"), "and more");
    api.patch(&format!("{}/status", pods[0]), &json!({"status": {"phase": "Succeeded"}})).ok();
    api.patch(&format!("{}/status", pods[1]), &json!({"status": {"phase": "Failed"}})).ok();
    api.patch(&pods[2], &json!({"metadata": {"finalizers": ["example.com/hold"]}})).ok();
    api.delete(&pods[2]).ok();
    api.delete(&namespace).forbidden(&cascading("active pods 257>0"), "delete those first");
    api.delete(&format!("{}?fieldSelector=status.phase%3DPending", built_in("Pod").collection(&namespace)))
        .ok();

    api.delete(&namespace).forbidden(&cascading("\"Bound\" status pvc 1>0"), name_of(&claim));
    api.delete(&claim).ok();
    api.delete(&namespace).ok();
}

pub fn a_crd_counts_its_resources(world: &World, _: &Guard) {
    let (api, namespace, widgets) = (&world.api, world.namespace(""), world.widgets());
    world.label(&widgets.crd(), "Always");
    api.delete(&widgets.crd()).forbidden(ALWAYS, "");
    world.label(&widgets.crd(), "Cascading");
    for _ in 0..5 {
        let widget = world.make(&widgets, &namespace, "");
        api.try_delete(&widgets.crd()).forbidden(&cascading("active CRs 1>0"), name_of(&widget));
        api.delete(&widget).ok();
        api.try_delete(&widgets.crd()).ok();
    }
    api.delete(&widgets.crd()).ok();
}

pub fn workloads_count_replicas(world: &World, _: &Guard) {
    let (api, namespace) = (&world.api, world.namespace(""));
    let scale = json!({"specReplicasPath": ".spec.instances", "statusReplicasPath": ".status.instances"});
    for (kind, field) in [
        (built_in("Deployment"), "replicas"),
        (built_in("ReplicaSet"), "replicas"),
        (built_in("StatefulSet"), "replicas"),
        (world.define("apps.kruise.io/v1alpha1", "CloneSet", &json!({})), "replicas"),
        (
            world.define("scaled.example.com/v1", "Database", &json!({"subresources": {"scale": scale}})),
            "instances",
        ),
    ] {
        let workload = world.make(&kind.with(field, 0), &namespace, "Always");
        api.delete(&workload).forbidden(ALWAYS, "");
        assert_eq!(world.label(&workload, "Cascading").warnings, "");
        api.patch(&workload, &json!({"spec": {field: 2}})).ok();
        api.delete(&workload).forbidden(&cascading("replicas 2>0"), "scale it to 0");
        api.delete(&namespace).forbidden(FORBIDDEN, name_of(&workload));
        api.patch(&workload, &json!({"spec": {field: 0}})).ok();
        api.try_delete(&namespace).ok();
        api.delete(&workload).ok();
    }
}

pub fn any_kind_can_be_protected(world: &World, _: &Guard) {
    let namespace = world.namespace("");
    let kinds = ["Service", "Ingress", "ConfigMap", "Secret", "Pod", "PersistentVolumeClaim"].map(built_in);
    for kind in kinds.iter().chain([&world.widgets()]) {
        let object = world.make(kind, &namespace, "Always");
        world.api.delete(&object).forbidden(ALWAYS, "");
        let warnings = world.label(&object, "Cascading").warnings;
        assert!(warnings.contains(&format!("protects nothing on kind {}", kind.kind)), "{warnings}");
        world.api.delete(&object).ok();
    }
}

pub fn every_way_to_delete_is_judged(world: &World, _: &Guard) {
    let (api, namespace, kind) = (&world.api, world.namespace(""), built_in("Deployment"));
    let kept = world.make(&kind, &namespace, "Always");
    for way in [
        kind.collection(&namespace),
        format!("{kept}?propagationPolicy=Orphan"),
        format!("{kept}?gracePeriodSeconds=0"),
    ] {
        api.delete(&way).forbidden(ALWAYS, name_of(&kept));
    }
    world.intact(&[&kept]);

    world.label(&kept, "");
    api.patch(&kept, &json!({"metadata": {"finalizers": ["example.com/hold"]}})).ok();
    api.delete(&kept).ok();
    world.label(&kept, "Always");
    api.delete(&kept).ok();
    api.delete(&namespace).ok();
}

pub fn labels_that_do_nothing_draw_warnings(world: &World, _: &Guard) {
    let (api, namespace, kind) = (&world.api, world.namespace(""), built_in("Deployment"));
    let created = api.post(&kind.collection(&namespace), &kind.manifest("always"));
    assert!(created.warnings.contains(&format!("{LABEL}=always protects nothing")), "{created:?}");
    assert_eq!(created.ok()["metadata"]["labels"][LABEL], "always");
    assert!(world.label(&namespace, "true").warnings.contains("Always and Cascading"));
    assert_eq!(api.patch(&namespace, &json!({"metadata": {"labels": {"other": "change"}}})).warnings, "");
    assert_eq!(world.label(&namespace, "Cascading").warnings, "");

    let mut templated = kind.manifest("Always");
    templated["spec"]["template"]["metadata"]["labels"][LABEL] = "Always".into();
    assert!(
        api.post(&format!("{}?dryRun=All", kind.collection(&namespace)), &templated)
            .warnings
            .contains("stops rollouts")
    );
    api.delete(&namespace).ok();
}

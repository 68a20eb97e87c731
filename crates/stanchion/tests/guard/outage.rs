//! The table of what holds while the guard is down, row by row.

use serde_json::{Value, json};
use stanchion_testkit::wait_until;

use crate::cluster_install::installs;
use crate::support::{ALWAYS, WEBHOOKS, World, built_in, name_of};

#[test]
#[ignore = "needs a control plane"]
fn an_outage_holds_the_protected_and_spares_the_rest() {
    let world = World::start();
    let (api, guard) = (&world.api, world.guard(&[]));
    let (pods, maps, deployments) = (built_in("Pod"), built_in("ConfigMap"), built_in("Deployment"));
    let (holding, plain) = (world.namespace(""), world.namespace(""));
    let (held_kind, plain_kind) = (world.widgets(), world.widgets());
    let widget = world.make(&held_kind, &holding, "Always");
    let owner = world.make(&deployments, &holding, "");
    let between = world.make_owned(&maps, &holding, "", &[&owner]);
    let owned = world.make_owned(&maps, &holding, "Always", &[&between]);
    let pod = world.make(&pods, &holding, "Always");
    let busy = world.make(&built_in("ReplicaSet").with("replicas", 1), &holding, "Cascading");

    let stored = world.namespace("");
    let claimant = world.make(&built_in("StatefulSet"), &stored, "");
    let (claim, volume) = world.bound_claim(&stored, &[&claimant]);
    world.label(&volume, "Always");
    let [serving, unprotected] = ["Always", ""]
        .map(|protection| world.make(&built_in("Deployment").with("replicas", 1), &holding, protection));
    let [live_set, free_set] = [&serving, &unprotected].map(|deployment| world.replica_set(deployment));

    let install = world.make(&installs(&world), &holding, "");
    api.patch(&install, &json!({"metadata": {"finalizers": ["example.com/hold"]}})).ok();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    world.policy(
        &json!({"target": target, "immutable": ["spec.minReadySeconds"], "exempt": {"users": ["ann"]}}),
    );
    let mut own = deployments.manifest("");
    own["metadata"]["name"] = "stanchion-guard".into();
    let own = world.create(&deployments.collection("openshift-compliance"), &own);
    // Too many to list one by one.
    let crowded = world.namespace("");
    let long_named = |index: u8| {
        let mut manifest = pods.manifest("Always");
        manifest["metadata"]["name"] = format!("{index:a<250}").into();
        world.create(&pods.collection(&crowded), &manifest)
    };
    let crowd: Vec<_> = (0..200).map(long_named).collect();
    wait_until("the list is widened", || {
        api.get(WEBHOOKS).text.contains(&format!("{}/*", name_of(&crowded)))
    });
    world.evict(&world.make(&pods, &crowded, ""), &Value::Null).ok();
    for holder in [&holding, &held_kind.crd(), &owner, &between, &pod, &stored, &claimant, &claim, &serving] {
        world.await_listed(holder);
    }

    // The guard is not even asked about an unprotected pod, so it may also hang.
    let asked = || guard.metric(r#"stanchion_guard_reviews_total{guard="deletion",verdict="allowed"}"#);
    api.delete(&world.make(&pods, &holding, "")).ok();
    assert_eq!(asked(), None);
    api.delete(&world.namespace("")).ok();
    assert_eq!(asked(), Some(1));
    drop(guard);
    wait_until("the API server has the last configuration", || {
        !world.evict(&crowd[199], &json!({"dryRun": ["All"]})).is_ok()
    });

    for protected in [&widget, &owned, &pod, &busy, &holding, &held_kind.crd(), &owner, &between] {
        api.delete(protected).unanswered();
    }
    for holder in [&stored, &claimant, &claim, &format!("{claim}?propagationPolicy=Orphan"), &live_set] {
        api.delete(holder).unanswered();
    }
    api.delete(&free_set).ok();
    api.delete(&world.bound_claim(&stored, &[]).0).ok();
    api.acting_as("system:serviceaccount:kube-system:deployment-controller").try_delete(&live_set).ok();
    api.delete(&held_kind.collection(&holding)).unanswered();
    world.evict(&pod, &Value::Null).unanswered();
    world.evict(&crowd[199], &Value::Null).unanswered();
    api.delete(&world.make(&maps, &holding, "Always")).unanswered();

    for kind in [&pods, &maps, &deployments, &held_kind] {
        api.delete(&world.make(kind, &holding, "")).ok();
        api.delete(&world.make(kind, &holding, "always")).ok();
    }
    for kind in [&pods, &deployments, &built_in("Ingress")] {
        api.delete(&world.make(kind, &holding, "Cascading")).ok();
    }
    world.evict(&world.make(&pods, &holding, ""), &Value::Null).ok();
    api.delete(&format!("{owner}?propagationPolicy=Orphan&dryRun=All")).ok();
    world.make(&pods, &plain, "");
    api.delete(&plain_kind.crd()).ok();
    api.delete(&plain).ok();
    world.label(&owned, "");
    api.delete(&owned).ok();

    let slower = json!({"spec": {"minReadySeconds": 5}});
    api.patch(&owner, &slower).unanswered();
    api.patch(&owner, &json!({"spec": {"revisionHistoryLimit": 5}})).ok();
    api.impersonating("ann", "staff").patch(&owner, &slower).ok();
    api.patch(&own, &slower).ok();
    api.patch(&install, &json!({"spec": {"apiVIP": "a"}})).unanswered();
    api.delete(&install).ok();
    api.patch(&install, &json!({"metadata": {"finalizers": null}})).ok();
    world.await_gone(&plain);

    // Back again, it catches up, and restores a configuration that was removed or changed.
    let guard = world.guard(&[]);
    api.delete(&between).ok();
    for tamper in
        [&(|| api.delete(WEBHOOKS)) as &dyn Fn() -> _, &|| api.patch(WEBHOOKS, &json!({"webhooks": []}))]
    {
        tamper().ok();
        wait_until("the webhooks are back", || api.get(WEBHOOKS).text.contains(name_of(&holding)));
        wait_until("the API server has them", || api.try_delete(&widget).text.contains(ALWAYS));
    }

    // Removal in an emergency.
    drop(guard);
    api.delete(WEBHOOKS).ok();
    wait_until("nothing is protected", || api.delete(&widget).is_ok());
}

//! The objects that run a protected workload's replicas.

use serde_json::json;
use stanchion_testkit::wait_until;

use crate::support::{FORBIDDEN, Guard, Kind, World, built_in, name_of};

pub fn a_live_replica_set_is_its_controllers_to_delete(world: &World, _: &Guard) {
    let (api, namespace) = (&world.api, world.namespace(""));
    let deployments = || built_in("Deployment").with("replicas", 1);
    api.delete(&world.replica_set(&world.make(&deployments(), &namespace, ""))).ok();

    for protection in ["Always", "Cascading"] {
        let deployment = world.make(&deployments(), &namespace, protection);
        let set = world.replica_set(&deployment);
        for query in ["", "?propagationPolicy=Orphan"] {
            api.delete(&format!("{set}{query}"))
                .forbidden(FORBIDDEN, &format!("deployments.apps/{}", name_of(&deployment)));
        }
        api.acting_as("system:serviceaccount:kube-system:deployment-controller").try_delete(&set).ok();

        api.patch(&deployment, &json!({"spec": {"replicas": 0}})).ok();
        wait_until("the ReplicaSet is scaled down", || api.get(&set).ok()["spec"]["replicas"] == 0);
        api.delete(&set).ok();
    }
}

pub fn a_custom_workloads_controller_is_recognised(world: &World, _: &Guard) {
    let (api, namespace) = (&world.api, world.namespace(""));
    let kind =
        world.define("controlled.example.com/v1", "Database", &json!({"subresources": {"status": {}}}));
    let database = world.make(&kind, &namespace, "Always");
    let deployment =
        world.make_controlled(&built_in("Deployment").with("replicas", 1), &namespace, &database);
    let daemon_sets =
        Kind { kind: "DaemonSet".into(), plural: "daemonsets".into(), ..built_in("Deployment") };
    for live in [
        &deployment,
        &world.replica_set(&deployment),
        &world.make_controlled(&daemon_sets, &namespace, &database),
    ] {
        api.delete(live).forbidden(FORBIDDEN, name_of(&database));
    }
    api.delete(&world.make_controlled(&built_in("Pod"), &namespace, &database)).ok();

    let rule = |group: &str, resource: &str, verb: &str| json!({"apiGroups": [group], "resources": [resource], "verbs": [verb]});
    let delete = rule("apps", "deployments", "delete");
    let [controller, editor, pipeline] = [
        ("db:operator", json!([delete, rule("controlled.example.com", "databases/status", "patch")])),
        ("db:editor", json!([delete, rule("controlled.example.com", "databases", "*")])),
        ("db:pipeline", json!([rule("*", "*", "*")])),
    ]
    .map(|(account, rules)| world.grant(account, &rules));
    let delete_as = |user: &str| api.acting_as(user).try_delete(&deployment);
    wait_until("the last account has its rights", || delete_as(&pipeline).text.contains(FORBIDDEN));
    delete_as(&editor).forbidden(FORBIDDEN, "stanchion.dev/controller=");
    delete_as(&controller).ok();

    api.patch(&database, &json!({"metadata": {"annotations": {"stanchion.dev/controller": pipeline}}})).ok();
    delete_as(&pipeline).ok();
    delete_as(&controller).forbidden(FORBIDDEN, name_of(&database));
    world.label(&database, "");
    api.delete(&deployment).ok();
}

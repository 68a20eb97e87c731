//! The AgentClusterInstall guard on its two routes. The guard's unit tests cover each line of the diff.

use serde_json::{Value, json};
use stanchion_testkit::{repository, wait_until};

use crate::support::{Guard, Kind, World};

const GROUP: &str = "/apis/admission.agentinstall.openshift.io/v1";
const SINGLE_NODE: &str = "UserManagedNetworking must be set to true with SNO";

pub fn installs(world: &World) -> Kind {
    world.define(
        "extensions.hive.openshift.io/v1beta1",
        "AgentClusterInstall",
        &json!({"subresources": {"status": {}}}),
    )
}

pub fn set_phase(world: &World, install: &str, reason: &str) {
    let status =
        json!({"status": {"conditions": [{"type": "Completed", "status": "False", "reason": reason}]}});
    world.api.patch(&format!("{install}/status"), &status).ok();
}

fn frozen(line: &str) -> String {
    format!(
        "Attempted to change AgentClusterInstall.Spec which is immutable after install started, \
         except for ClusterMetadata fields. Unsupported change: \n\t{line}"
    )
}

pub fn checks_come_in_order(world: &World, _: &Guard) {
    let (api, namespace) = (&world.api, world.namespace(""));
    let kind = installs(world).with("networking", json!({"userManagedNetworking": false}));
    let agents = |count: u8| json!({"provisionRequirements": {"controlPlaneAgents": count}});
    let install = world.make(&kind, &namespace, "");
    let single = kind.with("provisionRequirements", json!({"controlPlaneAgents": 1}));
    let refused = api.post(&single.collection(&namespace), &single.manifest(""));
    assert_eq!((refused.refusal(409), &refused.body["reason"]), (SINGLE_NODE, &json!("Conflict")));

    let change = |spec: Value| api.patch(&install, &json!({"spec": spec}));
    change(agents(3)).ok();
    set_phase(world, &install, "InstallationInProgress");
    let refused =
        change(json!({"imageSetRef": {"name": "a"}, "provisionRequirements": {"controlPlaneAgents": 1}}));
    assert_eq!(
        refused.refusal(400),
        "Attempted to change AgentClusterInstall.ImageSetRef which is immutable"
    );
    assert_eq!(refused.body["reason"], "BadRequest");
    assert_eq!(change(agents(1)).refusal(409), SINGLE_NODE);
    assert_eq!(change(agents(5)).refusal(400), frozen("ProvisionRequirements.ControlPlaneAgents: (3 => 5)"));
    assert_eq!(
        change(json!({"proxy": {}})).refusal(400),
        frozen("Proxy: (<nil> => &{HTTPProxy: HTTPSProxy: NoProxy:})")
    );
    assert_eq!(change(json!({"apiVIP": 7})).refusal(400), "cannot decode spec.apiVIP: it must be a string");
    change(json!({"clusterMetadata": {"clusterID": "c"}, "apiVIPs": [], "sshPublicKey": ""})).ok();

    set_phase(world, &install, "InstallationCompleted");
    change(agents(5)).ok();
    assert_eq!(
        change(json!({"apiVIPs": ["a"]})).refusal(400),
        frozen("APIVIPs: (<invalid reflect.Value> => a)")
    );
    api.delete(&install).ok();
}

pub fn an_api_service_reaches_the_guard(world: &World, guard: &Guard) {
    let (api, name) = (&world.api, "agentinstalladmission");
    let spec = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
    world.create("/api/v1/namespaces/default/services", &json!({"metadata": {"name": name}, "spec": spec}));
    let spec = json!({
        "group": "admission.agentinstall.openshift.io", "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 15,
        "service": {"namespace": "default", "name": name, "port": guard.port},
    });
    let manifest = json!({"metadata": {"name": "v1.admission.agentinstall.openshift.io"}, "spec": spec});
    let service = world.create("/apis/apiregistration.k8s.io/v1/apiservices", &manifest);
    wait_until("the guard has given it a CA", || api.get(GROUP).is_ok());
    assert_eq!(world.condition(&service, "Available")["status"], "True");
    wait_until("kubectl discovers it", || {
        world.cluster.kubectl(&["api-resources"]).stdout.contains("agentclusterinstallvalidators")
    });

    let review =
        std::fs::read_to_string(repository("crates/guard/policy/reviews/cluster-install-update.json"))
            .unwrap();
    let answer = api.send("POST", &format!("{GROUP}/agentclusterinstallvalidators"), review.clone());
    let review: Value = serde_json::from_str(&review).unwrap();
    assert_eq!((answer.code, &answer.body["request"]), (201, &review["request"]));
    assert_eq!(answer.body["response"]["uid"], review["request"]["uid"]);
    let lines = "Networking.ClusterNetwork.HostPrefix: (23 => 24)\n\tAPIVIP: (192.0.2.10 => 192.0.2.20)";
    assert_eq!(answer.body["response"]["status"]["message"], frozen(lines));
}

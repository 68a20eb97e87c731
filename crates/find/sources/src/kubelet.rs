//! Kubelets' live configuration, in each place where content of some age expects it.

use futures::StreamExt;
use serde_json::{Value, json};
use stanchion_probes::{SuppliedFiles, yaml_alternatives};

use crate::api::{Api, Failure, items};
use crate::fetch::REQUESTS_AT_ONCE;
use crate::{Fetched, Needs};

pub(crate) const NODE_PATHS: [&str; 2] = [
    "/etc/kubernetes/compliance-operator/kubeletconfig/openscap-kubeletconfig",
    "/tmp/runtime/openscap-kubeletconfig",
];

pub fn configz_path(node: &str) -> String {
    format!("/api/v1/nodes/{node}/proxy/configz")
}

/// What to lay over a node's root for its scan, given the reply from its kubelet's `/configz`.
pub fn node_files(configz: Result<String, String>) -> SuppliedFiles {
    NODE_PATHS.into_iter().map(|path| (path.to_owned(), configz.clone())).collect()
}

struct Node {
    labels: Value,
    config: Result<Value, String>,
}

/// Adds the files for roles to `below_root`, and gives those that have paths of their own.
pub(crate) async fn fetch(api: &Api, needs: &Needs, below_root: &mut Fetched) -> SuppliedFiles {
    if needs.kubelet_roles.is_empty() && !needs.kubelet_of_all_nodes {
        return SuppliedFiles::new();
    }
    let nodes = nodes(api).await;
    let configs_of = |role: Option<&str>| {
        let has_role = |node: &&Node| {
            role.is_none_or(|role| node.labels.get(format!("node-role.kubernetes.io/{role}")).is_some())
        };
        let configs = nodes.as_ref()?.iter().filter(has_role).map(|node| node.config.clone());
        let none = || {
            format!(
                "there is no {}node to ask for its kubelet configuration",
                role.map(|r| format!("{r} ")).unwrap_or_default()
            )
        };
        Some(distinct(configs.collect::<Result<_, _>>()?)).filter(|all| !all.is_empty()).ok_or_else(none)
    };
    // Keeping only the values on which the nodes agree would pass a rule that forbids one node's value.
    let documents = |configs: Vec<Value>, shape: fn(Value) -> Value| {
        yaml_alternatives(configs.into_iter().map(|config| shape(config).to_string()))
    };
    for role in &needs.kubelet_roles {
        below_root.add(
            format!("/kubeletconfig/role/{role}"),
            configs_of(Some(role)).map(|all| documents(all, with_kind)),
        );
    }
    match needs.kubelet_of_all_nodes {
        true => {
            node_files(configs_of(None).map(|all| documents(all, |config| json!({"kubeletconfig": config}))))
        }
        false => SuppliedFiles::new(),
    }
}

async fn nodes(api: &Api) -> Result<Vec<Node>, String> {
    let get = async |uri: &str| {
        api.get(uri).await.map_err(|failure| match failure {
            Failure::NotFound => format!("cannot fetch {uri}: not found"),
            Failure::Other(problem) => problem,
        })
    };
    let mut list = get("/api/v1/nodes").await?;
    let ask = |mut node: Value| async move {
        let name = node["metadata"]["name"].as_str().unwrap_or_default();
        let reply = get(&configz_path(name)).await;
        let missing = || format!("the kubelet of {name} gave no configuration");
        let config = reply.and_then(|mut reply| {
            reply.get_mut("kubeletconfig").filter(|c| c.is_object()).map(Value::take).ok_or_else(missing)
        });
        Node { labels: node.pointer_mut("/metadata/labels").map(Value::take).unwrap_or_default(), config }
    };
    let listed = items(&mut list).map(std::mem::take).unwrap_or_default();
    Ok(futures::stream::iter(listed).map(ask).buffered(REQUESTS_AT_ONCE).collect().await)
}

fn with_kind(mut config: Value) -> Value {
    config["kind"] = "KubeletConfiguration".into();
    config["apiVersion"] = "kubelet.config.k8s.io/v1beta1".into();
    config
}

fn distinct(mut configs: Vec<Value>) -> Vec<Value> {
    configs.sort_by_cached_key(Value::to_string);
    configs.dedup();
    configs
}

//! Kubelets' live configuration, in each place where content of some age expects it.

use futures::StreamExt;
use serde_json::{Value, json};
use stanchion_probes::SuppliedFiles;

use crate::api::{Api, Failure, items};
use crate::fetch::REQUESTS_AT_ONCE;
use crate::{Fetched, Needs};

pub(crate) const NODE_PATHS: [&str; 2] = [
    "/etc/kubernetes/compliance-operator/kubeletconfig/openscap-kubeletconfig",
    "/tmp/runtime/openscap-kubeletconfig",
];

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
        Some(comparable(configs.collect::<Result<_, _>>()?)).filter(|all| !all.is_empty()).ok_or_else(none)
    };
    let documents = |configs: Vec<Value>, shape: fn(Value) -> Value| {
        configs.into_iter().map(|config| shape(config).to_string()).collect::<Vec<_>>().join("\n---\n")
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
        let reply = get(&format!("/api/v1/nodes/{name}/proxy/configz")).await;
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

/// The distinct configurations, each cut down to the settings that every node has. A rule then sees
/// every node's value, and misses a setting that any node lacks. Keeping only the values on which
/// the nodes agree would pass a rule that forbids one node's value.
fn comparable(mut configs: Vec<Value>) -> Vec<Value> {
    let Some(mut shape) = configs.first().cloned() else { return configs };
    configs.iter().for_each(|config| keep_shared(&mut shape, config));
    configs.iter_mut().for_each(|config| keep_shared(config, &shape));
    configs.sort_by_cached_key(Value::to_string);
    configs.dedup();
    configs
}

fn keep_shared(config: &mut Value, other: &Value) {
    if let Some(settings) = config.as_object_mut() {
        settings.retain(|name, value| other.get(name).inspect(|theirs| keep_shared(value, theirs)).is_some());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_every_nodes_value_of_the_settings_that_all_have() {
        let open = json!({"authorization": {"mode": "AlwaysAllow"}});
        let closed = json!({"authorization": {"mode": "Webhook"}});
        let closed_with_more = json!({"authorization": {"mode": "Webhook", "ttl": 5}, "rotate": true});
        assert_eq!(comparable(vec![closed_with_more, open.clone(), closed.clone()]), [open, closed]);
    }
}

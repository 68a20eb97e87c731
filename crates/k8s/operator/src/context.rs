use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::runtime::reflector;
use kube::{Api, Client, Resource};
use serde_json::Value;
pub use stanchion_client::now;
use stanchion_crds::{ComplianceScan, ComplianceSuite};

use crate::Settings;

/// What the controllers and the server share.
pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub leading: AtomicBool,
    pub scans: reflector::Store<ComplianceScan>,
    pub suites: reflector::Store<ComplianceSuite>,
    pub contents: crate::content::Cache,
    pub bundle_polls: crate::bundle::Polls,
    pub dispatch: crate::scan::Dispatch,
    pub surveys: crate::remediation::Surveys,
    pub agents: crate::server::Agents,
    pub machines: crate::pool::Nodes,
    pub metrics: crate::metrics::Metrics,
    pub raw: Option<stanchion_results::Store>,
}

impl Context {
    /// The objects of one kind in the operator's namespace.
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.settings.namespace)
    }

    /// With the operator's key, content could pose as the operator to every node.
    pub fn api_for_content(&self) -> stanchion_sources::Api {
        let elsewhere = self.settings.pull_secrets.iter().filter_map(|name| name.split_once('/'));
        let secrets =
            elsewhere.map(|(namespace, name)| format!("/api/v1/namespaces/{namespace}/secrets/{name}"));
        let own = format!("/api/v1/namespaces/{}/secrets", self.settings.namespace);
        let (client, timeout) = (self.client.clone(), Duration::from_secs(120));
        stanchion_sources::Api { client, timeout, withheld: secrets.chain([own]).collect() }
    }

    /// An API server that is starting refuses what it will soon allow, and lacks what it will soon serve.
    pub async fn api_is_ready(&self) -> bool {
        let ask = async {
            anyhow::Ok(self.client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?)
        };
        matches!(tokio::time::timeout(Duration::from_secs(10), ask).await, Ok(Ok(_)))
    }

    /// An object of a kind that the cluster may not serve, or not to us.
    pub async fn get_if_served(&self, path: &str) -> anyhow::Result<Option<Value>> {
        match self.client.request(http::Request::get(path).body(Vec::new())?).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(None),
            other => Ok(Some(other?)),
        }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! Takes Stanchion out of a cluster, and leaves what users stored.
//!
//! The order matters. Nodes come to rest while the operator and the agents can still see them through. Then the
//! processes stop, since they would put back whatever is removed. Every step can be repeated.

mod leftovers;
mod rollout;
mod workloads;

use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use stanchion_protocol::ENDPOINT_CONFIG_MAP;
use tokio::time::{Instant, sleep, timeout};

use crate::objects::{self, Object};

const POLL: Duration = Duration::from_secs(1);
/// For one attempt at a step, and for each step but the wait for nodes.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Uninstall<'a> {
    /// Its default namespace is Stanchion's.
    pub client: Client,
    /// For nodes that are in the middle of an update.
    pub timeout: Duration,
    /// Waits for no node.
    pub force: bool,
    /// Is told each change, and each thing that is left for a person.
    pub say: &'a dyn Fn(&str),
}

/// What a step is waiting for, if anything.
type Awaited = anyhow::Result<Option<String>>;

impl Uninstall<'_> {
    pub async fn run(&self) -> anyhow::Result<()> {
        self.steps().await.map_err(|error| anyhow!(objects::describe(&error)))
    }

    async fn steps(&self) -> anyhow::Result<()> {
        if self.namespace_is_terminating().await? {
            return self.free_namespace().await;
        }
        // Unless an operator has led here, the pools and the finalizers are somebody else's.
        let endpoint = self.api::<ConfigMap>().get_metadata_opt(ENDPOINT_CONFIG_MAP).await;
        let had_operator = endpoint.context("cannot look for the operator")?.is_some();
        let has_workloads = self.delete_workloads(true).await.context("nothing was changed")?;
        if !had_operator && !has_workloads {
            let namespace = self.client.default_namespace();
            (self.say)(&format!("Stanchion does not run in namespace {namespace}; -n chooses another"));
        }

        if had_operator {
            self.finish(self.timeout, async || self.bring_nodes_to_rest().await).await.context(
                "Stanchion still runs, and its pools stay paused for five minutes. Run this again, or use \
                 `stanchion uninstall --force` if the node will not come back",
            )?;
        }
        self.finish(PATIENCE, async || self.stop_workloads().await).await?;
        self.finish(PATIENCE, async || self.remove_webhooks().await.map(|()| None)).await?;
        self.finish(PATIENCE, async || self.remove_pause_policy().await.map(|()| None)).await?;
        if had_operator {
            self.finish(PATIENCE, async || self.release_nodes().await.map(|()| None)).await?;
            self.finish(PATIENCE, async || self.release_pools().await.map(|()| None)).await?;
            self.finish(PATIENCE, async || self.remove_finalizers().await.map(|()| None)).await?;
        }
        self.finish(PATIENCE, async || self.remove_own_records().await.map(|()| None)).await
    }

    async fn namespace_is_terminating(&self) -> anyhow::Result<bool> {
        match Api::<Namespace>::all(self.client.clone()).get(self.client.default_namespace()).await {
            Ok(namespace) => Ok(objects::is_deleted(&namespace)),
            Err(error) if objects::has_code(&error, 404) || objects::has_code(&error, 403) => Ok(false),
            Err(error) => Err(error).context("cannot read the namespace"),
        }
    }

    /// The namespace's deletion takes the processes and their records with it. So there is nobody to bring nodes to
    /// rest, no sign that an operator led here, and no owner left for the finalizers that hold the namespace.
    async fn free_namespace(&self) -> anyhow::Result<()> {
        (self.say)(&format!("Namespace {} is being deleted", self.client.default_namespace()));
        // A webhook whose guard is gone could refuse to let the pods go.
        self.finish(PATIENCE, async || self.remove_webhooks().await.map(|()| None)).await?;
        self.finish(PATIENCE, async || self.stop_workloads().await).await?;
        // A guard that was still running will have put its webhook back.
        self.finish(PATIENCE, async || self.remove_webhooks().await.map(|()| None)).await?;
        self.finish(PATIENCE, async || self.remove_pause_policy().await.map(|()| None)).await?;
        self.finish(PATIENCE, async || self.remove_finalizers().await.map(|()| None)).await?;
        if !self.has_operator_elsewhere().await? {
            self.finish(PATIENCE, async || self.release_nodes().await.map(|()| None)).await?;
        }
        self.finish(PATIENCE, async || self.release_pools().await.map(|()| None)).await
    }

    async fn has_operator_elsewhere(&self) -> anyhow::Result<bool> {
        let endpoints = ListParams::default().fields(&format!("metadata.name={ENDPOINT_CONFIG_MAP}"));
        let found = Api::<ConfigMap>::all(self.client.clone()).list_metadata(&endpoints).await;
        let found = found.context("cannot look for an operator in another namespace")?;
        Ok(found.iter().any(|map| map.namespace().as_deref() != Some(self.client.default_namespace())))
    }

    /// Repeats a step through lost races, and through the reboot of an API server's node.
    async fn finish(&self, within: Duration, step: impl AsyncFn() -> Awaited) -> anyhow::Result<()> {
        let (deadline, mut said) = (Instant::now() + within, String::new());
        loop {
            let awaited = match timeout(PATIENCE, step()).await {
                Ok(Ok(None)) => return Ok(()),
                Ok(Ok(Some(awaited))) => awaited,
                Ok(Err(error)) if !objects::is_transient(&error) => return Err(error),
                Ok(Err(error)) => format!("another try, after: {}", objects::describe(&error)),
                Err(_) => "the API server".into(),
            };
            if Instant::now() >= deadline {
                bail!("gave up waiting for {awaited}");
            }
            if awaited != said {
                (self.say)(&format!("Waiting for {awaited}"));
                said = awaited;
            }
            sleep(POLL).await;
        }
    }

    fn api<K: Object<Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::default_namespaced(self.client.clone())
    }
}

/// For a kind that the cluster need not have.
fn or_nothing<T: Default>(listed: anyhow::Result<T>) -> anyhow::Result<T> {
    match listed {
        Err(error) if error.downcast_ref().is_some_and(|it| objects::has_code(it, 404)) => Ok(T::default()),
        other => other,
    }
}

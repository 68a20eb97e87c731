//! Takes Stanchion out of a cluster, and leaves what users stored.
//!
//! The order matters. Nodes finish their updates while the operator and the agents still run. Then the
//! processes stop, since they would put back whatever is removed. Every step can be repeated.

mod leftovers;
mod rollout;
mod workloads;

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use stanchion_client::{self as client, Object};
use stanchion_protocol::ENDPOINT_CONFIG_MAP;
use tokio::time::{Instant, sleep, timeout};

const POLL: Duration = Duration::from_secs(1);
/// Limits one attempt at a step, and each whole step but the wait for nodes.
const STEP_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Uninstall<'a> {
    /// Its default namespace is Stanchion's.
    pub client: Client,
    /// How long to wait for nodes that are in the middle of an update.
    pub timeout: Duration,
    /// Whether to skip that wait.
    pub force: bool,
    /// Receives a line for each change, and for each thing that is left for a person to do.
    pub print: &'a dyn Fn(&str),
}

/// What a step is waiting for, if anything.
type WaitingFor = Result<Option<String>>;

impl Uninstall<'_> {
    /// Removes Stanchion from the namespace of the client.
    pub async fn run(&self) -> Result<()> {
        self.steps().await.map_err(|error| anyhow!(client::describe_briefly(&error)))
    }

    /// Takes every step of the removal, in order.
    async fn steps(&self) -> Result<()> {
        if self.namespace_is_terminating().await? {
            return self.free_namespace().await;
        }
        // Unless an operator has led here, the pools and the finalizers are somebody else's.
        let endpoint = self.api::<ConfigMap>().get_metadata_opt(ENDPOINT_CONFIG_MAP).await;
        let had_operator = endpoint.context("cannot look for the operator")?.is_some();
        let has_workloads = self.delete_workloads(true).await.context("nothing was changed")?;
        if !had_operator && !has_workloads {
            let namespace = self.client.default_namespace();
            (self.print)(&format!("Stanchion does not run in namespace {namespace}; -n chooses another"));
        }

        if had_operator {
            self.poll_until_done(self.timeout, async || self.wind_down_rollouts().await).await.context(
                "Stanchion still runs, and its pools stay paused for five minutes. Run this again, or use \
                 `stanchion uninstall --force` if the node will not come back",
            )?;
        }
        self.poll_until_done(STEP_TIMEOUT, async || self.stop_workloads().await).await?;
        self.retry(async || self.remove_webhooks().await).await?;
        self.retry(async || self.remove_pause_policy().await).await?;
        if had_operator {
            self.retry(async || self.release_nodes().await).await?;
            self.retry(async || self.release_pools().await).await?;
            self.retry(async || self.remove_finalizers().await).await?;
        }
        self.retry(async || self.remove_runtime_objects().await).await
    }

    async fn namespace_is_terminating(&self) -> Result<bool> {
        match Api::<Namespace>::all(self.client.clone()).get(self.client.default_namespace()).await {
            Ok(namespace) => Ok(client::is_deleted(&namespace)),
            Err(error) if client::has_code(&error, 404) || client::has_code(&error, 403) => Ok(false),
            Err(error) => Err(error).context("cannot read the namespace"),
        }
    }

    /// Cleans up while the namespace is being deleted. That deletion takes the processes and their objects with it,
    /// so nothing can finish a node's update, and nothing else would remove the finalizers that hold the namespace.
    async fn free_namespace(&self) -> Result<()> {
        (self.print)(&format!("Namespace {} is being deleted", self.client.default_namespace()));
        // A webhook whose guard is gone could refuse to let the pods go.
        self.retry(async || self.remove_webhooks().await).await?;
        self.poll_until_done(STEP_TIMEOUT, async || self.stop_workloads().await).await?;
        // A guard that was still running will have put its webhook back.
        self.retry(async || self.remove_webhooks().await).await?;
        self.retry(async || self.remove_pause_policy().await).await?;
        self.retry(async || self.remove_finalizers().await).await?;
        if !self.has_operator_elsewhere().await? {
            self.retry(async || self.release_nodes().await).await?;
        }
        self.retry(async || self.release_pools().await).await
    }

    async fn has_operator_elsewhere(&self) -> Result<bool> {
        let endpoints = ListParams::default().fields(&format!("metadata.name={ENDPOINT_CONFIG_MAP}"));
        let found = Api::<ConfigMap>::all(self.client.clone()).list_metadata(&endpoints).await;
        let found = found.context("cannot look for an operator in another namespace")?;
        Ok(found.iter().any(|map| map.namespace().as_deref() != Some(self.client.default_namespace())))
    }

    /// Runs a step that waits for nothing, and repeats it after a transient error.
    async fn retry(&self, step: impl AsyncFn() -> Result<()>) -> Result<()> {
        self.poll_until_done(STEP_TIMEOUT, async || step().await.map(|()| None)).await
    }

    /// Repeats a step until it waits for nothing more. Conflicts and outages of the API server are retried too.
    async fn poll_until_done(&self, within: Duration, step: impl AsyncFn() -> WaitingFor) -> Result<()> {
        let (deadline, mut printed) = (Instant::now() + within, String::new());
        loop {
            let awaited = match timeout(STEP_TIMEOUT, step()).await {
                Ok(Ok(None)) => return Ok(()),
                Ok(Ok(Some(awaited))) => awaited,
                Ok(Err(error)) if !client::is_transient(&error) => return Err(error),
                Ok(Err(error)) => format!("another try, after: {}", client::describe_briefly(&error)),
                Err(_) => "the API server".into(),
            };
            if Instant::now() >= deadline {
                bail!("gave up waiting for {awaited}");
            }
            if awaited != printed {
                (self.print)(&format!("Waiting for {awaited}"));
                printed = awaited;
            }
            sleep(POLL).await;
        }
    }

    fn api<K: Object<Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::default_namespaced(self.client.clone())
    }
}

/// Treats a kind that the cluster does not serve as having no objects.
fn default_if_not_found<T: Default>(listed: Result<T>) -> Result<T> {
    match listed {
        Err(error) if client::status_code(&error) == Some(404) => Ok(T::default()),
        other => other,
    }
}

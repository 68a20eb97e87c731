//! Stops the chart's three components.

use anyhow::Context as _;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::DeleteParams;
use stanchion_client::{self as client, Object, now};
use stanchion_crds::names::some_of;

use super::{Uninstall, WaitingFor};

pub const GUARD: &str = "stanchion-guard";
/// Selects the pods that write to the API. Agents do not, so their pods are not waited for.
const WRITERS: &str = "app.kubernetes.io/name=stanchion,app.kubernetes.io/component in (operator,guard)";

impl Uninstall<'_> {
    /// Deletes the workloads, and returns the pods that have yet to end.
    pub(crate) async fn stop_workloads(&self) -> WaitingFor {
        self.delete_workloads(false).await?;
        let mut pods: Vec<Pod> = client::list_as(&self.api::<Pod>(), WRITERS).await?;
        pods.retain(may_run);
        Ok((!pods.is_empty()).then(|| format!("{} to end", some_of(pods.iter().map(ResourceExt::name_any)))))
    }

    /// Deletes the operator, the agents and the guard, and returns whether any existed. They are not scaled down,
    /// because only a deletion lets the guard refuse for one that is protected.
    pub(crate) async fn delete_workloads(&self, dry_run: bool) -> anyhow::Result<bool> {
        let options = DeleteParams { dry_run, ..DeleteParams::background() };
        Ok(self.delete::<Deployment>("stanchion-operator", &options).await?
            | self.delete::<DaemonSet>("stanchion-agent", &options).await?
            | self.delete::<Deployment>(GUARD, &options).await?)
    }

    /// Deletes an object in the namespace, and returns whether it existed.
    pub(crate) async fn delete<K: Object<Scope = NamespaceResourceScope>>(
        &self,
        name: &str,
        options: &DeleteParams,
    ) -> anyhow::Result<bool> {
        match self.api::<K>().delete(name, options).await {
            Err(error) if client::has_code(&error, 404) => return Ok(false),
            deleted => deleted.with_context(|| format!("cannot delete {} {name}", K::kind(&())))?,
        };
        if !options.dry_run {
            (self.print)(&format!("Deleted {} {name}", K::kind(&())));
        }
        Ok(true)
    }
}

/// Whether the pod may still be running. One on a node that is down stays listed long after its grace period.
fn may_run(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    !matches!(phase, Some("Succeeded" | "Failed"))
        && pod.metadata.deletion_timestamp.as_ref().is_none_or(|end| end.0 >= now())
}

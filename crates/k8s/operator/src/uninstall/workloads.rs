//! Stops the chart's three components.

use anyhow::Context as _;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::DeleteParams;

use super::{Awaited, Uninstall};
use crate::context::now;
use crate::objects::{self, Object};
use crate::progress::some_of;

pub const GUARD: &str = "stanchion-guard";
/// Agents write nothing to the API, so theirs are not waited for.
const WRITERS: &str = "app.kubernetes.io/name=stanchion,app.kubernetes.io/component in (operator,guard)";

impl Uninstall<'_> {
    pub(super) async fn stop_workloads(&self) -> Awaited {
        self.delete_workloads(false).await?;
        let mut pods: Vec<Pod> = objects::list_as(&self.api::<Pod>(), WRITERS).await?;
        pods.retain(may_run);
        Ok((!pods.is_empty()).then(|| format!("{} to end", some_of(pods.iter().map(ResourceExt::name_any)))))
    }

    /// Says whether there were any. Deleting, unlike scaling down, lets the guard refuse for one that is protected.
    pub(super) async fn delete_workloads(&self, dry_run: bool) -> anyhow::Result<bool> {
        let how = DeleteParams { dry_run, ..DeleteParams::background() };
        Ok(self.delete::<Deployment>("stanchion-operator", &how).await?
            | self.delete::<DaemonSet>("stanchion-agent", &how).await?
            | self.delete::<Deployment>(GUARD, &how).await?)
    }

    /// Says whether it was there.
    pub(super) async fn delete<K: Object<Scope = NamespaceResourceScope>>(
        &self,
        name: &str,
        how: &DeleteParams,
    ) -> anyhow::Result<bool> {
        match self.api::<K>().delete(name, how).await {
            Err(error) if objects::has_code(&error, 404) => return Ok(false),
            deleted => deleted.with_context(|| format!("cannot delete {} {name}", K::kind(&())))?,
        };
        if !how.dry_run {
            (self.say)(&format!("Deleted {} {name}", K::kind(&())));
        }
        Ok(true)
    }
}

/// A pod on a node that is down stays listed long after its time to end.
fn may_run(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    !matches!(phase, Some("Succeeded" | "Failed"))
        && pod.metadata.deletion_timestamp.as_ref().is_none_or(|end| end.0 >= now())
}

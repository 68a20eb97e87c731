//! Removes the objects that the processes created at run time, which Helm does not know about.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, ValidatingWebhook,
    ValidatingWebhookConfiguration,
};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use stanchion_client::{self as client, Object, WRITES_AT_ONCE};
use stanchion_crds::names::{OPERATOR_LEASE, OPERATOR_TLS_SECRET};
use stanchion_crds::{ComplianceScan, ComplianceSuite, ProfileBundle, keys};
use stanchion_protocol::ENDPOINT_CONFIG_MAP;
use stanchion_server::SecretKeeper;

use super::workloads::GUARD;
use super::{Uninstall, default_if_not_found};

const API_SERVICE: &str = "v1.admission.agentinstall.openshift.io";
/// The chart's admission policy and its binding, and the annotation that says which install they belong to.
const PAUSE_POLICY: &str = "stanchion-pause";
const INSTALLED_IN: &str = "stanchion.dev/namespace";

impl Uninstall<'_> {
    /// Deletes this install's webhook configuration, and warns of an APIService that still points to the guard.
    pub(crate) async fn remove_webhooks(&self) -> anyhow::Result<()> {
        let namespace = self.client.default_namespace();
        let points_here = |hook: &ValidatingWebhook| {
            hook.client_config.service.as_ref().is_some_and(|service| service.namespace == namespace)
        };
        let api = Api::<ValidatingWebhookConfiguration>::all(self.client.clone());
        if let Some(found) = api.get_opt(GUARD).await?
            && found.webhooks.iter().flatten().all(points_here)
        {
            client::delete(&api, GUARD, &found.uid().unwrap_or_default(), DeleteParams::default()).await?;
            (self.print)(&format!(
                "Deleted ValidatingWebhookConfiguration {GUARD}; nothing is protected now"
            ));
        }

        let path = format!("/apis/apiregistration.k8s.io/v1/apiservices/{API_SERVICE}");
        let route: Value = client::get_path(&self.client, &path).await?.unwrap_or_default();
        let service = &route["spec"]["service"];
        if json!([service["namespace"], service["name"]]) == json!([namespace, GUARD]) {
            (self.print)(&format!(
                "APIService {API_SERVICE} leads to the guard. Repoint or delete it: until then no namespace \
                 can finish being deleted"
            ));
        }
        Ok(())
    }

    pub(crate) async fn remove_pause_policy(&self) -> anyhow::Result<()> {
        self.remove_if_ours::<ValidatingAdmissionPolicyBinding>(PAUSE_POLICY).await?;
        self.remove_if_ours::<ValidatingAdmissionPolicy>(PAUSE_POLICY).await
    }

    /// Deletes a cluster-scoped object if its annotation says that it belongs to this install.
    async fn remove_if_ours<K: Object>(&self, name: &str) -> anyhow::Result<()> {
        let api = Api::<K>::all(self.client.clone());
        let Some(found) = api.get_metadata_opt(name).await? else { return Ok(()) };
        if found.annotations().get(INSTALLED_IN).is_some_and(|home| home == self.client.default_namespace()) {
            client::delete(&api, name, &found.uid().unwrap_or_default(), DeleteParams::default()).await?;
            (self.print)(&format!("Deleted {} {name}", K::kind(&())));
        }
        Ok(())
    }

    pub(crate) async fn remove_finalizers(&self) -> anyhow::Result<()> {
        self.remove_finalizer::<ProfileBundle>(keys::BUNDLE_FINALIZER).await?;
        self.remove_finalizer::<ComplianceSuite>(keys::SUITE_FINALIZER).await?;
        self.remove_finalizer::<ComplianceScan>(keys::SCAN_FINALIZER).await
    }

    async fn remove_finalizer<K: Object<Scope = NamespaceResourceScope>>(
        &self,
        finalizer: &str,
    ) -> anyhow::Result<()> {
        let api = &self.api::<K>();
        let mut held: Vec<K> = default_if_not_found(client::list_as(api, "").await)?;
        held.retain(|object| object.finalizers().iter().any(|name| name == finalizer));
        let count = held.len();
        let release =
            |mut object: K| async move { client::set_finalizer(api, &mut object, finalizer, false).await };
        stream::iter(held).map(release).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
        if count > 0 {
            (self.print)(&format!("Took the finalizer off {} ({count})", K::plural(&())));
        }
        Ok(())
    }

    /// Deletes the self-issued certificates, the Lease and the endpoint ConfigMap. The ConfigMap goes last,
    /// because it tells a second run that there was an operator.
    pub(crate) async fn remove_runtime_objects(&self) -> anyhow::Result<()> {
        let options = DeleteParams::default();
        for name in [OPERATOR_TLS_SECRET, &format!("{GUARD}-tls")] {
            if self.api::<Secret>().get_opt(name).await?.as_ref().is_some_and(SecretKeeper::has_issued) {
                self.delete::<Secret>(name, &options).await?;
            }
        }
        self.delete::<Lease>(OPERATOR_LEASE, &options).await?;
        self.delete::<ConfigMap>(ENDPOINT_CONFIG_MAP, &options).await.map(drop)
    }
}

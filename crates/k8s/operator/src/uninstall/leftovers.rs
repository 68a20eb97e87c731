//! What the processes made for themselves, and Helm knows nothing of.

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
use stanchion_crds::{ComplianceScan, ComplianceSuite, ProfileBundle, keys};
use stanchion_protocol::ENDPOINT_CONFIG_MAP;
use stanchion_server::SecretKeeper;

use super::workloads::GUARD;
use super::{Uninstall, or_nothing};
use crate::leader::LEASE;
use crate::objects::{self, Object, WRITES_AT_ONCE};
use crate::start::TLS_SECRET;

const API_SERVICE: &str = "v1.admission.agentinstall.openshift.io";
/// The chart's admission policy and its binding, and the annotation that says which install they belong to.
const PAUSE_POLICY: &str = "stanchion-pause";
const INSTALLED_IN: &str = "stanchion.dev/namespace";

impl Uninstall<'_> {
    pub(super) async fn remove_webhooks(&self) -> anyhow::Result<()> {
        let namespace = self.client.default_namespace();
        let leads_here = |hook: &ValidatingWebhook| {
            hook.client_config.service.as_ref().is_some_and(|service| service.namespace == namespace)
        };
        let api = Api::<ValidatingWebhookConfiguration>::all(self.client.clone());
        if let Some(found) = api.get_opt(GUARD).await?
            && found.webhooks.iter().flatten().all(leads_here)
        {
            objects::delete(&api, GUARD, &found.uid().unwrap_or_default(), DeleteParams::default()).await?;
            (self.say)(&format!("Deleted ValidatingWebhookConfiguration {GUARD}; nothing is protected now"));
        }

        let request =
            http::Request::get(format!("/apis/apiregistration.k8s.io/v1/apiservices/{API_SERVICE}"));
        let route =
            or_nothing(self.client.request::<Value>(request.body(Vec::new())?).await.map_err(Into::into))?;
        let service = &route["spec"]["service"];
        if json!([service["namespace"], service["name"]]) == json!([namespace, GUARD]) {
            (self.say)(&format!(
                "APIService {API_SERVICE} leads to the guard. Repoint or delete it: until then no namespace \
                 can finish being deleted"
            ));
        }
        Ok(())
    }

    pub(super) async fn remove_pause_policy(&self) -> anyhow::Result<()> {
        self.remove_if_ours::<ValidatingAdmissionPolicyBinding>(PAUSE_POLICY).await?;
        self.remove_if_ours::<ValidatingAdmissionPolicy>(PAUSE_POLICY).await
    }

    async fn remove_if_ours<K: Object>(&self, name: &str) -> anyhow::Result<()> {
        let api = Api::<K>::all(self.client.clone());
        if let Some(found) = api.get_metadata_opt(name).await?
            && found
                .annotations()
                .get(INSTALLED_IN)
                .is_some_and(|home| home == self.client.default_namespace())
        {
            objects::delete(&api, name, &found.uid().unwrap_or_default(), DeleteParams::default()).await?;
            (self.say)(&format!("Deleted {} {name}", K::kind(&())));
        }
        Ok(())
    }

    pub(super) async fn remove_finalizers(&self) -> anyhow::Result<()> {
        self.release::<ProfileBundle>(keys::BUNDLE_FINALIZER).await?;
        self.release::<ComplianceSuite>(keys::SUITE_FINALIZER).await?;
        self.release::<ComplianceScan>(keys::SCAN_FINALIZER).await
    }

    async fn release<K: Object<Scope = NamespaceResourceScope>>(
        &self,
        finalizer: &str,
    ) -> anyhow::Result<()> {
        let api = &self.api::<K>();
        let mut held: Vec<K> = or_nothing(objects::list_as(api, "").await)?;
        held.retain(|object| object.finalizers().iter().any(|it| it == finalizer));
        let count = held.len();
        let release =
            |mut object: K| async move { objects::set_finalizer(api, &mut object, finalizer, false).await };
        stream::iter(held).map(release).buffer_unordered(WRITES_AT_ONCE).try_collect::<()>().await?;
        if count > 0 {
            (self.say)(&format!("Took the finalizer off {} ({count})", K::plural(&())));
        }
        Ok(())
    }

    /// The ConfigMap goes last, because it tells a second run that there was an operator.
    pub(super) async fn remove_own_records(&self) -> anyhow::Result<()> {
        let how = DeleteParams::default();
        for name in [TLS_SECRET, &format!("{GUARD}-tls")] {
            if self.api::<Secret>().get_opt(name).await?.as_ref().is_some_and(SecretKeeper::has_issued) {
                self.delete::<Secret>(name, &how).await?;
            }
        }
        self.delete::<Lease>(LEASE, &how).await?;
        self.delete::<ConfigMap>(ENDPOINT_CONFIG_MAP, &how).await.map(drop)
    }
}

//! The events for a suite that has finished.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};
use stanchion_crds::*;

use crate::context::Context;
use crate::events::{self, EventRecorder};
use crate::objects::{self, Object};

pub async fn record_result(
    context: &Context,
    suite: &ComplianceSuite,
    status: &SuiteStatus,
    events: &EventRecorder<'_>,
) -> anyhow::Result<()> {
    if !status.error_message.is_empty() {
        events.warning("SuiteValidationError", &status.error_message).await;
        return Ok(());
    }
    let result = status.result.unwrap_or_default();
    let message = format!("The result is: {result}");
    events.normal("ResultAvailable", &message).await;
    match result {
        ScanResult::NotApplicable => {
            let message = "A scan found nothing that applies; check its profile and nodes";
            events.normal("SuiteNotApplicable", message).await;
        }
        ScanResult::Inconsistent => events.normal("SuiteNotConsistent", &events::nodes_differ()).await,
        _ => {}
    }
    let outdated = format!("{}={},{}", keys::SUITE, suite.name_any(), keys::OUTDATED_REMEDIATION);
    if !context.list_metadata::<ComplianceRemediation>(&outdated).await?.is_empty() {
        let message = events::outdated_remediations("One of suite's scans");
        events.normal("HaveOutdatedRemediations", &message).await;
    }

    record_on_owning_policies(suite, result, events).await;
    if let Some(owner) =
        objects::controller_of(suite).filter(|owner| owner.kind == ScanSettingBinding::kind(&()))
        && let Some(binding) = context.api::<ScanSettingBinding>().get_opt(&owner.name).await?
    {
        let events = events.about(binding.object_ref(&())).by("scansettingbindingctrl");
        events.normal("ResultAvailable", &message).await;
        record_on_owning_policies(&binding, result, &events).await;
    }
    Ok(())
}

/// Records the result on each Policy that owns the object, in the form that Open Cluster Management reads.
async fn record_on_owning_policies<K: Object>(object: &K, result: ScanResult, events: &EventRecorder<'_>) {
    let verdict = match result {
        ScanResult::Compliant => "Compliant",
        ScanResult::NonCompliant | ScanResult::Inconsistent => "NonCompliant",
        _ => "UnknownCompliancy",
    };
    let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
    for owner in object.owner_references().iter().filter(|owner| owner.kind == "Policy") {
        let policy = ObjectReference {
            api_version: Some(owner.api_version.clone()),
            kind: Some(owner.kind.clone()),
            name: Some(owner.name.clone()),
            namespace: Some(namespace.clone()),
            uid: Some(owner.uid.clone()),
            ..ObjectReference::default()
        };
        let message = format!("{verdict}; {} {name} is {result}", K::kind(&()));
        events.about(policy).normal(&format!("policy: {namespace}/{name}"), &message).await;
    }
}

//! Reads and writes that every controller needs: the client's, and those that only the operator makes.

mod owners;

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use kube::api::ObjectMeta;
use kube::runtime::wait::{Condition, conditions};
// The operator's errors end up in statuses and events, so their length is always limited.
pub use stanchion_client::{describe_briefly as describe, *};

pub use self::owners::*;

/// Polls, because a watch would need the right to list every CRD.
pub async fn until_established(api: &Api<CustomResourceDefinition>, name: &str) -> kube::Result<()> {
    while !conditions::is_crd_established().matches_object(Some(&api.get(name).await?)) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Makes `new` an update of `old`, keeping the labels and annotations that others put there.
pub fn succeed(new: &mut ObjectMeta, old: Meta) {
    new.resource_version = Some(old.resource_version);
    new.finalizers = Some(old.finalizers);
    for (ours, theirs) in [(&mut new.labels, old.labels), (&mut new.annotations, old.annotations)] {
        for (key, value) in theirs.into_iter().filter(|(key, _)| !is_operators(key)) {
            ours.get_or_insert_default().entry(key).or_insert(value);
        }
    }
}

pub fn is_operators(key: &str) -> bool {
    ["compliance.openshift.io/", "complianceoperator.openshift.io/", "complianceascode.io/"]
        .iter()
        .any(|prefix| key.starts_with(prefix))
}

//! Reads and writes that every controller needs: the client's, and those that only the operator makes.

mod owners;

use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;
use kube::runtime::wait::{Condition, conditions};
use kube::{Api, ResourceExt};
// The operator's errors end up in statuses and events, so their length is always limited.
pub use stanchion_client::{describe_briefly as describe, *};

pub use self::owners::*;

/// A kind of object that lives in a namespace.
pub trait Namespaced: Object<Scope = NamespaceResourceScope> + Send + Sync + 'static {}
impl<K: Object<Scope = NamespaceResourceScope> + Send + Sync + 'static> Namespaced for K {}

/// Whether the API server found a write forbidden or invalid, so that a retry would not help.
pub fn is_rejected(error: &kube::Error) -> bool {
    has_code(error, 403) || has_code(error, 422)
}

/// Creates a default object, unless one of its name exists.
pub async fn create_if_missing<K: Object>(api: &Api<K>, object: &K) -> anyhow::Result<()> {
    if api.get_metadata_opt(&object.name_any()).await?.is_none() {
        put(api, object).await?;
    }
    Ok(())
}

/// Waits until a CRD is served. It polls, because a watch would need the right to list every CRD.
pub async fn until_established(api: &Api<CustomResourceDefinition>, name: &str) -> kube::Result<()> {
    while !conditions::is_crd_established().matches_object(Some(&api.get(name).await?)) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Makes `new` an update of `old`, keeping the labels and annotations that others put there.
pub fn inherit_metadata(new: &mut ObjectMeta, old: Meta) {
    new.resource_version = Some(old.resource_version);
    new.finalizers = Some(old.finalizers);
    for (ours, theirs) in [(&mut new.labels, old.labels), (&mut new.annotations, old.annotations)] {
        for (key, value) in theirs.into_iter().filter(|(key, _)| !is_operator_key(key)) {
            ours.get_or_insert_default().entry(key).or_insert(value);
        }
    }
}

/// Returns metadata that has only a name.
pub fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }
}

pub fn is_operator_key(key: &str) -> bool {
    ["compliance.openshift.io/", "complianceoperator.openshift.io/", "complianceascode.io/"]
        .iter()
        .any(|prefix| key.starts_with(prefix))
}

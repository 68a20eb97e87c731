//! Reads and writes that every controller needs.

use std::collections::BTreeMap;
use std::fmt::Debug;

use anyhow::ensure;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stanchion_api::WithStatus;

/// How many writes one controller has in flight. The API server's fairness queues do the rest.
pub const WRITES_AT_ONCE: usize = 8;
const PAGE: u32 = 200;

pub trait Object: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

pub type Keys = BTreeMap<String, String>;

/// The metadata that controllers use. The full type's `managedFields` would be most of their memory.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: Keys,
    pub annotations: Keys,
    pub finalizers: Vec<String>,
}

#[derive(Deserialize)]
struct Stub {
    metadata: Meta,
}

/// Lists in pages, reading each item as a `T`.
pub async fn list_as<T: DeserializeOwned>(api: &Api<impl Object>, labels: &str) -> anyhow::Result<Vec<T>> {
    list_pages(api, labels, Request::list).await
}

/// By name.
pub async fn list_metadata(api: &Api<impl Object>, labels: &str) -> anyhow::Result<BTreeMap<String, Meta>> {
    let stubs: Vec<Stub> = list_pages(api, labels, Request::list_metadata).await?;
    Ok(stubs.into_iter().map(|stub| (stub.metadata.name.clone(), stub.metadata)).collect())
}

type Lister = fn(&Request, &ListParams) -> Result<http::Request<Vec<u8>>, kube::core::request::Error>;

async fn list_pages<T: DeserializeOwned>(
    api: &Api<impl Object>,
    labels: &str,
    lister: Lister,
) -> anyhow::Result<Vec<T>> {
    #[derive(Deserialize)]
    struct Page<T> {
        metadata: kube::api::ListMeta,
        items: Option<Vec<T>>,
    }
    let (client, requests) = (api.clone().into_client(), Request::new(api.resource_url()));
    let mut parameters = ListParams::default().labels(labels).limit(PAGE);
    let mut items = Vec::new();
    loop {
        let page: Page<T> = client.request(lister(&requests, &parameters)?).await?;
        items.extend(page.items.into_iter().flatten());
        parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if parameters.continue_token.is_none() {
            return Ok(items);
        }
    }
}

/// Creates `object`, or replaces it if it has a resource version. Returns the UID.
pub async fn put<K: Object>(api: &Api<K>, object: &K) -> kube::Result<String> {
    let (requests, parameters) = (Request::new(api.resource_url()), PostParams::default());
    let body = serde_json::to_vec(object).map_err(kube::Error::SerdeError)?;
    let request = match object.resource_version() {
        Some(_) => requests.replace(&object.name_any(), &parameters, body),
        None => requests.create(&parameters, body),
    };
    let written: Stub =
        api.clone().into_client().request(request.map_err(kube::Error::BuildRequest)?).await?;
    Ok(written.metadata.uid)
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

/// Each status has one writer, so a conflict means only that something else in the object changed.
pub async fn set_status<K: Object + WithStatus>(
    api: &Api<K>,
    object: &mut K,
    status: K::Status,
) -> anyhow::Result<()> {
    let name = object.name_any();
    let mut attempts = 0..5;
    while *object.status_mut() != status {
        *object.status_mut() = status.clone();
        match api.replace_status(&name, &PostParams::default(), object).await {
            Err(error) if has_code(&error, 409) && attempts.next().is_some() => {
                let latest = api.get(&name).await?;
                ensure!(latest.uid() == object.uid(), "{name} was deleted and made again");
                *object = latest;
            }
            written => {
                *object = written?;
                break;
            }
        }
    }
    Ok(())
}

/// Sets an annotation, or with `None` removes it.
pub async fn annotate<K: Object>(
    api: &Api<K>,
    object: &mut K,
    key: &str,
    value: Option<&str>,
) -> kube::Result<()> {
    if object.annotations().get(key).map(String::as_str) != value {
        let patch = json!({"metadata": {"uid": object.uid(), "annotations": {key: value}}});
        *object = api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}

pub async fn set_finalizer<K: Object>(
    api: &Api<K>,
    object: &mut K,
    finalizer: &str,
    held: bool,
) -> kube::Result<()> {
    if object.finalizers().iter().any(|it| it == finalizer) != held {
        let others = object.finalizers().iter().map(String::as_str).filter(|it| *it != finalizer);
        let finalizers: Vec<_> = others.chain(held.then_some(finalizer)).collect();
        let patch =
            json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
        *object = api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}

/// Deletes the object with this UID, if it is still there.
pub async fn delete(api: &Api<impl Object>, name: &str, uid: &str, how: DeleteParams) -> kube::Result<()> {
    let how = how.preconditions(Preconditions { uid: Some(uid.into()), resource_version: None });
    match api.delete(name, &how).await {
        Err(error) if !has_code(&error, 404) && !has_code(&error, 409) => Err(error),
        _ => Ok(()),
    }
}

/// Fails with a conflict if the object has changed since it was read.
pub async fn delete_unchanged<K: Object>(api: &Api<K>, object: &K) -> kube::Result<()> {
    let as_read = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
    match api.delete(&object.name_any(), &DeleteParams::background().preconditions(as_read)).await {
        Err(error) if !has_code(&error, 404) => Err(error),
        _ => Ok(()),
    }
}

pub fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// Whether a write lost a race, so that reading again and redoing it should work.
pub fn is_conflict(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error| has_code(error, 409))
}

/// An API server that is restarting or overloaded says nothing about the object at hand.
pub fn is_transient(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        // A webhook's 500 may last; etcd's, as when its leader changes, does not.
        Some(kube::Error::Api(status)) if status.code == 500 => {
            ["etcdserver:", "rpc error:"].iter().any(|mark| status.message.contains(mark))
        }
        Some(kube::Error::Api(status)) => matches!(status.code, 401 | 409 | 410 | 429 | 502..=504),
        Some(kube::Error::HyperError(_) | kube::Error::Service(_)) => true,
        _ => false,
    }
}

/// The API server's own words, without the client's dump of the whole status.
pub fn describe(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            parts.push(status.message.clone());
            let causes = status.details.iter().flat_map(|details| &details.causes);
            parts.extend(causes.filter(|it| it.reason == "DisruptionBudget").map(|it| it.message.clone()));
            break;
        }
        parts.push(cause.to_string());
    }
    stanchion_api::protocol::clip(parts.join(": "), 2000)
}

pub fn is_deleted(object: &impl Object) -> bool {
    object.meta().deletion_timestamp.is_some()
}

pub fn controller_of(object: &impl Object) -> Option<&OwnerReference> {
    object.owner_references().iter().find(|owner| owner.controller == Some(true))
}

pub fn owner<K: Object>(name: &str, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: K::api_version(&()).into(),
        kind: K::kind(&()).into(),
        name: name.into(),
        uid: uid.into(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

pub fn as_owner<K: Object>(object: &K) -> OwnerReference {
    owner::<K>(&object.name_any(), &object.uid().unwrap_or_default())
}

/// Makes `controller` the object's controller, keeping its other owners.
pub fn set_controller(object: &mut impl Object, controller: OwnerReference) {
    if controller_of(object) != Some(&controller) {
        object
            .owner_references_mut()
            .retain(|owner| owner.controller != Some(true) && owner.uid != controller.uid);
        object.owner_references_mut().push(controller);
    }
}

pub fn child_of(parent: &impl Object, name: String) -> ObjectMeta {
    ObjectMeta { name: Some(name), owner_references: Some(vec![as_owner(parent)]), ..ObjectMeta::default() }
}

/// How an object that has the name that a parent wants for its child stands to that parent.
#[derive(Debug, PartialEq)]
pub enum Kinship {
    Child,
    /// The child of a deleted parent of the same name. Its results are that parent's.
    Leftover,
    Ownerless,
    /// Controlled by the object that this names.
    Foreign(String),
}

pub fn kinship<P: Object>(parent: &P, object: &impl Object) -> Kinship {
    match controller_of(object) {
        None => Kinship::Ownerless,
        Some(owner) if Some(&owner.uid) == parent.meta().uid.as_ref() => Kinship::Child,
        Some(owner) if owner.kind == P::kind(&()) && owner.name == parent.name_any() => Kinship::Leftover,
        Some(owner) => Kinship::Foreign(format!("{} {}", owner.kind, owner.name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_etcds_own_server_errors_pass() {
        let passes = |message: &str| {
            let status = serde_json::from_value(json!({"code": 500, "message": message})).unwrap();
            is_transient(&kube::Error::Api(status).into())
        };
        assert!(passes("etcdserver: leader changed") && !passes("failed calling webhook"));
    }
}

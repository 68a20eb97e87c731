//! Reads and writes that every controller needs.

mod errors;
mod owners;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::runtime::wait::{Condition, conditions};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stanchion_crds::WithStatus;

pub use self::errors::*;
pub use self::owners::*;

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

/// As [`put`], for an object of an `owner` such as a scan. A clash of names says what to do.
pub async fn put_owned<K: Object>(api: &Api<K>, object: &K, owner: &str) -> anyhow::Result<String> {
    let what = || format!("{} {}", K::kind(&()), object.name_any());
    match put(api, object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            bail!(
                "{} already exists and is not this {owner}'s; delete it, or give the {owner} another name",
                what()
            )
        }
        written => written.with_context(|| format!("cannot write {}", what())),
    }
}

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

pub fn is_deleted(object: &impl Object) -> bool {
    object.meta().deletion_timestamp.is_some()
}

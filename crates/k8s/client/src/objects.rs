//! Reads and writes of single objects of any kind.

use std::collections::BTreeMap;
use std::fmt::Debug;

use anyhow::{Context as _, bail, ensure};
use jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use stanchion_crds::WithStatus;

use crate::has_code;

/// How many writes one controller has in flight. The API server's fairness queues do the rest.
pub const WRITES_AT_ONCE: usize = 8;

/// A Kubernetes object whose kind is known at compile time.
pub trait Object: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

/// Labels or annotations.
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
pub(crate) struct MetadataOnly {
    pub metadata: Meta,
}

/// The current time in whole seconds, as the API stores times.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_second(now.as_second()).unwrap_or(now)
}

/// Reads the object at an API path, or returns `None` if there is no such object or kind.
pub async fn get_path<T: DeserializeOwned>(client: &Client, path: &str) -> anyhow::Result<Option<T>> {
    match client.request(http::Request::get(path).body(Vec::new())?).await {
        Err(error) if has_code(&error, 404) => Ok(None),
        other => Ok(Some(other?)),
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
    let written: MetadataOnly =
        api.clone().into_client().request(request.map_err(kube::Error::BuildRequest)?).await?;
    Ok(written.metadata.uid)
}

/// As [`put`], but if the name is taken, the error tells the user of the `owner`, such as a scan, what to do.
pub async fn put_owned<K: Object>(api: &Api<K>, object: &K, owner: &str) -> anyhow::Result<String> {
    let what = || format!("{} {}", K::kind(&()), object.name_any());
    match put(api, object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            let what = what();
            bail!(
                "{what} already exists and is not this {owner}'s; delete it, or give the {owner} another name"
            )
        }
        written => written.with_context(|| format!("cannot write {}", what())),
    }
}

/// Writes the status if it differs. A conflict is retried, because each status has only one writer.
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

/// Adds or removes a finalizer, unless the object is already as wanted.
pub async fn set_finalizer<K: Object>(
    api: &Api<K>,
    object: &mut K,
    finalizer: &str,
    present: bool,
) -> kube::Result<()> {
    if object.finalizers().iter().any(|name| name == finalizer) != present {
        let others = object.finalizers().iter().map(String::as_str).filter(|name| *name != finalizer);
        let finalizers: Vec<_> = others.chain(present.then_some(finalizer)).collect();
        let patch =
            json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
        *object = api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}

/// Deletes the object with this UID, if it is still there.
pub async fn delete(
    api: &Api<impl Object>,
    name: &str,
    uid: &str,
    options: DeleteParams,
) -> kube::Result<()> {
    let options = options.preconditions(Preconditions { uid: Some(uid.into()), resource_version: None });
    match api.delete(name, &options).await {
        Err(error) if !has_code(&error, 404) && !has_code(&error, 409) => Err(error),
        _ => Ok(()),
    }
}

/// Deletes the object, but fails with a conflict if it has changed since it was read.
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

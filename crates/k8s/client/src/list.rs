//! Reads a whole list into memory, a page at a time.

use std::collections::BTreeMap;

use http::header::ACCEPT;
use kube::api::ListMeta;
use kube::{Api, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::objects::MetadataOnly;
use crate::{Meta, Object, Pager, encode_query};

/// The `Accept` header that asks for only the metadata of a list's items.
pub const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const JSON: &str = "application/json";
/// Controllers keep little of each item, so small pages keep their peak memory low.
const SMALL_PAGE: usize = 200;
const LARGE_PAGE: usize = 500;

/// Lists the objects that match the label selector.
pub async fn list_all<K: Resource + Clone + DeserializeOwned>(
    api: &Api<K>,
    labels: &str,
) -> kube::Result<Vec<K>> {
    list(api, labels, if K::metadata_api() { METADATA_LIST } else { JSON }, LARGE_PAGE).await
}

/// Lists the objects that match the label selector, keeping of each only what a `T` holds.
pub async fn list_as<T: DeserializeOwned>(api: &Api<impl Object>, labels: &str) -> anyhow::Result<Vec<T>> {
    Ok(list(api, labels, JSON, SMALL_PAGE).await?)
}

/// Lists the metadata of the objects that match the label selector, by name.
pub async fn list_metadata(api: &Api<impl Object>, labels: &str) -> anyhow::Result<BTreeMap<String, Meta>> {
    let items: Vec<MetadataOnly> = list(api, labels, METADATA_LIST, SMALL_PAGE).await?;
    Ok(items.into_iter().map(|item| (item.metadata.name.clone(), item.metadata)).collect())
}

/// Fetches every page of a list, and joins their items.
async fn list<T: DeserializeOwned>(
    api: &Api<impl Resource + Clone>,
    labels: &str,
    accept: &str,
    page_size: usize,
) -> kube::Result<Vec<T>> {
    #[derive(Deserialize)]
    struct Page<T> {
        #[serde(default)]
        metadata: ListMeta,
        items: Option<Vec<T>>,
    }
    let uri = format!("{}?{}", api.resource_url(), encode_query(&[("labelSelector", labels)]));
    let (client, mut pager, mut items) = (api.clone().into_client(), Pager::new(&uri, page_size), Vec::new());
    while let Some(uri) = pager.next_uri() {
        let request = http::Request::get(uri).header(ACCEPT, accept).body(Vec::new());
        let page: Page<T> = client.request(request.map_err(kube::Error::HttpError)?).await?;
        items.extend(page.items.into_iter().flatten());
        let token = page.metadata.continue_.unwrap_or_default();
        pager.advance(&token).map_err(|error| kube::Error::Service(error.into()))?;
    }
    Ok(items)
}

use anyhow::ensure;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use stanchion_policy::or_default;

use super::{Detail, JSON, Reader};

const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// About a megabyte of real pods' metadata.
const PAGE_SIZE: usize = 250;

/// A consistent list, read a page at a time.
pub struct Pages<'a> {
    reader: Reader<'a>,
    url: String,
    accept: &'static str,
    next: Option<String>,
    queued: bool,
    pub resource_version: String,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Page<T> {
    #[serde(default)]
    metadata: Position,
    #[serde(default, deserialize_with = "or_default")]
    items: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Position {
    resource_version: String,
    r#continue: String,
}

pub(super) fn query(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

impl<'a> Reader<'a> {
    pub fn list(self, path: &str, selectors: &[(&str, &str)], detail: Detail) -> Pages<'a> {
        let accept = match detail {
            Detail::Metadata => METADATA_LIST,
            Detail::Whole => JSON,
        };
        let url = format!("{path}?limit={PAGE_SIZE}&{}", query(selectors));
        Pages {
            reader: self,
            url,
            accept,
            next: Some(String::new()),
            queued: true,
            resource_version: String::new(),
        }
    }
}

impl Pages<'_> {
    /// A kind that is not served has no pages, and leaves `resource_version` empty.
    pub async fn next<T: DeserializeOwned>(&mut self) -> anyhow::Result<Option<Vec<T>>> {
        let Some(token) = self.next.take() else { return Ok(None) };
        let _permit = if self.queued {
            Some(self.reader.in_time(self.reader.cluster.pages.acquire()).await??)
        } else {
            None
        };
        let url = format!("{}&{}", self.url, query(&[("continue", &token)]));
        let Some(page) = self.reader.fetch::<Page<T>>(&url, self.accept).await? else {
            ensure!(token.is_empty(), "the kind went away while it was being listed");
            return Ok(None);
        };
        self.resource_version = page.metadata.resource_version;
        self.next = Some(page.metadata.r#continue).filter(|token| !token.is_empty());
        Ok(Some(page.items))
    }

    /// For a list of one object, which need not wait behind long ones.
    pub(super) fn unqueued(self) -> Self {
        Self { queued: false, ..self }
    }

    pub(super) async fn find<T: DeserializeOwned>(
        &mut self,
        is_wanted: impl Fn(&T) -> bool,
    ) -> anyhow::Result<Option<T>> {
        while let Some(items) = self.next().await? {
            if let Some(found) = items.into_iter().find(&is_wanted) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub fn has_more(&self) -> bool {
        self.next.is_some()
    }

    pub async fn all<T: DeserializeOwned>(&mut self) -> anyhow::Result<Vec<T>> {
        let mut all = Vec::new();
        while let Some(items) = self.next().await? {
            all.extend(items);
        }
        Ok(all)
    }
}

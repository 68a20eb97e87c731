//! Reads a list a page at a time, within the reader's deadline.

use anyhow::ensure;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use stanchion_client::{METADATA_LIST, Pager, encode_query};
use stanchion_policy::or_default;

use super::{Detail, JSON, Reader};

/// About a megabyte of real pods' metadata.
const PAGE_SIZE: usize = 250;

/// A consistent list, read a page at a time.
pub struct Pages<'a> {
    reader: Reader<'a>,
    pager: Pager,
    accept: &'static str,
    /// Whether each page waits for one of the permits that limit the pages in memory.
    queued: bool,
    started: bool,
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

impl<'a> Reader<'a> {
    /// Prepares to list the collection at `path`. Nothing is read until a page is asked for.
    pub fn list(self, path: &str, selectors: &[(&str, &str)], detail: Detail) -> Pages<'a> {
        let accept = match detail {
            Detail::Metadata => METADATA_LIST,
            Detail::Whole => JSON,
        };
        let pager = Pager::new(&format!("{path}?{}", encode_query(selectors)), PAGE_SIZE);
        Pages { reader: self, pager, accept, queued: true, started: false, resource_version: String::new() }
    }
}

impl Pages<'_> {
    /// Reads the next page. A kind that is not served has no pages, and leaves `resource_version` empty.
    pub async fn next<T: DeserializeOwned>(&mut self) -> anyhow::Result<Option<Vec<T>>> {
        let Some(url) = self.pager.next_uri() else { return Ok(None) };
        let queue = || self.reader.in_time(self.reader.cluster.pages.acquire());
        let _permit = if self.queued { Some(queue().await??) } else { None };
        let Some(page) = self.reader.fetch::<Page<T>>(&url, self.accept).await? else {
            ensure!(!self.started, "the kind went away while it was being listed");
            self.pager.advance("")?;
            return Ok(None);
        };
        self.resource_version = page.metadata.resource_version;
        self.started = true;
        self.pager.advance(&page.metadata.r#continue)?;
        Ok(Some(page.items))
    }

    /// Skips the queue for pages, so that a list of one object does not wait behind long ones.
    pub(super) fn unqueued(self) -> Self {
        Self { queued: false, ..self }
    }

    /// Reads pages until one has a wanted item.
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
        self.pager.next_uri().is_some()
    }

    pub async fn all<T: DeserializeOwned>(&mut self) -> anyhow::Result<Vec<T>> {
        let mut all = Vec::new();
        while let Some(items) = self.next().await? {
            all.extend(items);
        }
        Ok(all)
    }
}

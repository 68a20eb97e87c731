//! Finds the protected objects that a deletion would take along. Each is read afresh.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::time::timeout;

use super::label::{Protection, SELECTOR};
use super::lineage::{Id, Lineage, Node};
use super::trace::trace;
use super::wording::NAMED;
use super::{Protector, cascading};
use crate::cluster::{DEFINITIONS, Detail, Kind, NAMESPACES, Reader};
use crate::object::{Meta, Object};
use crate::verdict::Cause;

/// A consistent list can wait 100 ms for the API server's cache, and a cluster can have hundreds of kinds.
const KINDS_AT_ONCE: usize = 24;

/// One more blocker than a refusal names is enough.
#[derive(Default)]
pub struct Findings {
    pub blockers: Vec<Id>,
    pub failure: Option<anyhow::Error>,
}

impl Findings {
    fn is_enough(&self) -> bool {
        self.blockers.len() > NAMED
    }

    fn add(&mut self, found: anyhow::Result<impl IntoIterator<Item = Id>>) {
        match found {
            Ok(blockers) => self.blockers.extend(blockers),
            Err(error) => drop(self.failure.get_or_insert(error)),
        }
    }
}

impl Protector {
    pub(super) async fn find_blockers(
        &self,
        reader: Reader<'_>,
        id: &Id,
        meta: &Meta,
        orphans: bool,
    ) -> Findings {
        let mut findings = Findings::default();
        match self.kinds_inside(reader, id).await {
            Ok(kinds) => {
                let namespace = if id.resource == NAMESPACES { id.name.as_str() } else { "" };
                let searches: Vec<_> =
                    kinds.iter().map(|kind| protected_among(reader, kind, namespace)).collect();
                let mut searches = stream::iter(searches).buffer_unordered(KINDS_AT_ONCE);
                while let Some(found) = searches.next().await {
                    findings.add(found);
                }
            }
            Err(error) => findings.failure = Some(error),
        }
        self.find_dependents(reader, id, meta, orphans, &mut findings).await;
        findings.blockers.sort();
        findings
    }

    async fn kinds_inside(&self, reader: Reader<'_>, id: &Id) -> anyhow::Result<Vec<Arc<Kind>>> {
        Ok(match id.resource.as_str() {
            NAMESPACES => {
                let catalog = reader.discover().await?;
                catalog.kinds().filter(|kind| kind.namespaced && self.kinds.includes(kind)).cloned().collect()
            }
            DEFINITIONS if self.kinds.names(&id.name) => match reader.definition(&id.name).await? {
                Some(definition) if definition.is_established() => vec![Arc::new(definition.kind()?)],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        })
    }

    async fn find_dependents(
        &self,
        reader: Reader<'_>,
        id: &Id,
        meta: &Meta,
        orphans: bool,
        findings: &mut Findings,
    ) {
        // An object that was labelled a moment ago may be on its way into the index.
        let mut indexed = self.indexed.clone();
        let _ = timeout(Duration::from_millis(500), indexed.wait_for(|indexed| !indexed.busy)).await;
        let snapshot = indexed.borrow().snapshot.clone();
        let Some(candidates) = snapshot.as_ref().and_then(|snapshot| snapshot.below.get(id)) else { return };

        let mut lineage = Lineage::default();
        lineage.nodes.insert(id.clone(), Node::new(meta, &reader.cluster.catalog()));
        for some in candidates.chunks(16) {
            if findings.is_enough() {
                return;
            }
            findings.add(trace(reader, &self.kinds, &mut lineage, some).await.map(|()| None));
            let doomed = some.iter().filter(|candidate| lineage.takes(id, orphans, candidate));
            for found in join_all(doomed.map(|candidate| still_protected(reader, candidate))).await {
                findings.add(found);
            }
        }
    }
}

/// The API server refuses a selector while its cache of a kind cannot fill, as when one object
/// anywhere needs a conversion webhook that is down. It still serves a plain list, from etcd.
async fn protected_among(reader: Reader<'_>, kind: &Kind, namespace: &str) -> anyhow::Result<Vec<Id>> {
    match protected_matching(reader.halfway(), kind, namespace, SELECTOR).await {
        Err(_) => protected_matching(reader, kind, namespace, "").await,
        found => found,
    }
}

async fn protected_matching(
    reader: Reader<'_>,
    kind: &Kind,
    namespace: &str,
    selector: &str,
) -> anyhow::Result<Vec<Id>> {
    let resource = kind.resource();
    let mut pages =
        reader.list(&kind.collection(namespace), &[("labelSelector", selector)], Detail::Metadata);
    let mut found = Vec::new();
    while let Some(objects) =
        pages.next::<Object>().await.with_context(|| format!("cannot list {resource}"))?
    {
        for Object { metadata } in objects {
            let id = Id::of(&resource, &metadata);
            if is_protected(reader, kind, &id, &metadata).await? {
                found.push(id);
            }
            if found.len() > NAMED {
                return Ok(found);
            }
        }
    }
    Ok(found)
}

async fn still_protected(reader: Reader<'_>, id: &Id) -> anyhow::Result<Option<Id>> {
    let Some(kind) = reader.cluster.catalog().resource(&id.resource).cloned() else { return Ok(None) };
    let meta = reader
        .metadata(&kind.path(&id.namespace, &id.name))
        .await
        .with_context(|| format!("cannot read {id}"))?;
    let Some(meta) = meta else { return Ok(None) };
    Ok(is_protected(reader, &kind, id, &meta).await?.then(|| id.clone()))
}

/// Whether deleting the object itself would be refused.
async fn is_protected(reader: Reader<'_>, kind: &Kind, id: &Id, meta: &Meta) -> anyhow::Result<bool> {
    match Protection::of(meta) {
        Some(Protection::Always) => Ok(true),
        Some(cascading) if cascading.can_hold(kind) => {
            let object = reader.get::<Value>(&kind.path(&id.namespace, &id.name)).await;
            let Some(object) = object.with_context(|| format!("cannot read {id}"))? else { return Ok(false) };
            match cascading::check(reader, id, kind.version(), &object).await {
                Err(refusal) if refusal.cause == Cause::LookupFailed => Err(anyhow!(refusal.message)),
                checked => Ok(checked.is_err()),
            }
        }
        _ => Ok(false),
    }
}

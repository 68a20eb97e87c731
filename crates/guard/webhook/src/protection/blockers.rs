//! Finds the protected objects that a deletion would take along. Each is read afresh.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::Value;

use super::label::{LABEL, Protection};
use super::lineage::{Id, Lineage, Node};
use super::listing::Lister;
use super::trace::{READS_AT_ONCE, trace};
use super::wording::NAMED;
use super::{Protector, cascading};
use crate::cluster::{DEFINITIONS, Detail, Kind, NAMESPACES, Reader};
use crate::object::Meta;
use crate::verdict::Cause;

/// A consistent list can wait 100 ms for the API server's cache, and a cluster can have hundreds of kinds.
pub const KINDS_AT_ONCE: usize = 24;

/// The deletion that is being judged.
pub struct Deletion<'a> {
    pub id: Id,
    pub meta: &'a Meta,
    /// It leaves the object's dependents alone.
    pub orphans: bool,
    /// The volume that a claim names.
    pub volume: Option<String>,
}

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
            Err(error) => self.fail(error),
        }
    }

    pub fn fail(&mut self, error: anyhow::Error) {
        self.failure.get_or_insert(error);
    }
}

impl Protector {
    pub(super) async fn find_blockers(&self, reader: Reader<'_>, deletion: &Deletion<'_>) -> Findings {
        let (id, lister) = (&deletion.id, self.listings.lister(reader));
        let mut findings = Findings::default();
        match self.kinds_inside(reader, id).await {
            Ok(kinds) => {
                let namespace = if id.resource == NAMESPACES { id.name.as_str() } else { "" };
                let searches: Vec<_> =
                    kinds.iter().map(|kind| protected_among(reader, &lister, kind, namespace)).collect();
                let mut searches = stream::iter(searches).buffer_unordered(KINDS_AT_ONCE);
                while let Some(found) = searches.next().await {
                    findings.add(found);
                }
            }
            Err(error) => findings.fail(error),
        }
        if !findings.is_enough() {
            let candidates = Vec::from_iter(self.candidates(reader, &lister, deletion, &mut findings).await);
            self.find_dependents(reader, deletion, &candidates, &mut findings).await;
        }
        findings.blockers.sort();
        findings.blockers.dedup();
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
        Deletion { id, meta, orphans, .. }: &Deletion<'_>,
        candidates: &[Id],
        findings: &mut Findings,
    ) {
        let mut lineage = Lineage::default();
        lineage.nodes.insert(id.clone(), Node::new(meta, &reader.cluster.catalog()));
        for some in candidates.chunks(READS_AT_ONCE) {
            if findings.is_enough() {
                return;
            }
            findings.add(trace(reader, &self.kinds, &mut lineage, some).await.map(|()| None));
            let doomed = some.iter().filter(|candidate| lineage.takes(id, *orphans, candidate));
            for found in join_all(doomed.map(|candidate| still_protected(reader, candidate))).await {
                findings.add(found);
            }
        }
    }
}

async fn protected_among(
    reader: Reader<'_>,
    lister: &Lister<'_>,
    kind: &Kind,
    namespace: &str,
) -> anyhow::Result<Vec<Id>> {
    let (resource, labelled) = (kind.resource(), lister.labelled(kind, namespace).await?);
    let always = labelled.iter().filter(|meta| Protection::of(meta) == Some(Protection::Always));
    let mut found: Vec<_> = always.map(|meta| Id::of(&resource, meta)).collect();
    if found.len() == labelled.len() || found.len() > NAMED {
        return Ok(found);
    }

    // Whether `Cascading` protects an object depends on more than its metadata.
    let selector = format!("{LABEL}=Cascading");
    let mut pages = reader.list(&kind.collection(namespace), &[("labelSelector", &selector)], Detail::Whole);
    while let Some(objects) =
        pages.next::<Value>().await.with_context(|| format!("cannot list {resource}"))?
    {
        for object in objects {
            let meta = Meta::of(&object);
            let id = Id::of(&resource, &meta);
            if Protection::of(&meta).is_some() && is_in_use(reader, kind, &id, &object).await? {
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
    let meta =
        reader.find(&kind, &id.namespace, &id.name).await.with_context(|| format!("cannot read {id}"))?;
    let Some(meta) = meta else { return Ok(None) };
    Ok(is_protected(reader, &kind, id, &meta).await?.then(|| id.clone()))
}

/// Whether deleting the object itself would be refused.
pub async fn is_protected(reader: Reader<'_>, kind: &Kind, id: &Id, meta: &Meta) -> anyhow::Result<bool> {
    match Protection::of(meta) {
        Some(Protection::Always) => Ok(true),
        Some(cascading) if cascading.can_hold(kind) => {
            let object = reader.find_whole(kind, &id.namespace, &id.name).await;
            let Some(object) = object.with_context(|| format!("cannot read {id}"))? else { return Ok(false) };
            is_in_use(reader, kind, id, &object).await
        }
        _ => Ok(false),
    }
}

async fn is_in_use(reader: Reader<'_>, kind: &Kind, id: &Id, object: &Value) -> anyhow::Result<bool> {
    match cascading::check(reader, id, kind.version(), object).await {
        Err(refusal) if refusal.cause == Cause::LookupFailed => Err(anyhow!(refusal.message)),
        checked => Ok(checked.is_err()),
    }
}

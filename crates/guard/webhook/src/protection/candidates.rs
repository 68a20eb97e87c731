//! The protected objects that may go with an owner or a claim. The index names them as far as it is
//! current, and fresh lists do the rest.

use std::collections::BTreeSet;

use anyhow::Context;
use futures::{StreamExt, stream};
use http::StatusCode;

use super::Protector;
use super::blockers::{Deletion, Findings, KINDS_AT_ONCE};
use super::label::Protection;
use super::lineage::Id;
use super::listing::Lister;
use crate::cluster::{ApiError, Kind, NAMESPACES, Reader, VOLUMES};

impl Protector {
    /// What could not be searched is noted in `findings`.
    pub(super) async fn candidates(
        &self,
        reader: Reader<'_>,
        lister: &Lister<'_>,
        deletion: &Deletion<'_>,
        findings: &mut Findings,
    ) -> BTreeSet<Id> {
        let id = &deletion.id;
        // An object that was labelled a moment ago may be on its way into the index.
        let mut indexed = self.indexed.clone();
        let settling = async { indexed.wait_for(|indexed| !indexed.busy).await.is_ok() };
        let is_settled = reader.halfway().halfway().in_time(settling).await.unwrap_or(false);
        let snapshot = indexed.borrow().snapshot.clone();
        let snapshot = snapshot.as_deref();

        let mut candidates = BTreeSet::new();
        if let Some(snapshot) = snapshot {
            candidates.extend(snapshot.below.get(id).into_iter().flatten().cloned());
            let untraced = snapshot.untraced.iter().filter(|(_, ancestor)| could_take(id, ancestor));
            candidates.extend(untraced.map(|(protected, _)| protected.clone()));
        }

        let catalog = reader.cluster.catalog();
        let is_current = |kind: &Kind| {
            is_settled && snapshot.is_some_and(|snapshot| snapshot.current.contains(&kind.resource()))
        };
        let lists: Vec<_> = catalog
            .kinds()
            .filter(|kind| self.kinds.includes(kind) && needs_listing(id, kind, is_current(kind)))
            .map(|kind| async move {
                let namespace = if kind.namespaced { id.namespace.as_str() } else { "" };
                (kind, lister.labelled(kind, namespace).await)
            })
            .collect();
        let mut lists = stream::iter(lists).buffer_unordered(KINDS_AT_ONCE);
        while let Some((kind, listed)) = lists.next().await {
            let resource = kind.resource();
            match listed {
                Ok(objects) => {
                    // A volume that nothing owns can only go with the namespace of its claim, or with something in it.
                    let namespace = namespace_of(id);
                    let reachable = objects.iter().filter(|meta| {
                        !kind.is_volume()
                            || namespace.is_empty()
                            || !meta.owner_references.is_empty()
                            || meta.claim.as_ref().is_some_and(|claim| claim.namespace == namespace)
                    });
                    candidates.extend(reachable.map(|meta| Id::of(&resource, meta)));
                }
                // Nobody can label an object while its API is down, so the last list of it still holds.
                Err(error)
                    if is_down(&error)
                        && snapshot.is_some_and(|snapshot| snapshot.listed.contains(&resource)) => {}
                Err(error) => findings.fail(error),
            }
        }

        if let Some(name) = &deletion.volume {
            let volume = Id::new(VOLUMES, "", name);
            let found = reader
                .find(&Kind::volumes(), "", name)
                .await
                .with_context(|| format!("cannot read {volume}"));
            match found {
                Ok(meta) => candidates.extend(meta.as_ref().and_then(Protection::of).map(|_| volume)),
                Err(error) => findings.fail(error),
            }
        }
        candidates.remove(id);
        candidates
    }
}

/// The namespace that an object is in, or is.
fn namespace_of(id: &Id) -> &str {
    if id.resource == NAMESPACES { &id.name } else { &id.namespace }
}

/// Whether `deleted` can be above `other`. Nothing in a namespace owns anything outside it.
fn could_take(deleted: &Id, other: &Id) -> bool {
    let namespace = namespace_of(deleted);
    namespace.is_empty()
        || other.namespace == namespace
        || other.resource == VOLUMES
        || other.namespace.is_empty() && deleted.resource == NAMESPACES
}

/// Whether the deletion needs a fresh list of a kind, given whether the index is current for that kind.
fn needs_listing(deleted: &Id, kind: &Kind, is_current: bool) -> bool {
    if deleted.resource == NAMESPACES {
        // What is inside the namespace has been listed already.
        kind.is_volume() || !kind.namespaced && !is_current
    } else {
        !is_current && (kind.namespaced || kind.is_volume() || deleted.namespace.is_empty())
    }
}

fn is_down(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|error| error.status == StatusCode::SERVICE_UNAVAILABLE)
}

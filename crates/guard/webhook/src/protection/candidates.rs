//! Finds the protected objects that a deletion might remove through an owner or a claim.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use http::StatusCode;
use stanchion_policy::protection::{Id, Protection};

use super::DeletionGuard;
use super::ancestors::read_metadata;
use super::blockers::{BlockerSearch, Deletion, KINDS_AT_ONCE};
use super::listing::Lister;
use crate::cluster::{ApiError, Kind, NAMESPACES, VOLUMES};

impl DeletionGuard {
    /// Collects candidates from the index, and from fresh lists where the index is not current. Errors are
    /// recorded in `search`.
    pub(super) async fn candidates(
        &self,
        lister: &Lister<'_>,
        deletion: &Deletion<'_>,
        search: &mut BlockerSearch,
    ) -> BTreeSet<Id> {
        let (id, reader) = (&deletion.id, lister.reader);
        // An object that was labelled a moment ago may be on its way into the index.
        let mut indexed = self.indexed.clone();
        let settling = async { indexed.wait_for(|indexed| !indexed.busy).await.is_ok() };
        let is_settled = reader.halfway().halfway().in_time(settling).await.unwrap_or(false);
        let snapshot = indexed.borrow().snapshot.clone();
        let snapshot = snapshot.as_deref();

        let mut candidates = BTreeSet::new();
        if let Some(snapshot) = snapshot {
            candidates.extend(snapshot.below.get(id).into_iter().flatten().cloned());
            let unread_ancestors =
                snapshot.unread_ancestors.iter().filter(|(_, ancestor)| id.could_be_ancestor_of(ancestor));
            candidates.extend(unread_ancestors.map(|(protected, _)| protected.clone()));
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
                    // A volume without an owner can only be removed by a deletion in its claim's namespace.
                    let namespace = id.own_namespace();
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
                Err(error) => search.fail(error),
            }
        }

        if let Some(name) = &deletion.volume {
            let volume = Id::new(VOLUMES, "", name);
            match read_metadata(reader, &Kind::volumes(), &volume).await {
                Ok(meta) => candidates.extend(meta.as_ref().and_then(Protection::of).map(|_| volume)),
                Err(error) => search.fail(error),
            }
        }
        candidates.remove(id);
        candidates
    }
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

/// Whether the error says that an aggregated API is unavailable.
fn is_down(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|error| error.status == StatusCode::SERVICE_UNAVAILABLE)
}

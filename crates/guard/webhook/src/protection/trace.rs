//! Reads a [`Lineage`] from the cluster.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow};
use futures::{StreamExt, stream};

use super::SearchedKinds;
use super::lineage::{Id, Lineage, Node};
use crate::cluster::{Catalog, Reader};

/// Real chains are under ten long.
pub const MAX_DEPTH: usize = 64;

/// A consistent list can wait 100 ms for the API server's cache.
pub const READS_AT_ONCE: usize = 32;

/// Adds whatever is missing above `ids`. What cannot be read stays missing, and gives the error.
pub async fn trace(
    reader: Reader<'_>,
    kinds: &SearchedKinds,
    lineage: &mut Lineage,
    ids: &[Id],
) -> anyhow::Result<()> {
    let catalog = &reader.cluster.catalog();
    let (mut tried, mut outcome) = (BTreeSet::new(), Ok(()));
    for _ in 0..MAX_DEPTH {
        let above = ids.iter().flat_map(|id| lineage.above(id));
        let missing: Vec<_> =
            above.filter(|id| !lineage.nodes.contains_key(id) && tried.insert(id.clone())).collect();
        if missing.is_empty() {
            return outcome;
        }
        let reads =
            missing.into_iter().map(|id| async move { (read(reader, kinds, catalog, &id).await, id) });
        let mut reads = stream::iter(reads).buffer_unordered(READS_AT_ONCE);
        while let Some((node, id)) = reads.next().await {
            match node {
                Ok(node) => drop(lineage.nodes.insert(id, node)),
                Err(error) => outcome = Err(error),
            }
        }
    }
    Err(anyhow!("a chain of owners is over the limit of {MAX_DEPTH}"))
}

async fn read(reader: Reader<'_>, kinds: &SearchedKinds, catalog: &Catalog, id: &Id) -> anyhow::Result<Node> {
    let Some(kind) = catalog.resource(&id.resource).filter(|kind| kinds.includes(kind)) else {
        return Ok(Node::Opaque);
    };
    if !id.could_name(kind) {
        return Ok(Node::Opaque);
    }
    let meta =
        reader.find(kind, &id.namespace, &id.name).await.with_context(|| format!("cannot read {id}"))?;
    Ok(meta.map_or(Node::Gone, |meta| Node::new(&meta, catalog)))
}

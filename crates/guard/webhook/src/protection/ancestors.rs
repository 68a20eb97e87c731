//! Reads the ancestors of objects from the cluster into an [`OwnerGraph`].

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, stream};
use stanchion_policy::Meta;
use stanchion_policy::protection::{Id, Node, OwnerGraph, SearchedKinds};

use crate::cluster::{Catalog, Kind, Reader};

/// The longest chain of owners that is followed. Real ones are under ten long.
pub const MAX_DEPTH: usize = 64;

/// Reads run concurrently, because each can wait 100 ms for the API server's cache.
pub const READS_AT_ONCE: usize = 32;

/// Adds the missing ancestors of `ids` to the graph. After a failed read it goes on, and returns that error.
pub async fn read_ancestors(
    reader: Reader<'_>,
    kinds: &SearchedKinds,
    graph: &mut OwnerGraph,
    ids: &[Id],
) -> Result<()> {
    let catalog = &reader.cluster.catalog();
    let (mut tried, mut outcome) = (BTreeSet::new(), Ok(()));
    for _ in 0..MAX_DEPTH {
        let unread = ids.iter().flat_map(|id| graph.unread_ancestors(id));
        let missing: Vec<_> = unread.filter(|id| tried.insert(id.clone())).collect();
        if missing.is_empty() {
            return outcome;
        }
        let reads =
            missing.into_iter().map(|id| async move { (read_node(reader, kinds, catalog, &id).await, id) });
        let mut reads = stream::iter(reads).buffer_unordered(READS_AT_ONCE);
        while let Some((node, id)) = reads.next().await {
            match node {
                Ok(node) => drop(graph.nodes.insert(id, node)),
                Err(error) => outcome = Err(error),
            }
        }
    }
    Err(anyhow!("a chain of owners is over the limit of {MAX_DEPTH}"))
}

async fn read_node(reader: Reader<'_>, kinds: &SearchedKinds, catalog: &Catalog, id: &Id) -> Result<Node> {
    match catalog.resource(&id.resource).filter(|kind| kinds.includes(kind) && id.is_valid_for(kind)) {
        Some(kind) => {
            Ok(read_metadata(reader, kind, id).await?.map_or(Node::Gone, |meta| Node::new(&meta, catalog)))
        }
        None => Ok(Node::Unreadable),
    }
}

pub async fn read_metadata(reader: Reader<'_>, kind: &Kind, id: &Id) -> Result<Option<Meta>> {
    reader.find(kind, &id.namespace, &id.name).await.with_context(|| format!("cannot read {id}"))
}

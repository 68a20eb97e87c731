//! Keeps originals in step with package updates, so that un-applying does not bring an old version back.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use stanchion_probes::{System, VendorDigests};

use crate::entry::Entry;
use crate::host::Host;
use crate::store::{Applied, Store};

/// What package managers add to the name of a new version when they leave an edited file in place.
const NEW_VERSION_SUFFIXES: [&str; 3] = [".rpmnew", ".dpkg-dist", ".ucf-dist"];

/// A config as it lies on the node, with the originals that the node would have today.
pub struct Refreshed {
    pub applied: Applied,
    /// The bytes of the new originals, by digest.
    pub blobs: BTreeMap<String, Vec<u8>>,
    /// The originals that they replace, by real path.
    pub superseded: BTreeMap<String, Entry>,
}

/// A package's newer file becomes the original if the package wrote it over ours. So does one that it put beside
/// ours, provided that the original was unedited: an edited one would have stayed in place too.
pub fn refresh_originals(store: &Store, host: &Host, applied: &Applied) -> Refreshed {
    let mut candidates = Vec::new();
    for (real, managed) in &applied.paths {
        let beside = NEW_VERSION_SUFFIXES.iter().filter(|_| managed.original_is_packaged);
        for place in [real.clone()].into_iter().chain(beside.map(|suffix| format!("{real}{suffix}"))) {
            if let Ok((found @ Entry::File(_), bytes)) = store.root.read(&place)
                && found.blob() != managed.written.blob()
                && found.blob() != managed.original.blob()
            {
                candidates.push((real.as_str(), found, bytes));
            }
        }
    }
    let digests = vendor_digests(host, &candidates.iter().map(|(real, ..)| *real).collect());
    let mut refreshed =
        Refreshed { applied: applied.clone(), blobs: BTreeMap::new(), superseded: BTreeMap::new() };
    for (real, found, bytes) in candidates {
        if digests.ships(real, &bytes)
            && !refreshed.superseded.contains_key(real)
            && let Some(managed) = refreshed.applied.paths.get_mut(real)
        {
            refreshed.blobs.extend(found.blob().map(|digest| (digest.into(), bytes)));
            refreshed.superseded.insert(real.into(), std::mem::replace(&mut managed.original, found));
            managed.original_is_packaged = true;
        }
    }
    refreshed
}

/// Marks each original that `next` has just taken if it is as its package shipped it. After the package's next
/// update that can no longer be told.
pub fn mark_packaged_originals(
    store: &Store,
    host: &Host,
    applied: &Applied,
    next: &mut Applied,
) -> Result<()> {
    let mut taken = Vec::new();
    for (real, managed) in &mut next.paths {
        if !applied.paths.contains_key(real)
            && let Some(digest) = managed.original.blob().map(String::from)
        {
            taken.push((real.as_str(), digest, managed));
        }
    }
    let digests = vendor_digests(host, &taken.iter().map(|(real, ..)| *real).collect());
    for (real, digest, managed) in taken {
        managed.original_is_packaged = digests.ships(real, &store.blob(&digest)?);
    }
    Ok(())
}

/// Without a readable database nothing counts as a package's. Whatever is then replaced is kept as a copy.
fn vendor_digests(host: &Host, paths: &BTreeSet<&str>) -> VendorDigests {
    if paths.is_empty() {
        return VendorDigests::default();
    }
    let read = || anyhow::Ok(System::root(&host.settings.root)?.vendor_digests(paths)?);
    read().unwrap_or_else(|error| {
        tracing::warn!("cannot tell which files are as their packages shipped them: {error:#}");
        VendorDigests::default()
    })
}

//! Keeps originals in step with package updates, so that un-applying does not bring an old version back.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use stanchion_probes::{System, VendorDigests};

use crate::entry::Entry;
use crate::host::Host;
use crate::store::{Applied, Store};

/// What package managers add to the name of a new version when they leave an edited file in place.
const NEW_VERSION_SUFFIXES: [&str; 3] = [".rpmnew", ".dpkg-dist", ".ucf-dist"];

/// The applied config, with the originals that the node would have today.
pub struct Refreshed {
    pub applied: Applied,
    /// The bytes of the new originals, by digest.
    pub blobs: BTreeMap<String, Vec<u8>>,
    /// The originals that they replace, by real path.
    pub superseded: BTreeMap<String, Entry>,
}

/// Finds the originals that a package update has superseded. A file that the package wrote over ours becomes the
/// original. So does one that it put beside ours, unless the original had been edited.
pub fn refresh_originals(store: &Store, host: &Host, applied: &Applied) -> Refreshed {
    let mut candidates = Vec::new();
    for (real, managed) in &applied.paths {
        let beside = NEW_VERSION_SUFFIXES.iter().filter(|_| managed.original_is_packaged);
        for place in [real.clone()].into_iter().chain(beside.map(|suffix| format!("{real}{suffix}"))) {
            if let Ok((found @ Entry::File(_), bytes)) = store.root.read(&place)
                && found.digest() != managed.written.digest()
                && found.digest() != managed.original.digest()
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
            refreshed.blobs.extend(found.digest().map(|digest| (digest.into(), bytes)));
            refreshed.superseded.insert(real.into(), std::mem::replace(&mut managed.original, found));
            managed.original_is_packaged = true;
        }
    }
    refreshed
}

/// Marks each original that is new in `next` and still matches its package. This must be recorded now, because
/// the package's next update erases the evidence.
pub fn mark_packaged(store: &Store, host: &Host, applied: &Applied, next: &mut Applied) -> Result<()> {
    let is_new = |real: &str| !applied.paths.contains_key(real);
    let files =
        next.paths.iter().filter(|(real, managed)| is_new(real) && managed.original.digest().is_some());
    let digests = vendor_digests(host, &files.map(|(real, _)| real.as_str()).collect());
    for (real, managed) in next.paths.iter_mut().filter(|(real, _)| is_new(real)) {
        if let Some(digest) = managed.original.digest() {
            managed.original_is_packaged = digests.ships(real, &store.blob(digest)?);
        }
    }
    Ok(())
}

/// Reads the packages' digests of `paths`. On failure no file counts as packaged, so replaced files are copied.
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

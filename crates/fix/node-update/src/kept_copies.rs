//! Keeps a copy of any file that someone else wrote, before the agent replaces or removes it.
//!
//! Each batch of copies is a numbered folder that mirrors the node's paths. The folders are the only record, so
//! no crash can leave a copy unreported, and an administrator dismisses a copy by deleting it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;
use stanchion_machine_config::protocol::KEPT_COPIES;

use crate::entry::{Entry, FileEntry, split};
use crate::root::Root;

/// A copy is neither set-id nor writable by all, or the node's next scan would fail over it.
const SAFE_MODE: u32 = 0o775;

pub struct CopyBatch<'a> {
    root: &'a Root,
    /// The batch's folder, once it has a copy.
    batch: Option<String>,
}

impl<'a> CopyBatch<'a> {
    pub fn new(root: &'a Root) -> Self {
        Self { root, batch: None }
    }

    /// Durably keeps a file or link that is or was at `path`, unless the latest copy of that path is the same.
    pub fn keep(&mut self, path: &str, entry: &Entry, bytes: &[u8]) -> Result<()> {
        let copy = match entry {
            Entry::Absent | Entry::Folder => return Ok(()),
            Entry::Link { .. } => entry.clone(),
            Entry::File(file) => {
                let (mode, attributes) = (file.mode & SAFE_MODE, BTreeMap::new());
                Entry::File(FileEntry { mode, attributes, hard_links: Vec::new(), ..file.clone() })
            }
        };
        self.write(path, &copy, bytes).with_context(|| format!("cannot keep a copy of {path}"))
    }

    fn write(&mut self, path: &str, copy: &Entry, bytes: &[u8]) -> Result<()> {
        let (root, top) = (self.root, self.root.resolve(KEPT_COPIES)?);
        let numbers = batches(root, &top)?;
        for number in &numbers {
            match root.read(&format!("{top}/{number}{path}"))?.0 {
                Entry::Absent => {}
                latest if latest.difference(copy).is_none() => return Ok(()),
                _ => break,
            }
        }
        let next = numbers.first().map_or(1, |last| last.saturating_add(1));
        let copy_path = format!("{}{path}", self.batch.get_or_insert_with(|| format!("{top}/{next}")));
        root.make_folders(split(&copy_path).0)?;
        root.put(&copy_path, copy, bytes).inspect_err(|_| drop(root.remove_scratch(&copy_path)))?;
        tracing::warn!("kept a copy of {path} as {copy_path}");
        Ok(())
    }
}

/// Lists the numbers of the batches, newest first.
fn batches(root: &Root, top: &str) -> Result<Vec<u64>> {
    Ok(root.list(top)?.iter().filter_map(|name| name.parse().ok()).sorted().rev().collect())
}

pub fn newest(root: &Root, limit: usize) -> Result<Vec<String>> {
    let (top, mut copies) = (root.resolve(KEPT_COPIES)?, Vec::new());
    let mut pending: Vec<_> = batches(root, &top)?.iter().rev().map(|number| format!("/{number}")).collect();
    while copies.len() < limit
        && let Some(path) = pending.pop()
    {
        let real = format!("{top}{path}");
        if root.open_folder(&real)?.is_some() {
            let names = root.list(&real)?.into_iter().rev().filter(|name| name != crate::root::SCRATCH);
            pending.extend(names.map(|name| format!("{path}/{name}")));
        } else {
            copies.push(format!("{KEPT_COPIES}{path}"));
        }
    }
    Ok(copies)
}

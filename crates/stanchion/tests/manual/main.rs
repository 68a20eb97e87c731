//! The manual is held to the product: its links resolve, its examples apply, and its generated pages are current.

// Lets the helpers unwrap, as the tests may.
#![cfg(test)]

#[allow(dead_code, unused_imports, reason = "the operator's tests use the rest")]
#[path = "../operator/support/mod.rs"]
mod cluster;
mod examples;
mod links;
mod reference;

use std::fs;
use std::path::{Path, PathBuf};

use stanchion_testkit::repository;

/// The entries of a folder, sorted.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
}

/// The Markdown files in the repository's top folder, and at any depth in `docs`.
fn pages() -> Vec<PathBuf> {
    let top = repository("").canonicalize().unwrap();
    let (mut found, mut folders) = (entries(&top), vec![top.join("docs")]);
    while let Some(folder) = folders.pop() {
        for entry in entries(&folder) {
            if entry.is_dir() { folders.push(entry) } else { found.push(entry) }
        }
    }
    found.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    found
}

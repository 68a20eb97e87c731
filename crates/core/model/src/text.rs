//! Shortening, listing, counting and hashing.

use std::collections::BTreeMap;

/// Cuts `text` to `limit` bytes, and marks the cut with an ellipsis.
pub fn clip(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit - "…".len()));
        text.push('…');
    }
    text
}

/// Joins the first `limit` names with commas, and says how many more there are.
pub fn some_of(names: &[impl AsRef<str>], limit: usize) -> String {
    let shown = Vec::from_iter(names.iter().take(limit).map(AsRef::as_ref)).join(", ");
    if names.len() > limit { format!("{shown} and {} more", names.len() - limit) } else { shown }
}

/// Counts how often each item occurs.
pub fn count<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

/// Returns the SHA-256 of the bytes, in lower-case hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

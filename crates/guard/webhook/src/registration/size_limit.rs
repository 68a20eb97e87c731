//! Keeps the lists of holders small enough for the webhook configuration.

use std::collections::{BTreeMap, BTreeSet};

use stanchion_policy::protection::Holders;

/// The limit for each list. A CEL expression may have 100,000 characters, and annotations 256 KiB.
const MAX_BYTES: usize = 50_000;

/// Holds the lists as JSON, for a replica that starts and cannot read every kind.
pub const ANNOTATION: &str = "stanchion.dev/holders-v1";

/// Makes each list fit its limit, without dropping any holder.
pub fn bounded(mut holders: Holders) -> Holders {
    for list in [&mut holders.containers, &mut holders.owners, &mut holders.pods, &mut holders.controllers] {
        *list = widen(std::mem::take(list));
    }
    holders
}

/// Replaces keys with `namespace/*`, the fullest namespace first, or else with `*`, until the list fits.
fn widen(mut keys: BTreeSet<String>) -> BTreeSet<String> {
    let bytes = |key: &str| key.len() + 3;
    let mut total: usize = keys.iter().map(|key| bytes(key)).sum();
    if total <= MAX_BYTES {
        return keys;
    }
    let mut by_namespace = BTreeMap::<String, usize>::new();
    for (key, wide) in keys.iter().filter_map(|key| Some((key, namespace_wildcard(key)?))) {
        *by_namespace.entry(wide).or_default() += bytes(key);
    }
    let mut fullest: Vec<_> = by_namespace.into_iter().collect();
    fullest.sort_by_key(|(_, size)| *size);
    let mut widened = BTreeSet::new();
    while total > MAX_BYTES {
        let Some((wide, size)) = fullest.pop() else { return BTreeSet::from(["*".to_owned()]) };
        total = total - size + bytes(&wide);
        widened.insert(wide);
    }
    keys.retain(|key| namespace_wildcard(key).is_none_or(|wide| !widened.contains(&wide)));
    keys.append(&mut widened);
    keys
}

fn namespace_wildcard(key: &str) -> Option<String> {
    key.split_once('/').map(|(namespace, _)| format!("{namespace}/*"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fullest_namespaces_are_widened() {
        let many =
            |pattern: fn(u32) -> String| (0..10_000).map(pattern).chain(["small/a".to_owned()]).collect();
        assert_eq!(Vec::from_iter(widen(many(|index| format!("big/{index}")))), ["big/*", "small/a"]);
        assert_eq!(Vec::from_iter(widen(many(|index| format!("ns-{index}/a")))), ["*"]);
        assert_eq!(Vec::from_iter(widen(many(|index| format!("ns-{index}")))), ["*"]);
    }
}

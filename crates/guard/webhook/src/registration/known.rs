//! The holders that the API server is told of. It refuses their deletion while the guard is down.

use std::collections::{BTreeMap, BTreeSet};

use crate::protection::Holders;

/// Of each list. A CEL expression may have 100,000 letters, and the annotations of an object 256 KiB.
const MAX_BYTES: usize = 50_000;

/// The lists again, as JSON, for a replica that starts and cannot read every kind.
pub const ANNOTATION: &str = "stanchion.dev/holders-v1";

/// Lists that are too long are widened, never cut: to `namespace/*`, the fullest first, and then to `*`.
pub fn bounded(holders: Holders) -> Holders {
    let Holders { containers, owners, owner_resources, pods, controllers } = holders;
    Holders {
        containers: widen(containers),
        owners: widen(owners),
        owner_resources,
        pods: widen(pods),
        controllers: widen(controllers),
    }
}

fn widen(mut keys: BTreeSet<String>) -> BTreeSet<String> {
    let bytes = |key: &str| key.len() + 3;
    let mut total: usize = keys.iter().map(|key| bytes(key)).sum();
    if total <= MAX_BYTES {
        return keys;
    }
    let mut by_namespace = BTreeMap::<String, usize>::new();
    for (key, wide) in keys.iter().filter_map(|key| Some((key, namespace_wide(key)?))) {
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
    keys.retain(|key| namespace_wide(key).is_none_or(|wide| !widened.contains(&wide)));
    keys.append(&mut widened);
    keys
}

fn namespace_wide(key: &str) -> Option<String> {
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

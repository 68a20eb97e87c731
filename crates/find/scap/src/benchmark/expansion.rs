//! Limits how much a benchmark can grow through references. A value is copied to each place that names it,
//! and an item to each that extends it, so a megabyte of content could otherwise expand to terabytes.

use std::collections::HashMap;

use stanchion_xml::{Element, Error};

use super::{Benchmark, Item, ItemKind};

/// References add under 2 MiB to the largest real benchmarks.
const MAX_ADDED_BYTES: usize = 64 << 20;

/// Fails if expanding the benchmark's references would add more than [`MAX_ADDED_BYTES`].
pub(crate) fn check(benchmark: &Benchmark) -> Result<(), Error> {
    let root = benchmark.element();
    // This maps an item's or cluster's id to the longest text that a profile or `<plain-text>` gives it.
    let mut given: HashMap<&str, usize> = HashMap::new();
    let settings =
        root.named("Profile").flat_map(Element::children).filter(|child| child.name().starts_with("set-"));
    for text in settings.chain(root.named("plain-text")) {
        let longest =
            given.entry(text.attribute("idref").or(text.attribute("id")).unwrap_or("").trim()).or_default();
        *longest = text.source().len().max(*longest);
    }
    let given_for = |id: Option<&str>| id.and_then(|id| given.get(id)).copied().unwrap_or(0);
    let set = |item: Item| given_for(Some(item.id())).max(given_for(item.element().attribute("cluster-id")));
    let own = |item: Item| item.inheritance().map(|element| element.source().len()).sum::<usize>();
    let referred = |element: Element| {
        let id = match element.name() {
            "sub" => element.attribute("idref"),
            "check-export" => element.attribute("value-id"),
            _ => return 0,
        };
        id.and_then(|id| benchmark.item(id)).map_or(given_for(id), |item| own(item).max(set(item)))
    };
    let within = |element: Element| element.descendants().map(referred).sum::<usize>();

    let mut added = within(root);
    for item in benchmark.all() {
        added += item.inheritance().skip(1).map(|base| base.source().len() + within(base)).sum::<usize>();
        added += if item.kind() == ItemKind::Value { set(item) } else { 0 };
        if added > MAX_ADDED_BYTES {
            break;
        }
    }
    let limit = MAX_ADDED_BYTES >> 20;
    let problem = || format!("<sub>, <check-export> and extends add more than the limit of {limit} MiB");
    if added > MAX_ADDED_BYTES { Err(root.error(problem())) } else { Ok(()) }
}

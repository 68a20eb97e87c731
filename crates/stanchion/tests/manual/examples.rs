//! Every Kubernetes object in the manual is accepted by a real API server and by the guard.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use serde_json::{Value, json};
use stanchion_testkit::{Ran, repository, run_with_input};

use crate::cluster::{NAMESPACE, World, object, text};

/// Users write every other kind, so a new kind needs either an example or a place here.
const WRITTEN_BY_STANCHION: [&str; 5] =
    ["ComplianceCheckResult", "Profile", "RawResultRequest", "Rule", "Variable"];

/// A page's YAML blocks, and the here-documents in its other blocks.
fn snippets(markdown: &str) -> Vec<String> {
    let (mut snippets, mut is_yaml, mut block) = (Vec::new(), false, String::new());
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(kind)) => {
                is_yaml = matches!(kind, CodeBlockKind::Fenced(language) if &*language == "yaml");
                block.clear();
            }
            Event::Text(text) => block.push_str(&text),
            Event::End(TagEnd::CodeBlock) if is_yaml => snippets.push(block.clone()),
            Event::End(TagEnd::CodeBlock) => snippets.extend(here_documents(&block)),
            _ => {}
        }
    }
    snippets
}

fn here_documents(script: &str) -> Vec<String> {
    let (mut documents, mut lines) = (Vec::new(), script.lines());
    while let Some(line) = lines.next() {
        if let Some(word) = line.split_once("<<").and_then(|(_, rest)| rest.split_whitespace().next()) {
            let end = word.trim_matches(['\'', '"']);
            documents.push(lines.by_ref().take_while(|line| *line != end).collect::<Vec<_>>().join("\n"));
        }
    }
    documents
}

/// The snippets of a page that hold objects, each with those objects.
fn manifests(page: &Path) -> Vec<(String, Vec<Value>)> {
    let parse = |snippet: String| {
        let objects = serde_saphyr::from_multiple(&snippet)
            .unwrap_or_else(|error| panic!("{}: {error}\n{snippet}", page.display()));
        (snippet, objects)
    };
    let snippets = snippets(&fs::read_to_string(page).unwrap()).into_iter();
    snippets.filter(|snippet| snippet.lines().any(|line| line.starts_with("kind:"))).map(parse).collect()
}

/// A dry run is validated and admitted like any write, and keeps the operator from pulling the examples' images.
fn apply(world: &World, manifest: &str) -> Ran {
    let flags = ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict"];
    run_with_input(world.command("kubectl").args(flags).args(["--filename", "-"]), manifest)
}

#[test]
#[ignore = "needs a control plane"]
fn every_example_is_accepted_and_every_kind_has_one() {
    let world = World::start();
    let misspelt = object("ScanSetting", "misspelt", json!({"shedule": "@daily"}));
    assert!(apply(&world, &misspelt.to_string()).exits(1).stderr.contains("shedule"));

    let (mut namespaces, mut refusals) = (BTreeSet::from([NAMESPACE.to_owned()]), Vec::new());
    for page in crate::pages() {
        for (manifest, objects) in manifests(&page) {
            for namespace in objects.iter().filter_map(|object| object["metadata"]["namespace"].as_str()) {
                if namespaces.insert(namespace.to_owned()) {
                    world.apply(
                        &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
                    );
                }
            }
            let ran = apply(&world, &manifest);
            if ran.code != Some(0) {
                refusals.push(format!("{}: {}", page.display(), ran.stderr));
            }
        }
    }
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));

    let examples = manifests(&repository("docs/reference/examples.md"));
    let shown: BTreeSet<_> =
        examples.iter().flat_map(|(_, objects)| objects).map(|object| text(&object["kind"])).collect();
    let served = world.kubectl(&["get", "crds", "-ojsonpath={.items[*].spec.names.kind}"]);
    let missing: Vec<_> = served
        .split(' ')
        .filter(|kind| !shown.contains(kind) && !WRITTEN_BY_STANCHION.contains(kind))
        .collect();
    assert!(missing.is_empty(), "docs/reference/examples.md has no example of {missing:?}");
}

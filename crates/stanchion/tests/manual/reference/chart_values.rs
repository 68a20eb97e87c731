//! The page of chart values. Order, defaults and comments come from `values.yaml`, and types from its schema.

use std::fs;

use serde_json::Value;
use stanchion_testkit::repository;

use super::{code, table, type_name};

const INTRODUCTION: &str = "# Chart values

Set these with `--set` or `--values` when you [install the chart](install.md). The chart refuses a value that it does not know.
";

/// The path of each key, with the comment above it. YAML parsers drop comments, so this goes by indentation.
fn commented_keys(yaml: &str) -> Vec<(Vec<&str>, String)> {
    let (mut keys, mut path, mut comment) = (Vec::new(), Vec::new(), Vec::new());
    for line in yaml.lines() {
        let content = line.trim_start();
        if let Some(words) = content.strip_prefix('#') {
            comment.push(words.trim());
        } else if let Some((key, _)) = content.split_once(':').filter(|_| !content.starts_with('-')) {
            path.truncate((line.len() - content.len()) / 2);
            path.push(key);
            keys.push((path.clone(), comment.join(" ")));
            comment.clear();
        }
    }
    keys
}

pub fn page() -> String {
    let read = |name: &str| fs::read_to_string(repository("deploy/chart").join(name)).unwrap();
    let yaml = read("values.yaml");
    let defaults: Value = serde_saphyr::from_str(&yaml).unwrap();
    let root: Value = serde_json::from_str(&read("values.schema.json")).unwrap();
    let mut rows = Vec::new();
    for (path, comment) in commented_keys(&yaml) {
        let schema = path.iter().fold(&root, |parent, key| {
            let schema = &parent["properties"][key];
            schema["$ref"].as_str().map_or(schema, |reference| root.pointer(&reference[1..]).unwrap())
        });
        let name = format!("`{}`", path.join("."));
        if schema["properties"].is_object() {
            // A group has a row only if there is something to say about it.
            rows.extend((!comment.is_empty()).then(|| [name, String::new(), String::new(), comment]));
        } else if !schema.is_null() {
            let default = path.iter().fold(&defaults, |parent, key| &parent[key]);
            rows.push([name, type_name(schema), code(default), comment]);
        }
    }
    INTRODUCTION.to_owned() + &table(["Value", "Type", "Default", "Meaning"], &rows)
}

//! The page of resources, from the chart's CustomResourceDefinitions.

use std::fs;

use serde_json::Value;
use stanchion_testkit::repository;

use super::{code, prose, table, type_name};
use crate::cluster::text;

const INTRODUCTION: &str = "# Resources

These are the fields of the kinds that the chart installs, as `kubectl explain` also shows them.
[Examples](examples.md) has a complete object of each kind that you write, and [Pools](pools.md) describes MachineConfig and
MachineConfigPool. In a path, `[]` stands for each entry of a list.
";

/// The rows of one kind.
struct Fields<'a> {
    kind: &'a str,
    rows: Vec<[String; 3]>,
    /// The sets of fields that the page has listed so far, each with its place, so that none is listed twice.
    listed: &'a mut Vec<(Value, String)>,
}

impl Fields<'_> {
    fn add(&mut self, prefix: &str, parent: &Value) {
        let mut fields: Vec<_> = parent["properties"].as_object().into_iter().flatten().collect();
        fields.sort_by_key(|(name, _)| *name);
        for (name, schema) in fields {
            if prefix.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) {
                continue;
            }
            let mut allowed = type_name(schema);
            if parent["required"]
                .as_array()
                .is_some_and(|required| required.iter().any(|field| field == name))
            {
                allowed += "; required";
            }
            if let Some(default) = schema.get("default") {
                allowed += &format!("; default {}", code(default));
            }
            let (inner, step) = schema.get("items").map_or((schema, "."), |items| (items, "[]."));
            let path = format!("{prefix}{name}");
            let mut meaning = text(&schema["description"]).to_owned();
            let earlier = self.listed.iter().find(|(fields, _)| *fields == inner["properties"]);
            if let Some((_, place)) = earlier {
                meaning += &format!(" It has the fields of {place}.");
            }
            self.rows.push([format!("`{path}`"), allowed, meaning]);
            if earlier.is_none() && inner["properties"].is_object() {
                let place = format!("[{}](#{})'s `{path}`", self.kind, self.kind.to_lowercase());
                self.listed.push((inner["properties"].clone(), place));
                self.add(&format!("{path}{step}"), inner);
            }
        }
    }
}

pub fn page() -> String {
    let mut definitions = Vec::<Value>::new();
    for file in crate::entries(&repository("deploy/chart/crds")) {
        definitions.extend(serde_saphyr::from_multiple::<Value>(&fs::read_to_string(file).unwrap()).unwrap());
    }
    let (mut page, mut listed) = (INTRODUCTION.to_owned(), Vec::new());
    for spec in definitions.iter().map(|definition| &definition["spec"]) {
        let version =
            spec["versions"].as_array().unwrap().iter().find(|version| version["storage"] == true).unwrap();
        let (kind, schema) = (text(&spec["names"]["kind"]), &version["schema"]["openAPIV3Schema"]);
        let scope = if spec["scope"] == "Cluster" { "cluster-wide" } else { "namespaced" };
        page += &format!("\n## {kind}\n\n{}\n\n", prose(text(&schema["description"])));
        page += &format!("It is {scope}, in `{}/{}`.", text(&spec["group"]), text(&version["name"]));
        if let Some(names) = spec["names"]["shortNames"].as_array().filter(|names| !names.is_empty()) {
            page += &format!(
                " kubectl also knows it as {}.",
                names.iter().map(code).collect::<Vec<_>>().join(" or ")
            );
        }
        let mut fields = Fields { kind, rows: Vec::new(), listed: &mut listed };
        fields.add("", schema);
        page += &format!("\n{}", table(["Field", "Type", "Meaning"], &fields.rows));
    }
    page
}

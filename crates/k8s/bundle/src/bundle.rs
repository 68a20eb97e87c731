//! A benchmark as a bundle's objects.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use stanchion_crds::*;
use stanchion_render::{RuleTexts, Values, available_fixes, flowed, standards};
use stanchion_scap::{Benchmark, Content, Element, Item, ItemKind};

use crate::error::BundleError;

/// A bundle's objects. They have names, but not yet the labels and owner that tie them to the bundle.
pub struct Parsed {
    pub profiles: Vec<Profile>,
    pub rules: Vec<Rule>,
    pub variables: Vec<Variable>,
    /// XCCDF ids.
    pub groups: Vec<String>,
}

/// Converts a benchmark into the Profiles, Rules and Variables of the bundle with this name.
pub fn parse(content: &Content, bundle: &str) -> Result<Parsed, BundleError> {
    let benchmark = content.benchmark()?.ok_or(BundleError::NoBenchmark)?;
    let values = || benchmark.items(ItemKind::Value);
    let defaults: Values =
        values().map(|value| (value.short_id().into(), value.choice("").join(","))).collect();
    let profiles = unique_by_name(benchmark.profiles().map(|source| to_profile(source, &benchmark, bundle)));
    let mut selectors: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for profile in &profiles {
        profile.rules.iter().for_each(|rule| selectors.entry(rule).or_default().push(profile.name_any()));
    }
    let rules = unique_by_name(benchmark.items(ItemKind::Rule).map(|item| {
        let mut rule = to_rule(item, content, &defaults, bundle);
        let profiles = selectors.get(rule.name_any().as_str());
        rule.annotations_mut().extend(profiles.map(|names| (keys::PROFILES.into(), names.join(","))));
        rule
    }));
    let variables = values().filter(|value| value.attribute("hidden") != Some("true"));
    Ok(Parsed {
        rules,
        variables: unique_by_name(variables.map(|value| to_variable(value, bundle))),
        groups: benchmark.items(ItemKind::Group).map(|group| group.id().into()).collect(),
        profiles,
    })
}

/// Keeps the last object of each name. Ids that differ only in letter case or punctuation share a name.
fn unique_by_name<K: ResourceExt>(objects: impl Iterator<Item = K>) -> Vec<K> {
    objects.map(|object| (object.name_any(), object)).collect::<BTreeMap<_, _>>().into_values().collect()
}

pub(crate) fn metadata_for(bundle: &str, id: &str) -> ObjectMeta {
    ObjectMeta { name: Some(names::child(bundle, id)), ..ObjectMeta::default() }
}

fn plain_text(element: Option<Element>) -> String {
    element.map(|element| flowed(element, &mut |_| String::new())).unwrap_or_default()
}

fn to_profile(source: stanchion_scap::Profile, benchmark: &Benchmark, bundle: &str) -> Profile {
    let element = source.element;
    let (scan_type, product) = scan_type_and_product(element)
        .or_else(|| scan_type_and_product(benchmark.element()))
        .unwrap_or((ScanType::Node, String::new()));
    let selected = element.named("select").filter(|select| select.flag("selected") == Ok(Some(true)));
    let rules = selected.filter_map(|select| benchmark.item(select.attribute("idref")?));
    let rules = rules.filter(|item| item.kind() == ItemKind::Rule);
    let mut profile = Profile {
        metadata: metadata_for(bundle, source.id),
        id: source.id.into(),
        title: source.title(),
        description: plain_text(element.child("description")),
        version: element.child("version").map(|version| version.text().trim().into()).unwrap_or_default(),
        rules: rules.map(|rule| names::child(bundle, rule.id())).collect(),
        values: element.named("set-value").filter_map(|set| set.attribute("idref")).map(Into::into).collect(),
        ..Profile::default()
    };
    profile.labels_mut().insert(keys::PROFILE_GUID.into(), names::profile_guid(&product, source.id));
    let annotations = [
        (keys::PRODUCT, product.as_str()),
        (keys::PRODUCT_TYPE, scan_type.as_str()),
        (keys::SCANNER_TYPE, "OpenSCAP"),
    ];
    let status = source.is_deprecated().then_some((keys::PROFILE_STATUS, "deprecated"));
    let annotations = annotations.into_iter().chain(status);
    profile.annotations_mut().extend(annotations.map(|(key, value)| (key.into(), value.into())));
    profile
}

/// Reads the scan type and the product from the first platform, if that is a CPE name.
fn scan_type_and_product(owner: Element) -> Option<(ScanType, String)> {
    let (part, product) =
        owner.child("platform")?.attribute("idref")?.strip_prefix("cpe:/")?.split_once(':')?;
    Some((if part == "o" { ScanType::Node } else { ScanType::Platform }, product.replace(':', "_")))
}

fn to_rule(item: Item, content: &Content, defaults: &Values, bundle: &str) -> Rule {
    let texts = RuleTexts::of(item, content, defaults);
    let references = item.references();
    let mut annotations = standards::annotations(
        references.iter().map(|reference| (reference.system, reference.text.as_str())),
    );
    annotations.insert(keys::RULE.into(), names::slug(item.id()));
    if !texts.variables.is_empty() {
        annotations.insert(keys::RULE_VARIABLE.into(), texts.variables.join(","));
    }
    if item.is_hidden() {
        annotations.insert(keys::HIDE_TAG.into(), "true".into());
    }
    let check_type = if item.reads_the_api() { ScanType::Platform } else { ScanType::Node };
    Rule {
        metadata: ObjectMeta { annotations: Some(annotations), ..metadata_for(bundle, item.id()) },
        definition: RuleDefinition {
            id: item.id().into(),
            title: texts.title,
            description: texts.description,
            rationale: texts.rationale,
            warning: texts.warnings.join("\n"),
            severity: item.severity().to_string(),
            instructions: texts.instructions,
            check_type: if item.has_automatic_check() { check_type.as_str().into() } else { String::new() },
            available_fixes: available_fixes(item, defaults),
            scanner_type: Some(ScannerType::Scap),
            ..RuleDefinition::default()
        },
        ..Rule::default()
    }
}

fn to_variable(value: Item, bundle: &str) -> Variable {
    let (default, others): (Vec<_>, Vec<_>) =
        value.choices().into_iter().partition(|(selector, _)| selector.is_empty());
    let selection =
        |(name, texts): (&str, Vec<String>)| Selection { description: name.into(), value: texts.join(",") };
    Variable {
        metadata: metadata_for(bundle, value.id()),
        id: value.id().into(),
        title: value.title(),
        r#type: match value.attribute("type") {
            Some("number") => VariableType::Number,
            Some("boolean") => VariableType::Bool,
            _ => VariableType::String,
        },
        description: plain_text(value.property("description")),
        value: default.last().map(|(_, texts)| texts.join(",")).unwrap_or_default(),
        selections: others.into_iter().map(selection).collect(),
        ..Variable::default()
    }
}

//! Evidence from the OVAL results in another scanner's ARF.
//!
//! Those hold what the scanner read, secrets included, without the text around it by which a secret is
//! known. So evidence names things, and never quotes a file.

use std::collections::{HashMap, HashSet};

use stanchion_model::Evidence;
use stanchion_oval::{PERMISSION_BITS, REDACTED};
use stanchion_scap::Element;

/// The entities that name a thing or describe it from outside.
const SHOWN: &[&str] = &[
    "filepath",
    "path",
    "filename",
    "name",
    "unit",
    "property",
    "username",
    "mount_point",
    "mount_options",
    "evr",
    "user_id",
    "group_id",
    "canonical_path",
];
/// In objects and states, which the content wrote.
const ASKED: &[&str] = &["pattern", "yamlpath", "xpath", "subexpression", "value", "text"];
const WITH_HARMLESS_VALUE: [&str; 2] = ["sysctl_item", "systemdunitproperty_item"];
const UNIT_STATES: [&str; 15] = [
    "active",
    "inactive",
    "activating",
    "failed",
    "running",
    "dead",
    "enabled",
    "disabled",
    "static",
    "masked",
    "loaded",
    "not-found",
    "yes",
    "no",
    "/dev/null",
];

/// By the id of the ARF's report.
pub(crate) struct OvalResults<'d>(HashMap<&'d str, Index<'d>>);

#[derive(Default)]
struct Index<'d> {
    /// Tests, objects and states, as the content has them.
    source: HashMap<&'d str, Element<'d>>,
    /// The results of definitions and tests.
    results: HashMap<&'d str, Element<'d>>,
    items: HashMap<&'d str, Element<'d>>,
}

impl<'d> OvalResults<'d> {
    pub fn of(reports: impl Iterator<Item = Element<'d>>) -> Self {
        let indexed = |root: Element<'d>| Some((root.parent()?.parent()?.attribute("id")?, Index::of(root)?));
        Self(reports.filter_map(indexed).collect())
    }

    /// `reference` is a rule result's `check-content-ref`.
    pub fn evidence(&self, reference: Element) -> Vec<Evidence> {
        let report = reference.attribute("href").and_then(|href| self.0.get(href.trim_start_matches('#')));
        let Some((index, name)) = report.zip(reference.attribute("name")) else { return Vec::new() };
        let (mut evidence, mut visited) = (Vec::new(), HashSet::new());
        let mut pending = Vec::from_iter(index.results.get(name).copied());
        while let Some(node) = pending.pop().filter(|_| evidence.len() < Evidence::MAX_TESTS) {
            let referred = node.attribute("test_ref").or(node.attribute("definition_ref"));
            match (node.name(), referred) {
                (_, Some(id)) if !visited.insert(id) => {}
                ("criterion", Some(id)) => evidence.extend(index.test(id)),
                (_, Some(id)) => pending.extend(index.results.get(id)),
                (_, None) => pending.extend(deciding(node).into_iter().rev()),
            }
        }
        evidence
    }
}

/// The children that gave a definition or its criteria their result. A child's own `negate` is in its result.
fn deciding(node: Element) -> Vec<Element> {
    let negated = node.flag("negate") == Ok(Some(true));
    let wanted = match node.attribute("result") {
        Some("true") if negated => Some("false"),
        Some("false") if negated => Some("true"),
        other => other,
    };
    node.children().filter(|child| child.attribute("result") == wanted).collect()
}

impl<'d> Index<'d> {
    fn of(root: Element<'d>) -> Option<Self> {
        let system = root.child("results")?.child("system")?;
        let keyed = |it: Element<'d>| {
            Some((["id", "definition_id", "test_id"].into_iter().find_map(|key| it.attribute(key))?, it))
        };
        let members = |parent: Option<Element<'d>>, lists: &[&str]| {
            let lists = lists.iter().filter_map(|list| parent?.child(list));
            lists.flat_map(Element::children).filter_map(keyed).collect()
        };
        Some(Self {
            source: members(root.child("oval_definitions"), &["tests", "objects", "states"]),
            results: members(Some(system), &["definitions", "tests"]),
            items: members(system.child("oval_system_characteristics"), &["system_data"]),
        })
    }

    fn test(&self, id: &str) -> Option<Evidence> {
        let (test, result) = (*self.source.get(id)?, *self.results.get(id)?);
        let part = |it: Element, key| self.source.get(it.attribute(key)?).copied();
        let asked = |it: Element| entities(it, &[SHOWN, ASKED].concat());
        let object = test.child("object").and_then(|it| part(it, "object_ref"));
        let comment = test.attribute("comment").unwrap_or(id);
        // An object made of variables or sets names nothing itself.
        let mut subject = object.map(asked).filter(|it| !it.is_empty()).unwrap_or_else(|| comment.into());
        for filter in object.into_iter().flat_map(|object| object.named("filter")) {
            let word = if filter.attribute("action") == Some("include") { "where" } else { "unless" };
            let state = self.source.get(filter.text().trim());
            subject.extend(state.map(|state| format!(", {word} {}", conditions(*state))));
        }
        let states = test.named("state").filter_map(|it| part(it, "state_ref"));
        let states: Vec<_> = states.map(conditions).collect();
        let expected = match test.attribute("check_existence") {
            Some("none_exist") => "none".into(),
            _ if states.is_empty() => "at least one".into(),
            _ => states.join("; "),
        };
        let tested: Vec<_> =
            result.named("tested_item").filter(|it| it.attribute("result") != Some("true")).collect();
        let tested = if tested.is_empty() { result.named("tested_item").collect() } else { tested };
        let items = tested.iter().take(Evidence::MAX_SEEN).map(|it| self.items.get(it.attribute("item_id")?));
        let outcome = result.attribute("result").unwrap_or_default();
        Some(Evidence {
            test: id.into(),
            comment: Evidence::bounded(comment.into()),
            subject: Evidence::bounded(subject),
            expected: Evidence::bounded(expected),
            seen: items
                .map(|it| Evidence::bounded(it.map(|it| item(*it)).unwrap_or_else(|| "an item".into())))
                .collect(),
            more: tested.len().saturating_sub(Evidence::MAX_SEEN),
            problem: (!matches!(outcome, "true" | "false"))
                .then(|| format!("the scanner's result is \"{outcome}\"")),
        })
    }
}

fn conditions(state: Element) -> String {
    let joint = if state.attribute("operator") == Some("OR") { " or " } else { " and " };
    state.children().map(condition).collect::<Vec<_>>().join(joint)
}

fn condition(entity: Element) -> String {
    let operation = entity.attribute("operation").unwrap_or("equals");
    format!(
        "{} {operation} {}",
        entity.name(),
        entity.attribute("var_ref").map_or(entity.text(), Into::into).trim()
    )
}

fn entities(parent: Element, names: &[&str]) -> String {
    let has_whole_path = parent.child("filepath").is_some();
    let is_shown = |it: &Element| {
        names.contains(&it.name())
            && it.flag("mask") != Ok(Some(true))
            && !(has_whole_path && matches!(it.name(), "path" | "filename"))
            && !it.text().trim().is_empty()
    };
    let shown = parent.children().filter(is_shown).map(|entity| {
        let text = entity.text();
        match text.split_once('=').filter(|_| entity.name() == "mount_options") {
            // The options of a network file system can hold its password.
            Some((option, _)) => format!("mount_options {}={REDACTED}", option.trim()),
            None => format!("{} {}", entity.name(), text.trim()),
        }
    });
    shown.collect::<Vec<_>>().join(", ")
}

fn is_number_or_state(value: &str) -> bool {
    UNIT_STATES.contains(&value) || value.split_whitespace().all(|number| number.parse::<i32>().is_ok())
}

fn item(item: Element) -> String {
    // A unit's `Environment` and `ExecStart` can hold passwords, and a few sysctls are keys.
    let is_harmless = WITH_HARMLESS_VALUE.contains(&item.name())
        && item.named("value").all(|value| is_number_or_state(value.text().trim()));
    let value: &[&str] = if is_harmless { &["value"] } else { &[] };
    let mut text = entities(item, &[SHOWN, value].concat());
    if item.child("uread").is_some() {
        let is_set = |name| item.child(name).is_some_and(|bit| matches!(bit.text().trim(), "true" | "1"));
        let mode: u32 = PERMISSION_BITS.iter().filter(|(name, _)| is_set(name)).map(|(_, bit)| bit).sum();
        text += &format!(", mode {mode:04o}");
    }
    if text.is_empty() || ["text", "value_of"].iter().any(|name| item.child(name).is_some()) {
        text += " (its contents are in the ARF)";
    }
    text.trim().into()
}

//! Evidence from the OVAL results in another scanner's ARF.
//!
//! They hold what the scanner read, secrets included, without the surrounding text that shows what is secret. So
//! this evidence names things and never quotes a file.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use stanchion_model::Evidence;
use stanchion_oval::{PERMISSION_BITS, REDACTED};
use stanchion_scap::Element;

/// The entities that name a thing or describe it from outside.
const SAFE_ENTITIES: &[&str] = &[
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
/// The entities that are also safe to show in objects and states, because the content wrote them.
const QUERY_ENTITIES: &[&str] = &["pattern", "yamlpath", "xpath", "subexpression", "value", "text"];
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

/// An ARF's OVAL results, by report id.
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

    /// Collects the tests that decided a rule's result, given its `check-content-ref`.
    pub fn evidence(&self, reference: Element) -> Vec<Evidence> {
        let report = reference.attribute("href").and_then(|href| self.0.get(href.trim_start_matches('#')));
        let Some((index, name)) = report.zip(reference.attribute("name")) else { return Vec::new() };
        let (mut evidence, mut visited) = (Vec::new(), HashSet::new());
        let mut pending = Vec::from_iter(index.results.get(name).copied());
        while let Some(node) = pending.pop().filter(|_| evidence.len() < Evidence::MAX_TESTS) {
            let referred = node.attribute("test_ref").or(node.attribute("definition_ref"));
            match (node.name(), referred) {
                (_, Some(id)) if !visited.insert(id) => {}
                ("criterion", Some(id)) => evidence.extend(index.test_evidence(id)),
                (_, Some(id)) => pending.extend(index.results.get(id)),
                (_, None) => pending.extend(deciding_children(node).into_iter().rev()),
            }
        }
        evidence
    }
}

/// The children that gave a definition or its criteria their result. A child's own `negate` is in its result.
fn deciding_children(node: Element) -> Vec<Element> {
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
        let keyed = |element: Element<'d>| {
            let id = ["id", "definition_id", "test_id"].into_iter().find_map(|key| element.attribute(key))?;
            Some((id, element))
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

    fn test_evidence(&self, id: &str) -> Option<Evidence> {
        let (test, result) = (*self.source.get(id)?, *self.results.get(id)?);
        let part = |reference: Element, key| self.source.get(reference.attribute(key)?).copied();
        let asked = |object: Element| describe_entities(object, &[SAFE_ENTITIES, QUERY_ENTITIES].concat());
        let object = test.child("object").and_then(|reference| part(reference, "object_ref"));
        let comment = test.attribute("comment").unwrap_or(id);
        // An object made of variables or sets names nothing itself.
        let mut subject = object.map(asked).filter(|text| !text.is_empty()).unwrap_or_else(|| comment.into());
        for filter in object.into_iter().flat_map(|object| object.named("filter")) {
            let word = if filter.attribute("action") == Some("include") { "where" } else { "unless" };
            let state = self.source.get(filter.text().trim());
            subject.extend(state.map(|state| format!(", {word} {}", describe_state(*state))));
        }
        let mut states = test.named("state").filter_map(|reference| part(reference, "state_ref")).peekable();
        let expected = match test.attribute("check_existence") {
            Some("none_exist") => "none".into(),
            _ if states.peek().is_none() => "at least one".into(),
            _ => states.map(describe_state).join("; "),
        };
        let (passed, failed): (Vec<_>, Vec<_>) =
            result.named("tested_item").partition(|item| item.attribute("result") == Some("true"));
        let tested = if failed.is_empty() { passed } else { failed };
        let items = tested.iter().map(|item| self.items.get(item.attribute("item_id")?));
        let seen = items.map(|item| item.map_or("an item".into(), |item| describe_item(*item)));
        let outcome = result.attribute("result").unwrap_or_default();
        Some(Evidence {
            test: id.into(),
            comment: Evidence::bounded(comment.into()),
            subject: Evidence::bounded(subject),
            expected: Evidence::bounded(expected),
            seen: seen.take(Evidence::MAX_SEEN).map(Evidence::bounded).collect(),
            more: tested.len().saturating_sub(Evidence::MAX_SEEN),
            problem: (!matches!(outcome, "true" | "false"))
                .then(|| format!("the scanner's result is \"{outcome}\"")),
        })
    }
}

fn describe_state(state: Element) -> String {
    let joint = if state.attribute("operator") == Some("OR") { " or " } else { " and " };
    state.children().map(describe_condition).join(joint)
}

fn describe_condition(entity: Element) -> String {
    let operation = entity.attribute("operation").unwrap_or("equals");
    let value = entity.attribute("var_ref").map_or(entity.text(), Into::into);
    format!("{} {operation} {}", entity.name(), value.trim())
}

fn describe_entities(parent: Element, names: &[&str]) -> String {
    let has_whole_path = parent.child("filepath").is_some();
    let is_shown = |entity: &Element| {
        names.contains(&entity.name())
            && entity.flag("mask") != Ok(Some(true))
            && !(has_whole_path && matches!(entity.name(), "path" | "filename"))
            && !entity.text().trim().is_empty()
    };
    let mut shown = parent.children().filter(is_shown).map(|entity| {
        let text = entity.text();
        match text.split_once('=').filter(|_| entity.name() == "mount_options") {
            // The options of a network file system can hold its password.
            Some((option, _)) => format!("mount_options {}={REDACTED}", option.trim()),
            None => format!("{} {}", entity.name(), text.trim()),
        }
    });
    shown.join(", ")
}

fn is_number_or_state(value: &str) -> bool {
    UNIT_STATES.contains(&value) || value.split_whitespace().all(|number| number.parse::<i32>().is_ok())
}

fn describe_item(item: Element) -> String {
    // A unit's `Environment` and `ExecStart` can hold passwords, and a few sysctls are keys.
    let is_harmless = WITH_HARMLESS_VALUE.contains(&item.name())
        && item.named("value").all(|value| is_number_or_state(value.text().trim()));
    let value: &[&str] = if is_harmless { &["value"] } else { &[] };
    let mut text = describe_entities(item, &[SAFE_ENTITIES, value].concat());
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

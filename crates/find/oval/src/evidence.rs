//! Why a definition came out as it did, in words.

use std::collections::{HashSet, VecDeque};

use stanchion_model::Evidence;
use stanchion_xml::Element;

use crate::definitions::entities;
use crate::evaluation::{Criterion, CriterionKind};
use crate::logic::{Existence, Quantifier};
use crate::matcher::Stated;
use crate::test::Tested;
use crate::{Evaluation, Item, Outcome, PERMISSION_BITS, REDACTED, Value};

/// Sets of sets can share members, so following them all could take exponential time.
const MAX_MEMBERS_FOLLOWED: usize = 24;
const ANY_NAME: [&str; 3] = ["matching .*", "matching ^.*$", "!= /"];
/// The entities that say where an item is, best first.
const PLACES: [&str; 8] =
    ["filepath", "path", "username", "unit", "mount_point", "name", "command_line", "local_full_address"];

impl<'d> Evaluation<'d> {
    /// The tests that decided a definition: its own, then those of the definitions that it extends.
    /// `wanted` is the outcome that would be good news.
    pub fn evidence(&self, definition: &str, wanted: bool) -> Vec<Evidence> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut definitions = VecDeque::from([(definition, wanted)]);
        while let Some((id, wanted)) = definitions.pop_front() {
            let mut leaves = Vec::new();
            self.definitions
                .get(id)
                .into_iter()
                .flatten()
                .for_each(|root| deciding(root, wanted, &mut leaves));
            let before = found.len();
            for (leaf, wanted) in leaves {
                match leaf.kind {
                    CriterionKind::Definition(id) if seen.insert(id) => definitions.push_back((id, wanted)),
                    CriterionKind::Test(id) if seen.insert(id) => {
                        found.extend(self.tests.get(id).map(|t| (t, wanted)))
                    }
                    _ => {}
                }
            }
            // A wrong value says more than the absence of an alternative.
            found[before..].sort_by_key(|(tested, _)| self.items_of(tested).is_empty());
        }
        found
            .into_iter()
            .take(Evidence::MAX_TESTS)
            .map(|(tested, wanted)| self.explain(tested, wanted))
            .collect()
    }

    fn items_of(&self, tested: &Tested) -> &[Item] {
        tested.test.object.and_then(|id| self.objects.get(id)).map_or(&[], |collection| &collection.items)
    }

    fn explain(&self, tested: &Tested<'d>, wanted: bool) -> Evidence {
        let test = &tested.test;
        let object = test.object.and_then(|id| self.elements.get(id)).copied();
        let filters = object.and_then(|object| self.filters(object).ok()).unwrap_or_default();
        let states = test.states.iter().filter_map(|id| self.state(id).ok());
        let states: Vec<_> = states.chain(filters.into_iter().map(|filter| filter.state)).collect();
        let mut mentioned: Vec<_> = states.iter().flat_map(|state| state.entity_names()).collect();
        mentioned.extend(["text", "value", "value_of", "evr", "canonical_path", "family"]);

        let deciding = deciding_items(tested, self.items_of(tested));
        let omitted =
            test.object.and_then(|id| self.objects.get(id)).map_or(0, |collection| collection.omitted);
        let all_decide = deciding.len() == self.items_of(tested).len();
        Evidence {
            test: test.element.attribute("id").unwrap_or_default().to_owned(),
            comment: Evidence::bounded(test.element.attribute("comment").unwrap_or_default().to_owned()),
            subject: Evidence::bounded(
                object.map_or_else(|| test.element.name().to_owned(), |o| self.subject(o)),
            ),
            expected: Evidence::bounded(self.expectation(tested, wanted)),
            seen: deciding
                .iter()
                .take(Evidence::MAX_SEEN)
                .map(|item| observation(item, &mentioned))
                .collect(),
            more: deciding.len().saturating_sub(Evidence::MAX_SEEN) + if all_decide { omitted } else { 0 },
            problem: tested.problem.clone().map(Evidence::bounded),
        }
    }

    fn subject(&self, object: Element<'d>) -> String {
        // The members of a set mostly look for one thing in several places, which is said once.
        let mut groups: Vec<(Vec<String>, String)> = Vec::new();
        for (place, sought) in self.members(object).into_iter().map(|member| self.place_and_sought(member)) {
            match groups.iter_mut().find(|(_, known)| *known == sought) {
                Some((places, _)) => places.push(place),
                None => groups.push((vec![place], sought)),
            }
        }
        let phrase = |(places, sought): (Vec<String>, String)| sought + &places.join(" or ");
        let filters = object.child("set").map(|set| self.conditions(set)).unwrap_or_default();
        groups.into_iter().map(phrase).collect::<Vec<_>>().join("; ") + &filters
    }

    /// The first few objects that a set is made of; any other object is its own member.
    fn members(&self, object: Element<'d>) -> Vec<Element<'d>> {
        let (mut members, mut ahead) = (Vec::new(), vec![object]);
        for _ in 0..MAX_MEMBERS_FOLLOWED {
            let Some(object) = ahead.pop() else { break };
            let references = object.descendants().filter(|inner| inner.name() == "object_reference");
            let inner: Vec<_> = references.filter_map(|id| self.elements.get(id.text().trim())).collect();
            members.extend(inner.is_empty().then_some(object));
            ahead.extend(inner.into_iter().rev());
        }
        members
    }

    fn place_and_sought(&self, object: Element<'d>) -> (String, String) {
        let entity = |name| object.child(name).and_then(|entity| self.stated(entity));
        let is_one =
            |name| object.child(name).is_some_and(|e| e.attribute("operation").is_none_or(|o| o == "equals"));
        let walks = object.child("behaviors").and_then(|b| b.attribute("recurse_direction")) == Some("down");
        let files = match (entity("filepath"), entity("path"), entity("filename")) {
            (Some(path), ..) => Some(if is_one("filepath") { path } else { format!("files {path}") }),
            (_, Some(folder), None) => {
                Some(if walks { format!("directories under {folder}") } else { folder })
            }
            (_, Some(folder), Some(name)) if is_one("path") && is_one("filename") && !walks => {
                Some(format!("{}/{name}", folder.trim_end_matches('/')))
            }
            (_, Some(folder), Some(name)) => {
                let name = if ANY_NAME.contains(&name.as_str()) { String::new() } else { name + " " };
                Some(format!("files {name}{} {folder}", if walks { "under" } else { "in" }))
            }
            _ => None,
        };
        let kind = object.name().trim_end_matches("_object").trim_end_matches(|c: char| c.is_ascii_digit());
        let text = entity("pattern").map(|pattern| format!("text {pattern}"));
        let sought =
            text.or_else(|| entity("yamlpath")).or_else(|| entity("xpath")).map(|sought| sought + " in ");
        let variable =
            object.child("var_ref").and_then(|id| self.elements.get(id.text().trim())?.attribute("comment"));
        let place = files.filter(|_| kind == "file" || sought.is_some()).unwrap_or_else(|| match variable {
            Some(comment) => format!("a computed value ({})", comment.trim()),
            None => {
                let kind = if matches!(kind, "rpminfo" | "dpkginfo") { "package" } else { kind };
                let stated = entities(object).filter_map(|entity| self.stated(entity));
                let telling = stated.filter(|stated| !ANY_NAME.contains(&stated.as_str()));
                [kind.to_owned()].into_iter().chain(telling).collect::<Vec<_>>().join(" ")
            }
        });
        (place + &self.conditions(object), sought.unwrap_or_default())
    }

    fn stated(&self, entity: Element) -> Option<String> {
        if entity.prefixed_attribute("nil").is_some_and(|nil| matches!(nil, "true" | "1")) {
            return None;
        }
        if entity.flag("mask") == Ok(Some(true)) {
            return Some(REDACTED.to_owned());
        }
        let stated = Stated::new(entity, &self.variables)
            .map_or_else(|_| "(from a variable)".to_owned(), |s| s.to_string());
        Some(stated.strip_prefix("= ").map(str::to_owned).unwrap_or(stated))
    }

    fn conditions(&self, owner: Element<'d>) -> String {
        let filters = self.filters(owner).unwrap_or_default();
        let word = |include| if include { "with" } else { "except with" };
        filters.iter().map(|filter| format!(", {} {}", word(filter.include), filter.state)).collect()
    }

    fn expectation(&self, tested: &Tested, wanted: bool) -> String {
        let test = &tested.test;
        let states: Vec<_> =
            test.states.iter().filter_map(|id| Some(self.state(id).ok()?.to_string())).collect();
        let how_many = match (test.existence, wanted || !states.is_empty()) {
            (Existence::None, true) | (Existence::AtLeastOne, false) => "none",
            (Existence::AtLeastOne, true) | (Existence::None, false) => "at least one",
            (Existence::OnlyOne, true) => "exactly one",
            (Existence::OnlyOne, false) => "none or several",
            (Existence::Any, _) => "any number",
        };
        if states.is_empty() {
            return how_many.to_owned();
        }
        let states = states.join(if test.state_operator == Quantifier::All { " and " } else { " or " });
        let expected = match (test.existence, test.check) {
            (Existence::None, _) => how_many.to_owned(),
            (Existence::AtLeastOne, Quantifier::All) => states,
            (Existence::AtLeastOne, Quantifier::Any) => format!("at least one with {states}"),
            (_, Quantifier::All) => format!("{how_many}, with {states}"),
            (_, Quantifier::Any) => format!("{how_many}, some with {states}"),
            (_, Quantifier::None) => format!("{how_many}, none with {states}"),
            (_, Quantifier::One | Quantifier::Odd) => format!("{how_many}, exactly one with {states}"),
        };
        if wanted { expected } else { format!("anything but: {expected}") }
    }
}

/// Gathers the leaves that gave `criterion` its outcome, each with the outcome wanted of it.
pub(crate) fn deciding<'c, 'd>(
    criterion: &'c Criterion<'d>,
    wanted: bool,
    leaves: &mut Vec<(&'c Criterion<'d>, bool)>,
) {
    let wanted = wanted != criterion.negate;
    let CriterionKind::Criteria(operator, inner) = &criterion.kind else {
        return leaves.push((criterion, wanted));
    };
    let outcome = criterion.outcome.negated_if(criterion.negate);
    let counts_them_all = matches!(operator, Quantifier::One | Quantifier::Odd)
        && matches!(outcome, Outcome::True | Outcome::False);
    for child in inner.iter().filter(|child| counts_them_all || child.outcome == outcome) {
        deciding(child, wanted, leaves);
    }
}

fn deciding_items<'i>(tested: &Tested, items: &'i [Item]) -> Vec<&'i Item> {
    let telling = tested.outcome.negated_if(tested.test.check == Quantifier::None);
    let judged = items.iter().zip(&tested.items).filter(|(_, outcome)| **outcome == telling);
    let deciding: Vec<_> = judged.map(|(item, _)| item).collect();
    if deciding.is_empty() || tested.test.check == Quantifier::One {
        items.iter().collect()
    } else {
        deciding
    }
}

/// `/etc/shadow: mode 0644, user_id 0`: the place, then the entities that the test is about.
fn observation(item: &Item, mentioned: &[&str]) -> String {
    let place = PLACES.into_iter().find_map(|name| Some((name, item.values(name).next()?)));
    let is_bit = |name: &str| PERMISSION_BITS.iter().any(|(bit, _)| *bit == name);
    let mut details = Vec::new();
    if mentioned.iter().any(|name| is_bit(name)) {
        let set =
            PERMISSION_BITS.iter().filter(|(name, _)| item.values(name).next() == Some(&Value::Bool(true)));
        details.push(format!("mode {:04o}", set.fold(0, |mode, (_, bit)| mode | bit)));
    }
    let mut previous = "";
    for (name, value) in item.entities().take(Evidence::MAX_CHARACTERS) {
        let repeats = name == "subexpression" || Some(name) == place.map(|(name, _)| name);
        if mentioned.contains(&name) && !is_bit(name) && !repeats {
            let unlabelled = name == previous || matches!(name, "text" | "value" | "value_of");
            let value = if name == "text" { telling_part(item, value) } else { value.to_string() };
            details.push(if unlabelled { value.trim().to_owned() } else { format!("{name} {value}") });
            previous = name;
        }
    }
    let seen = Evidence::bounded(match place {
        Some((_, place)) if details.is_empty() => place.to_string(),
        Some((_, place)) => format!("{place}: {}", details.join(", ")),
        None => details.join(", "),
    });
    match item.line {
        Some(line) => format!("{seen} (line {line})"),
        None => seen,
    }
}

/// Of a match that spans lines, the last line that holds its first subexpression. Such patterns
/// swallow everything before the setting that they are after.
fn telling_part(item: &Item, text: &Value) -> String {
    let (text, captured) = (text.to_string(), item.values("subexpression").next().map(Value::to_string));
    let holding = captured
        .and_then(|captured| text.lines().rfind(|line| !captured.is_empty() && line.contains(&captured)));
    holding.unwrap_or(&text).to_owned()
}

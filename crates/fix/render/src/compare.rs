//! What a newer version of content would change.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use stanchion_scap::{Content, ItemKind, Plan, Request};

use crate::{Fix, values_of};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ContentChanges {
    pub versions: [String; 2],
    pub added_profiles: Vec<String>,
    pub removed_profiles: Vec<String>,
    /// Titles, by id.
    pub added_rules: BTreeMap<String, String>,
    pub removed_rules: BTreeMap<String, String>,
    /// The fixes whose payload differs, each with the profiles under which it does.
    pub outdated_fixes: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, thiserror::Error)]
pub enum CompareError {
    #[error(transparent)]
    Content(#[from] stanchion_scap::Error),
    #[error("{0} holds no XCCDF benchmark")]
    NoBenchmark(String),
}

/// Compares one profile, or else all rules and the fixes under each profile that both versions have.
pub fn compare(old: &Content, new: &Content, profile: Option<&str>) -> Result<ContentChanges, CompareError> {
    let (before, after) = (Outline::of(old, profile)?, Outline::of(new, profile)?);
    let only_in = |one: &Outline, other: &Outline| {
        let rules = one.rules.iter().filter(|(id, _)| !other.rules.contains_key(*id));
        let rules = rules.map(|(id, title)| (id.clone(), title.clone())).collect();
        (Vec::from_iter(&one.profiles - &other.profiles), rules)
    };
    let mut changes = ContentChanges::default();
    (changes.added_profiles, changes.added_rules) = only_in(&after, &before);
    (changes.removed_profiles, changes.removed_rules) = only_in(&before, &after);
    for profile in &before.profiles & &after.profiles {
        let old_fixes = rendered_fixes(&plan(old, &profile)?);
        let has_changed = |(id, fix): &(String, Value)| old_fixes.get(id).is_some_and(|old| old != fix);
        for (id, _) in rendered_fixes(&plan(new, &profile)?).into_iter().filter(has_changed) {
            changes.outdated_fixes.entry(id).or_default().push(profile.clone());
        }
    }
    changes.versions = [before.version, after.version];
    Ok(changes)
}

struct Outline {
    version: String,
    profiles: BTreeSet<String>,
    rules: BTreeMap<String, String>,
}

impl Outline {
    fn of(content: &Content, profile: Option<&str>) -> Result<Self, CompareError> {
        let file = content.root().document().name();
        let benchmark = content.benchmark()?.ok_or_else(|| CompareError::NoBenchmark(file.into()))?;
        let titled = |rule: stanchion_scap::Item| (rule.id().to_owned(), rule.title());
        let (profiles, rules) = match profile {
            Some(profile) => {
                ([profile.to_owned()].into(), plan(content, profile)?.rules().map(titled).collect())
            }
            None => (
                benchmark.profiles().map(|profile| profile.id.to_owned()).collect(),
                benchmark.items(ItemKind::Rule).map(titled).collect(),
            ),
        };
        Ok(Self { version: benchmark.version(), profiles, rules })
    }
}

fn plan<'c>(content: &'c Content, profile: &str) -> Result<Plan<'c>, CompareError> {
    Ok(Plan::new(content, &Request { profile: Some(profile.into()), ..Request::default() })?)
}

/// Renders a plan's fixes as the operator does, by id.
fn rendered_fixes(plan: &Plan) -> BTreeMap<String, Value> {
    let values = values_of(plan);
    let rendered = plan.rules().filter_map(|rule| Fix::of_rule(rule, plan, &values, &BTreeSet::new()).ok());
    rendered.flatten().map(|fix| (fix.id, fix.object)).collect()
}

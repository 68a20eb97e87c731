//! The Rules that a profile selects.

use std::collections::BTreeSet;

use kube::{Client, ResourceExt};
use stanchion_crds::{Profile, Rule, RuleChoice, TailoredProfile, keys};

use crate::objects::{self, Kind, ObjectName};
use crate::terminal;

pub const PROFILES: [Kind; 2] = [Kind::Profile, Kind::TailoredProfile];

pub struct Selected {
    pub rules: Vec<Rule>,
    /// What a tailoring sets, by the Variable's name.
    pub values: Vec<(String, String)>,
}

/// Reads the rules that a Profile or TailoredProfile selects.
pub async fn selected_rules(client: &Client, subject: &ObjectName) -> anyhow::Result<Selected> {
    let tailoring = match subject.kind {
        Kind::TailoredProfile => objects::get::<TailoredProfile>(client, &subject.name).await?.spec,
        _ => stanchion_crds::TailoringSpec { extends: subject.name.clone(), ..Default::default() },
    };
    let (mut names, mut labels) = (BTreeSet::new(), String::new());
    if !tailoring.extends.is_empty() {
        let profile: Profile = objects::get(client, &tailoring.extends).await?;
        let bundle = profile.labels().get(keys::PROFILE_BUNDLE);
        labels.extend(bundle.map(|bundle| format!("{}={bundle}", keys::PROFILE_BUNDLE)));
        names.extend(profile.rules);
    }
    let is_from_a_bundle = |choice: &&RuleChoice| choice.kind != "CustomRule";
    let added = tailoring.enable_rules.iter().chain(&tailoring.manual_rules).filter(is_from_a_bundle);
    names.extend(added.map(|choice| choice.name.clone()));
    names.retain(|name| tailoring.disable_rules.iter().all(|choice| choice.name != *name));

    let mut rules: Vec<Rule> = objects::list(client, &labels).await?;
    rules.retain(|rule| names.remove(&rule.name_any()));
    names.iter().for_each(|name| terminal::warn(format_args!("the profile's rule {name} does not exist")));
    let values = tailoring.set_values.into_iter().map(|setting| (setting.name, setting.value)).collect();
    Ok(Selected { rules, values })
}

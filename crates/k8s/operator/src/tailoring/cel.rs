//! Plans a TailoredProfile of CEL rules. It needs no XCCDF, because a scan reads the profile itself.

use std::collections::BTreeSet;

use kube::ResourceExt;
use stanchion_crds::*;

use super::plan::{self, Observed, Problem, Tailored};
use crate::custom_rule;
use crate::objects::{Keys, as_owner};

pub fn has_cel_rules(spec: &TailoringSpec, observed: &Observed) -> bool {
    let is_cel = |rule: &Rule| rule.definition.scanner_type == Some(ScannerType::Cel);
    observed.base.as_ref().is_some_and(|base| ScannerType::of(base.annotations()) == ScannerType::Cel)
        || spec
            .rule_choices()
            .any(|choice| choice.is_custom() || observed.rules.get(&choice.name).is_some_and(is_cel))
}

pub fn plan(profile: &TailoredProfile, observed: &Observed) -> Result<Tailored, Problem> {
    let (spec, invalid) = (&profile.spec, plan::invalid);
    let mut bundled = spec.clone();
    for list in [&mut bundled.enable_rules, &mut bundled.disable_rules, &mut bundled.manual_rules] {
        list.retain(|choice| !choice.is_custom());
    }
    if !spec.extends.is_empty() || bundled.rule_choices().next().is_some() || !spec.set_values.is_empty() {
        plan::find_bundle(&bundled, observed)?;
    }
    if observed.base.as_ref().is_some_and(|base| ScannerType::of(base.annotations()) != ScannerType::Cel) {
        return invalid(format!(
            "{} is a SCAP profile, and cannot take CEL rules: use one profile for each",
            spec.extends
        ));
    }
    if plan::selects_nothing(spec) {
        return plan::nothing_selected();
    }
    let mut listed = BTreeSet::new();
    for choice in spec.rule_choices() {
        let name = &choice.name;
        let fault = match (choice.is_custom(), observed.custom_rules.get(name)) {
            _ if !listed.insert((choice.is_custom(), name)) => Some(format!("{name} is listed twice")),
            (true, None) => Some(format!("CustomRule {name} was not found")),
            (true, Some(rule)) => custom_rule::validation_error(rule)
                .map(|why| format!("CustomRule {name} has an error: {why}")),
            (false, _) => (observed.rules[name].definition.scanner_type != Some(ScannerType::Cel))
                .then(|| format!("{name} is a SCAP rule among CEL rules: use one profile for each")),
        };
        if let Some(fault) = fault {
            return invalid(fault);
        }
    }
    let mut warnings = Vec::new();
    plan::checked_values(spec, observed, &mut warnings)?;

    let id = format!("{}{}", names::TAILORED_PROFILE_PREFIX, profile.name_any());
    let has_custom =
        spec.rule_choices().any(RuleChoice::is_custom).then_some((keys::CONTAINS_CUSTOM_RULES, "true"));
    let annotations =
        [(keys::PRODUCT_TYPE, "Platform"), (keys::SCANNER_TYPE, "CEL")].into_iter().chain(has_custom);
    Ok(Tailored {
        labels: Keys::from([(keys::PROFILE_GUID.into(), names::guid(&id))]),
        annotations: annotations.map(|(key, value)| (key.into(), value.into())).collect(),
        id,

        spec: spec.clone(),
        owner: observed.base.as_ref().map(as_owner),
        warnings,
        ..Tailored::default()
    })
}

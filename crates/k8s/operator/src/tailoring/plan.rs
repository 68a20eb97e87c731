//! Validates a TailoredProfile and plans its XCCDF tailoring. Profiles of CEL rules share some of the checks.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use stanchion_crds::*;

use super::xml;
use crate::objects::{Keys, as_owner};

/// What the profile refers to, as far as it exists.
#[derive(Default)]
pub struct Observed {
    pub bundles: Vec<ProfileBundle>,
    pub base: Option<Profile>,
    pub rules: BTreeMap<String, Rule>,
    pub custom_rules: BTreeMap<String, CustomRule>,
    pub variables: BTreeMap<String, Variable>,
}

#[derive(Debug, PartialEq)]
pub enum Problem {
    Waiting(String),
    Invalid(String),
}

#[derive(Debug, Default)]
pub struct Tailored {
    pub id: String,
    /// The XCCDF tailoring, which is empty for CEL rules.
    pub xml: String,
    /// The XCCDF ids of the manual rules.
    pub manual_rules: Vec<String>,
    /// The spec without the rules that were pruned.
    pub spec: TailoringSpec,
    pub owner: Option<OwnerReference>,
    pub labels: Keys,
    pub annotations: Keys,
    /// Each is the reason for an event, and a message.
    pub warnings: Vec<(&'static str, String)>,
}

/// Validates a profile of SCAP rules and builds its tailoring.
pub fn plan(profile: &TailoredProfile, observed: &Observed) -> Result<Tailored, Problem> {
    let bundle = find_bundle(&profile.spec, observed)?;
    let scan_type = scan_type(profile, observed.base.as_ref())?;
    let mut warnings = Vec::new();
    let spec = without_migrated_rules(profile, observed, scan_type, &mut warnings);
    check_rules(&spec, observed, scan_type)?;
    let values = checked_values(&spec, observed, &mut warnings)?;

    let rule_id = |choice: &RuleChoice| observed.rules[&choice.name].definition.id.as_str();
    // A profile switches off the groups that it has no use for, and with them any rule added from one.
    let groups = observed.base.as_ref().and(bundle.annotations().get(keys::XCCDF_GROUPS));
    let groups = groups.into_iter().flat_map(|list| list.split(',')).filter(|id| !id.is_empty());
    let selected = groups.chain(spec.enable_rules.iter().chain(&spec.manual_rules).map(rule_id));
    let id = format!("{}{}", names::TAILORED_PROFILE_PREFIX, profile.name_any());
    let disabled = spec.disable_rules.iter().map(|choice| (rule_id(choice), false));
    let document = xml::Document {
        profile,
        profile_id: &id,
        content_file: &bundle.spec.content_file,
        extends: observed.base.as_ref().map(|base| base.id.as_str()),
        selections: selected.map(|id| (id, true)).chain(disabled).collect(),
        values,
    };

    let mut labels = Keys::from([(keys::PROFILE_GUID.into(), names::guid(&id))]);
    if let Some(base) = &observed.base {
        let guid = base.labels().get(keys::PROFILE_GUID);
        labels.extend(guid.map(|guid| (keys::EXTENDED_PROFILE_GUID.into(), guid.clone())));
        if base.annotations().get(keys::PROFILE_STATUS).is_some_and(|status| status == "deprecated") {
            warnings.push(("DeprecatedTailoredProfile", format!("Profile {} is deprecated", spec.extends)));
        }
    }
    Ok(Tailored {
        xml: document.write(),
        manual_rules: spec.manual_rules.iter().map(|choice| rule_id(choice).into()).collect(),
        owner: Some(observed.base.as_ref().map_or_else(|| as_owner(bundle), as_owner)),
        annotations: [(keys::PRODUCT_TYPE, scan_type.as_str()), (keys::SCANNER_TYPE, "OpenSCAP")]
            .map(|(key, value)| (key.into(), value.into()))
            .into(),
        id,
        spec,
        labels,
        warnings,
    })
}

pub fn invalid<T>(message: String) -> Result<T, Problem> {
    Err(Problem::Invalid(message))
}

/// Returns the bundle that all of the profile's references are in, and fails if one is missing or elsewhere.
pub fn find_bundle<'a>(spec: &TailoringSpec, observed: &'a Observed) -> Result<&'a ProfileBundle, Problem> {
    let is_other_kind = |choice: &&RuleChoice| !["", "rule"].contains(&&*choice.kind.to_lowercase());
    if let Some(choice) = spec.rule_choices().find(is_other_kind) {
        return invalid(format!("{} is of kind {}, not Rule or CustomRule", choice.name, choice.kind));
    }
    let mut references = Vec::new();
    if !spec.extends.is_empty() {
        references.push(("Profile", &spec.extends, observed.base.as_ref().map(ResourceExt::labels)));
    }
    for RuleChoice { name, .. } in spec.rule_choices() {
        references.push(("Rule", name, observed.rules.get(name).map(ResourceExt::labels)));
    }
    for ValueChoice { name, .. } in &spec.set_values {
        references.push(("Variable", name, observed.variables.get(name).map(ResourceExt::labels)));
    }

    let mut first = None;
    for (kind, name, labels) in references {
        let Some(labels) = labels else {
            let is_coming = |bundle: &&ProfileBundle| {
                name.starts_with(&format!("{}-", bundle.name_any()))
                    && bundle.status.data_stream_status != Some(StreamStatus::Valid)
            };
            return match observed.bundles.iter().find(is_coming) {
                Some(bundle) => {
                    Err(Problem::Waiting(format!("waiting for ProfileBundle {}", bundle.name_any())))
                }
                None => invalid(format!("{kind} {name} was not found; names begin with their bundle's")),
            };
        };
        let bundle = labels.get(keys::PROFILE_BUNDLE).map_or("", String::as_str);
        let (first_name, first_bundle) = *first.get_or_insert((name, bundle));
        if bundle != first_bundle {
            return invalid(format!(
                "{name} is from bundle {bundle}, but {first_name} is from {first_bundle}"
            ));
        }
    }
    let Some((name, bundle)) = first else { return nothing_selected() };
    let found = observed.bundles.iter().find(|known| known.name_any() == bundle);
    found.ok_or_else(|| Problem::Invalid(format!("the ProfileBundle of {name} was not found")))
}

pub fn selects_nothing(spec: &TailoringSpec) -> bool {
    spec.extends.is_empty() && spec.enable_rules.is_empty() && spec.manual_rules.is_empty()
}

pub fn nothing_selected<T>() -> Result<T, Problem> {
    invalid("no rule is selected: set extends, or list rules in enableRules".into())
}

fn scan_type(profile: &TailoredProfile, base: Option<&Profile>) -> Result<ScanType, Problem> {
    let annotations = base.map_or(profile.annotations(), ResourceExt::annotations);
    match annotations.get(keys::PRODUCT_TYPE) {
        Some(text) => ScanType::parse(text).ok_or_else(|| {
            Problem::Invalid(format!("{} is {text:?}, not Node or Platform", keys::PRODUCT_TYPE))
        }),
        None if profile.name_any().ends_with("-node") => Ok(ScanType::Node),
        None => Ok(ScanType::Platform),
    }
}

/// Whether newer content has moved the rule to the other type of scan.
fn has_migrated(rule: &Rule, scan_type: ScanType) -> bool {
    rule.annotations().contains_key(keys::RULE_LAST_CHECK_TYPE)
        && ScanType::parse(&rule.definition.check_type).is_some_and(|now| now != scan_type)
}

fn without_migrated_rules(
    profile: &TailoredProfile,
    observed: &Observed,
    scan_type: ScanType,
    warnings: &mut Vec<(&str, String)>,
) -> TailoringSpec {
    let is_set = |key| profile.annotations().get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let mut spec = profile.spec.clone();
    if is_set(keys::DISABLE_OUTDATED_REFERENCE_VALIDATION) {
        return spec;
    }
    let prune = is_set(keys::PRUNE_OUTDATED_REFERENCES);
    for list in [&mut spec.enable_rules, &mut spec.disable_rules, &mut spec.manual_rules] {
        list.retain(|RuleChoice { name, .. }| {
            let migrated = has_migrated(&observed.rules[name], scan_type);
            if migrated {
                let fate = if prune { "was removed from" } else { "should be removed from" };
                let message =
                    format!("{name} is no longer a {} rule, and {fate} this profile", scan_type.as_str());
                warnings.push(("TailoredProfileMigratedRule", message));
            }
            !(migrated && prune)
        });
    }
    spec
}

/// Checks that some rule is selected, that none is listed twice, and that all are of one type.
fn check_rules(spec: &TailoringSpec, observed: &Observed, scan_type: ScanType) -> Result<(), Problem> {
    if selects_nothing(spec) {
        return nothing_selected();
    }
    let (mut listed, mut first) = (BTreeSet::new(), None);
    for RuleChoice { name, .. } in spec.rule_choices() {
        let rule = &observed.rules[name];
        if !listed.insert(name) {
            return invalid(format!("{name} is listed twice"));
        }
        let check_type = &rule.definition.check_type;
        if !check_type.is_empty() && !has_migrated(rule, scan_type) {
            let (first_name, first_type) = *first.get_or_insert((name, check_type));
            if check_type != first_type {
                return invalid(format!(
                    "{name} is a {check_type} rule, but {first_name} is a {first_type} rule: use one profile for each"
                ));
            }
        }
    }
    Ok(())
}

/// Checks each value against its variable's type, and returns the values by XCCDF id.
pub fn checked_values<'a>(
    spec: &'a TailoringSpec,
    observed: &'a Observed,
    warnings: &mut Vec<(&str, String)>,
) -> Result<BTreeMap<&'a str, &'a str>, Problem> {
    let mut values = BTreeMap::new();
    for ValueChoice { name, value, .. } in &spec.set_values {
        let variable = &observed.variables[name];
        let (value, expected) = match variable.r#type {
            VariableType::Number => {
                (value.trim().parse::<i64>().ok().map(|_| value.trim()), "a whole number")
            }
            VariableType::Bool => (parse_boolean(value), "true or false"),
            VariableType::String => {
                let usable = !value.is_empty() && value.chars().all(xml::is_xml_char);
                (usable.then_some(value.as_str()), "text that is not empty and has no control characters")
            }
        };
        let Some(value) = value else { return invalid(format!("the value of {name} must be {expected}")) };
        if values.insert(variable.id.as_str(), value).is_some() {
            let message = format!("{name} is set more than once; the last value counts");
            warnings.push(("DuplicatedSetValue", message));
        }
    }
    Ok(values)
}

fn parse_boolean(text: &str) -> Option<&'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Some("true"),
        "false" | "f" | "0" => Some("false"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn observed() -> Observed {
        let metadata = |name: &str, annotations: Value| json!({"name": name, "labels": {keys::PROFILE_BUNDLE: &name[..1]}, "annotations": annotations});
        let rule = |name: &str, check_type: &str, annotations| {
            let rule = json!({"metadata": metadata(name, annotations), "id": format!("id_{name}"), "title": "", "checkType": check_type});
            (name.to_owned(), from_value(rule).unwrap())
        };
        let variable = |name: &str, r#type: &str| {
            let variable =
                json!({"metadata": metadata(name, json!({})), "id": name, "title": "", "type": r#type});
            (name.to_owned(), from_value(variable).unwrap())
        };
        let bundle = |name: &str, status: &str| {
            let metadata = json!({"name": name, "annotations": {keys::XCCDF_GROUPS: "group"}});
            from_value(json!({"metadata": metadata, "status": {"dataStreamStatus": status}})).unwrap()
        };
        let base = json!({"metadata": metadata("a-base", json!({keys::PRODUCT_TYPE: "Node"})), "id": "base", "title": "", "description": ""});
        Observed {
            bundles: vec![bundle("a", "VALID"), bundle("b", "VALID"), bundle("c", "PENDING")],
            base: from_value(base).unwrap(),
            rules: [
                rule("a-node", "Node", json!({})),
                rule("a-api", "Platform", json!({})),
                rule("a-moved", "Platform", json!({keys::RULE_LAST_CHECK_TYPE: "Node"})),
                rule("b-node", "Node", json!({})),
            ]
            .into(),
            custom_rules: BTreeMap::new(),
            variables: [variable("a-count", "number"), variable("a-text", "string")].into(),
        }
    }

    fn profile(rules: &[&str], values: &[(&str, &str)]) -> TailoredProfile {
        let mut profile = TailoredProfile::default();
        profile.metadata.name = Some("mine".into());
        profile.spec.extends = "a-base".into();
        profile.spec.enable_rules =
            rules.iter().map(|&name| RuleChoice { name: name.into(), ..Default::default() }).collect();
        profile.spec.set_values = values
            .iter()
            .map(|&(name, value)| ValueChoice {
                name: name.into(),
                value: value.into(),
                ..Default::default()
            })
            .collect();
        profile
    }

    #[test]
    fn selects_groups_and_rules_and_keeps_values_as_text() {
        let tailored =
            plan(&profile(&["a-node"], &[("a-text", "first"), ("a-text", "<a>&\"")]), &observed()).unwrap();
        for part in [
            r#"extends="base""#,
            r#""group" selected="true""#,
            r#""id_a-node" selected="true""#,
            ">&lt;a&gt;&amp;&quot;<",
        ] {
            assert!(tailored.xml.contains(part), "{part} in {}", tailored.xml);
        }
        assert!(!tailored.xml.contains("first"));
        assert_eq!(tailored.warnings[0].0, "DuplicatedSetValue");
        assert_eq!(tailored.annotations[keys::PRODUCT_TYPE], "Node");
    }

    #[test]
    fn each_mistake_is_named() {
        for (profile, cause) in [
            (profile(&["a-nothing"], &[]), "Rule a-nothing was not found"),
            (profile(&["a-node", "a-node"], &[]), "listed twice"),
            (profile(&["b-node"], &[]), "from bundle b"),
            (profile(&["a-node", "a-api"], &[]), "a-api is a Platform rule"),
            (profile(&[], &[("a-count", "many")]), "whole number"),
            (profile(&[], &[("a-text", "")]), "not empty"),
            (TailoredProfile::default(), "no rule is selected"),
        ] {
            let problem = plan(&profile, &observed()).unwrap_err();
            assert!(matches!(&problem, Problem::Invalid(message) if message.contains(cause)), "{problem:?}");
        }
    }

    #[test]
    fn waits_for_a_bundle_that_is_being_parsed() {
        assert!(matches!(plan(&profile(&["c-rule"], &[]), &observed()), Err(Problem::Waiting(_))));
    }

    #[test]
    fn a_rule_that_changed_type_is_reported_or_pruned() {
        let mut profile = profile(&["a-node", "a-moved"], &[]);
        let reported = plan(&profile, &observed()).unwrap();
        assert_eq!(
            (reported.spec.enable_rules.len(), reported.warnings[0].0),
            (2, "TailoredProfileMigratedRule")
        );
        profile.annotations_mut().insert(keys::PRUNE_OUTDATED_REFERENCES.into(), "true".into());
        assert_eq!(plan(&profile, &observed()).unwrap().spec.enable_rules.len(), 1);
    }
}

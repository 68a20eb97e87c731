//! Rule files as content: the data stream that node rules become, and what a report says about them.

use std::collections::HashMap;

use stanchion_model::{Report, RuleInfo, short_id};
use stanchion_rules::{Rule, RuleSet, builtin};
use stanchion_scap::Content;

use crate::ScanError;

/// Translates the chosen node rules of a set into SCAP content, which messages call `name`.
pub fn node_content(name: &str, chosen: &[&Rule], set: &RuleSet) -> Result<Content, ScanError> {
    let xml = stanchion_rules::data_stream(chosen, &set.rules, &set.profiles, &set.version);
    Ok(Content::from_bytes(name, xml.map_err(ScanError::TranslateNodeRules)?.into())?)
}

/// Adds to a report the version and digest of the set that its rules came from, and their descriptions.
pub fn describe_rule_set(report: &mut Report, set: &RuleSet) {
    report.content.version = Some(set.version.clone()).filter(|version| !version.is_empty());
    report.content.title = set.files.is_empty().then(|| builtin::TITLE.to_owned());
    report.content.digest = Some(set.digest.clone());
    let by_id: HashMap<_, _> = set.rules.iter().map(|rule| (rule.id.as_str(), rule)).collect();
    for finding in &report.findings {
        let Some(rule) = by_id.get(finding.id.as_str()).or(by_id.get(short_id(&finding.id))) else {
            continue;
        };
        let known = report.rules.entry(finding.id.clone()).or_default();
        *known = RuleInfo {
            description: rule.description.clone(),
            rationale: rule.rationale.clone(),
            remedy: rule.remedy.clone(),
            instructions: rule.instructions.clone(),
            warnings: Vec::from_iter(Some(rule.warning.clone()).filter(|warning| !warning.is_empty())),
            controls: rule.controls.clone(),
            ..std::mem::take(known)
        };
    }
}

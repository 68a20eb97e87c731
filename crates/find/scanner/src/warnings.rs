//! Warns of a scan that checked nothing, which must not look like a clean one.

use std::collections::BTreeMap;

use stanchion_model::Finding;

/// Returns the most common reason why the rules did not apply, unless any rule was evaluated.
pub(crate) fn why_nothing_applies<'f>(findings: impl IntoIterator<Item = &'f Finding>) -> Option<String> {
    let mut by_reason: BTreeMap<_, Vec<&Finding>> = BTreeMap::new();
    for finding in findings {
        if finding.result.is_evaluated() {
            return None;
        }
        by_reason.entry(finding.reason.as_deref()).or_default().push(finding);
    }
    let Some((reason, findings)) = by_reason.into_iter().max_by_key(|(_, findings)| findings.len()) else {
        return Some("no rule is selected, so nothing was checked".to_owned());
    };
    let evidence = findings[0].evidence.first().map(|evidence| format!(" ({evidence})")).unwrap_or_default();
    let reason = reason.unwrap_or("the checks need a running system");
    Some(format!("no rule applies, so nothing was checked: {reason}{evidence}"))
}

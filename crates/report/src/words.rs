//! Wording that several formats share.

use stanchion_findings::{Exception, FailingObject, Finding, RuleInfo};

/// Why a finding is what it is, a line for each matter.
pub(crate) fn explanation(finding: &Finding) -> Vec<String> {
    let (reason, evidence) = (finding.reason.clone(), finding.evidence.iter().map(ToString::to_string));
    let objects = finding.objects.iter().map(|object| {
        let place = place(object).map(|place| format!("{place}: ")).unwrap_or_default();
        let excepted = object.exception.as_ref().map(|it| format!(" [{}]", excepted(it))).unwrap_or_default();
        format!("{place}{object}{excepted}")
    });
    reason.into_iter().chain(evidence).chain(objects).collect()
}

/// `FILE:LINE`.
pub(crate) fn place(object: &FailingObject) -> Option<String> {
    let file = object.file.as_ref()?;
    Some(object.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
}

pub(crate) fn excepted(exception: &Exception) -> String {
    format!("excepted by {} until {:.0}: {}", exception.name, exception.expires, exception.reason)
}

/// Each as `STANDARD CONTROL`.
pub(crate) fn controls(rule: Option<&RuleInfo>) -> impl Iterator<Item = String> {
    let standards = rule.into_iter().flat_map(|rule| &rule.controls);
    standards.flat_map(|(standard, controls)| controls.iter().map(move |it| format!("{standard} {it}")))
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `limit` of a list, and how many more there are.
pub fn some_of(names: &[impl AsRef<str>], limit: usize) -> String {
    let shown = names.iter().take(limit).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(limit) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// A key that sorts `AC-2` before `AC-10`.
pub fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.to_vec())).collect()
}

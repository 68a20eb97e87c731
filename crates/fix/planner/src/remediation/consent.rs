//! Whether a remediation is wanted, and in which version.
//!
//! The annotation `last-apply` is `spec.apply` as last seen, once that has been true. It tells a fix that
//! nobody has decided on from one that somebody turned off, and shows which of a rule's documents changed.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::ResourceExt;
use stanchion_crds::{CheckStatus, ComplianceRemediation, Payload, RemediationState, keys};

use super::status::{NOT_TAKEN_OVER, WRITTEN};
use crate::world::{Index, check_name, suite_name};

/// The remediations as their suites and siblings want them, in the world's order.
pub fn intended<'a>(index: &Index<'a>) -> Vec<Cow<'a, ComplianceRemediation>> {
    let remediations = &index.world.remediations;
    let mut documents = BTreeMap::<_, Vec<_>>::new();
    for remediation in remediations {
        documents.entry(check_name(remediation)).or_default().push(remediation);
    }
    let intend = |stored: &'a ComplianceRemediation| {
        let siblings = check_name(stored).and_then(|check| documents.get(&Some(check)));
        intend(index, stored, siblings.map_or(&[], Vec::as_slice))
    };
    remediations.iter().map(intend).collect()
}

fn intend<'a>(
    index: &Index<'a>,
    stored: &'a ComplianceRemediation,
    documents: &[&ComplianceRemediation],
) -> Cow<'a, ComplianceRemediation> {
    let suite = index.finished_suite(suite_name(stored));
    let asks = |key| suite.is_some_and(|suite| suite.annotations().contains_key(key));
    let settings = suite.map(|suite| &suite.spec.settings);
    let applying = asks(keys::APPLY_REMEDIATIONS) || settings.is_some_and(|it| it.auto_apply_remediations);
    let updating =
        asks(keys::REMOVE_OUTDATED) || (applying && settings.is_some_and(|it| it.auto_update_remediations));

    let mut switches =
        documents.iter().filter(|it| is_switched(it) && !stands_alone(it)).map(|it| it.spec.apply);
    let spread = switches.next().filter(|first| switches.all(|other| other == *first));
    let follows = |it: &ComplianceRemediation| {
        spread.is_some_and(|apply| apply != it.spec.apply && !(apply && is_excluded(index, it)))
    };
    let apply = match spread {
        Some(apply) if follows(stored) => apply,
        _ => stored.spec.apply || (applying && refusal(index, stored).is_none()),
    };

    let mut remediation = Cow::Borrowed(stored);
    // The one that was switched is marked last, so that a crash cannot end the spreading half-way.
    let is_spreading = is_switched(stored) && documents.iter().any(|it| follows(it));
    if apply != stored.spec.apply || (is_switched(stored) && !is_spreading) {
        let remediation = remediation.to_mut();
        remediation.spec.apply = apply;
        remediation.annotations_mut().insert(keys::LAST_APPLY.into(), apply.to_string());
    }
    if updating && stored.spec.outdated.object.is_some() && !is_excluded(index, stored) {
        remediation.to_mut().spec.outdated = Payload::default();
    }
    remediation
}

fn last_apply(remediation: &ComplianceRemediation) -> Option<bool> {
    remediation.annotations().get(keys::LAST_APPLY).map(|value| value == "true")
}

fn is_switched(remediation: &ComplianceRemediation) -> bool {
    remediation.spec.apply != last_apply(remediation).unwrap_or(false)
}

/// The Compliance Operator switches each document by itself. Neither what it left on, nor turning off what it
/// never wrote, is a decision about the others.
fn stands_alone(remediation: &ComplianceRemediation) -> bool {
    let status = &remediation.status;
    match status.conditions.get(WRITTEN) {
        None => last_apply(remediation).is_none() && status.application_state != RemediationState::NotApplied,
        Some(written) => written.reason == NOT_TAKEN_OVER && !remediation.spec.apply,
    }
}

fn is_excluded(index: &Index, remediation: &ComplianceRemediation) -> bool {
    let says_so = |value: Option<&String>| value.is_some_and(|value| !value.eq_ignore_ascii_case("false"));
    says_so(remediation.annotations().get(keys::NO_AUTO_APPLY))
        || index.check_of(remediation).is_some_and(|it| says_so(it.annotations.get(keys::NO_AUTO_APPLY)))
}

/// An exception or a tailoring's `manualRules` has taken the check out of the operator's hands.
fn is_manual(index: &Index, remediation: &ComplianceRemediation) -> bool {
    index.check_of(remediation).is_some_and(|check| check.status == CheckStatus::Manual)
}

/// Why no suite will apply this remediation, if none will.
pub fn refusal(index: &Index, remediation: &ComplianceRemediation) -> Option<String> {
    let cause = if is_excluded(index, remediation) {
        format!("It or its Rule has the annotation {}", keys::NO_AUTO_APPLY)
    } else if is_manual(index, remediation) {
        "Its check is MANUAL, by an exception or a tailoring".into()
    } else if last_apply(remediation).is_some() {
        "Somebody turned it off".into()
    } else {
        return None;
    };
    Some(format!("{cause}; only setting spec.apply applies it"))
}

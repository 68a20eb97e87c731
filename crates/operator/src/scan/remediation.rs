//! Decides what a scan does to a remediation.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use stanchion_api::*;
use stanchion_catalog::Fix;

use super::result::scan_labels;
use super::tally::Outcome;
use crate::objects;

/// What was worked out about an earlier payload, and says nothing about a new one.
const STALE_LABELS: [&str; 3] =
    [keys::HAS_UNMET_DEPENDENCIES, keys::HAS_UNSET_VARIABLE, keys::VALUE_REQUIRED_PROCESSED];

/// Whether the outcome calls for a remediation, given whether there is one already.
pub fn is_due(outcome: &Outcome, exists: bool) -> bool {
    outcome.fixable && (exists || outcome.status != CheckStatus::Pass)
}

/// The remediation as it should be, status included. `result` is the check result that owns it.
pub fn plan(
    scan: &ComplianceScan,
    result: OwnerReference,
    fix: &Fix,
    old: Option<&ComplianceRemediation>,
) -> ComplianceRemediation {
    let mut new = old.cloned().unwrap_or_default();
    new.metadata.name = Some(name(scan, fix));
    new.labels_mut().extend(scan_labels(scan));
    objects::set_controller(&mut new, result);

    let is_fix = |payload: &Payload| payload.object.as_ref().is_some_and(|object| fix.is_payload(object));
    let in_force = new.spec.apply
        && matches!(new.status.application_state, RemediationState::Applied | RemediationState::Outdated);
    if !is_fix(&new.spec.current) {
        let previous = std::mem::replace(&mut new.spec.current, Payload { object: Some(fix.object.clone()) });
        if !in_force {
            // Consent to one payload is not consent to another.
            (new.spec.apply, new.spec.outdated) = (false, Payload::default());
            new.labels_mut().retain(|key, _| !STALE_LABELS.contains(&key.as_str()));
            new.annotations_mut().remove(keys::DEPENDENCIES_MET);
        } else if is_fix(&new.spec.outdated) {
            // The content has gone back to what is in force.
            new.spec.current = std::mem::take(&mut new.spec.outdated);
        } else if new.spec.outdated.object.is_none() {
            new.spec.outdated = previous;
        }
        let state = match (in_force, &new.spec.outdated.object) {
            (false, _) => RemediationState::NotApplied,
            (true, None) => RemediationState::Applied,
            (true, Some(_)) => RemediationState::Outdated,
        };
        new.status = RemediationStatus { application_state: state, error_message: String::new() };
    } else if in_force {
        // Untouched, but for a status that a crash kept from following the spec.
        if new.spec.outdated.object.is_some() {
            new.status.application_state = RemediationState::Outdated;
        }
        return new;
    }

    new.spec.r#type = fix.r#type;
    match new.spec.outdated.object {
        Some(_) => new.labels_mut().insert(keys::OUTDATED_REMEDIATION.into(), String::new()),
        None => new.labels_mut().remove(keys::OUTDATED_REMEDIATION),
    };
    new.annotations_mut().retain(|key, _| !Fix::sets(key));
    new.annotations_mut().extend(fix.annotations.clone());
    new.metadata.annotations.take_if(|annotations| annotations.is_empty());
    new
}

pub fn name(scan: &ComplianceScan, fix: &Fix) -> String {
    names::child(&scan.name_any(), &fix.id)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rescan(old: Option<&ComplianceRemediation>, version: i64) -> ComplianceRemediation {
        let annotations = [(keys::VALUE_USED.into(), format!("var-{version}"))].into();
        let fix = Fix { id: "a_fix".into(), object: json!({"v": version}), annotations, ..Fix::default() };
        plan(&ComplianceScan::default(), objects::owner::<ComplianceCheckResult>("r", "1"), &fix, old)
    }

    fn applied(version: i64) -> ComplianceRemediation {
        let mut remediation = rescan(None, version);
        (remediation.spec.apply, remediation.status.application_state) = (true, RemediationState::Applied);
        remediation
    }

    #[test]
    fn an_equal_payload_changes_nothing() {
        for old in [rescan(None, 1), applied(1), rescan(Some(&applied(0)), 1)] {
            assert_eq!(rescan(Some(&old), 1), old);
        }
    }

    #[test]
    fn the_payload_in_force_outlives_any_number_of_changes() {
        let later = rescan(Some(&rescan(Some(&applied(1)), 2)), 3);
        assert_eq!(
            (&later.spec.outdated, &later.spec.current),
            (&applied(1).spec.current, &applied(3).spec.current)
        );
        assert!(later.spec.apply && later.labels().contains_key(keys::OUTDATED_REMEDIATION));
        assert_eq!(later.status.application_state, RemediationState::Outdated);
        assert_eq!(rescan(Some(&later), 1), applied(1));
    }

    #[test]
    fn a_changed_payload_that_is_not_in_force_needs_new_consent() {
        let mut waiting = applied(1);
        waiting.status.application_state = RemediationState::MissingDependencies;
        waiting.labels_mut().insert(keys::HAS_UNMET_DEPENDENCIES.into(), String::new());
        assert_eq!(rescan(Some(&waiting), 2), rescan(None, 2));
    }

    #[test]
    fn a_pass_only_updates() {
        let outcome = |status, fixable| Outcome { status, fixable, ..Outcome::default() };
        assert!(is_due(&outcome(CheckStatus::Fail, true), false));
        assert!(is_due(&outcome(CheckStatus::Pass, true), true));
        assert!(!is_due(&outcome(CheckStatus::Pass, true), false));
        assert!(!is_due(&outcome(CheckStatus::Inconsistent, false), true));
    }
}

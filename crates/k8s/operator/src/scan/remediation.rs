//! Decides what a scan does to a remediation.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use stanchion_crds::*;
use stanchion_render::Fix;

use super::result::scan_labels;
use crate::objects;
use crate::tally::Outcome;

/// Whether the outcome calls for a remediation, given whether there is one already.
pub fn is_needed(outcome: &Outcome, exists: bool) -> bool {
    outcome.fixable && (exists || outcome.status != CheckStatus::Pass)
}

/// Returns the remediation as it should be after this scan. `result` is the check result that owns it.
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

    let is_new = stanchion_planner::revise(&mut new, &fix.object, |stored| fix.is_payload(stored));
    if !is_new && stanchion_planner::is_in_force(&new) && !new.annotations().contains_key(keys::UNSET_VALUE) {
        return new;
    }
    new.spec.r#type = fix.r#type;
    new.annotations_mut().retain(|key, _| !Fix::sets(key));
    new.annotations_mut().extend(fix.annotations.clone());
    stanchion_planner::relabel(&mut new);
    new.metadata.annotations.take_if(|annotations| annotations.is_empty());
    new
}

/// Whether deleting the remediation would lose the means to un-apply it, or a user's choice not to apply it.
pub fn must_be_kept(remediation: &ComplianceRemediation) -> bool {
    remediation.spec.apply
        || !remediation.status.objects.is_empty()
        || remediation.annotations().contains_key(keys::LAST_APPLY)
        || remediation.annotations().contains_key(keys::NO_AUTO_APPLY)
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
        assert_eq!(rescan(Some(&later), 1), applied(1));
    }

    #[test]
    fn a_changed_payload_that_is_not_in_force_needs_new_approval() {
        let mut waiting = applied(1);
        waiting.status.application_state = RemediationState::MissingDependencies;
        waiting.labels_mut().insert(keys::HAS_UNMET_DEPENDENCIES.into(), String::new());
        let (changed, fresh) = (rescan(Some(&waiting), 2), rescan(None, 2));
        assert_eq!((changed.metadata, changed.spec), (fresh.metadata, fresh.spec));
    }

    #[test]
    fn an_update_that_needed_review_never_becomes_the_payload_in_force() {
        let mut held = applied(2);
        held.status.application_state = RemediationState::NeedsReview;
        held.status.objects = vec![FixedObject { written: true, ..FixedObject::default() }];
        held.annotations_mut().insert(keys::UNSET_VALUE.into(), "var-a".into());
        for version in [2, 3] {
            let reviewed = rescan(Some(&held), version);
            assert_eq!(reviewed.spec, applied(version).spec);
            assert!(!reviewed.annotations().contains_key(keys::UNSET_VALUE));
        }
    }

    #[test]
    fn a_pass_only_updates() {
        let outcome = |status, fixable| Outcome { status, fixable, ..Outcome::default() };
        assert!(is_needed(&outcome(CheckStatus::Fail, true), false));
        assert!(is_needed(&outcome(CheckStatus::Pass, true), true));
        assert!(!is_needed(&outcome(CheckStatus::Pass, true), false));
        assert!(!is_needed(&outcome(CheckStatus::Inconsistent, false), true));
    }
}

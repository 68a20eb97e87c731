//! Checks the rules and objects that a fix depends on.

use kube::ResourceExt;
use stanchion_crds::{Address, CheckStatus, ComplianceRemediation, ComplianceScan, keys, names};

use crate::address;
use crate::world::{Check, Index, is_platform_scan, name, scan_name};

#[derive(Debug, PartialEq)]
pub struct Unmet {
    pub message: String,
    /// Whether waiting could help.
    pub can_be_met: bool,
}

pub fn has_dependencies(remediation: &ComplianceRemediation) -> bool {
    [keys::DEPENDS_ON, keys::DEPENDS_ON_OBJECT].iter().any(|key| remediation.annotations().contains_key(*key))
}

/// Parses the annotation that lists the objects which must exist first. A malformed one can never be met.
pub fn needed_objects(remediation: &ComplianceRemediation) -> Result<Vec<Address>, Unmet> {
    let Some(list) = remediation.annotations().get(keys::DEPENDS_ON_OBJECT) else { return Ok(Vec::new()) };
    let malformed = |why: &dyn std::error::Error| Unmet {
        message: format!("its annotation {} is not a list of objects: {why}", keys::DEPENDS_ON_OBJECT),
        can_be_met: false,
    };
    let addresses: Vec<Address> = serde_json::from_str(list).map_err(|why| malformed(&why))?;
    addresses.iter().try_for_each(address::validate).map_err(|why| malformed(&why))?;
    Ok(addresses)
}

/// Returns the first unmet dependency. Once met they stay met, so that a later scan does not remove a fix.
pub fn first_unmet(index: &Index, remediation: &ComplianceRemediation) -> Option<Unmet> {
    if remediation.annotations().contains_key(keys::DEPENDENCIES_MET) {
        return None;
    }
    let rules = remediation.annotations().get(keys::DEPENDS_ON).map_or("", String::as_str);
    let mut rules = rules.split(',').map(str::trim).filter(|rule| !rule.is_empty());
    rules.find_map(|rule| unmet_rule(index, remediation, rule)).or_else(|| {
        match needed_objects(remediation) {
            Ok(addresses) => addresses.iter().find_map(|address| unmet_object(index, address)),
            Err(unmet) => Some(unmet),
        }
    })
}

/// Checks that a rule passes in the fix's own scan or, if that lacks the rule, in the other scans of the same
/// nodes.
fn unmet_rule(index: &Index, remediation: &ComplianceRemediation, rule: &str) -> Option<Unmet> {
    let result = |scan: &str| -> Option<(String, &Check)> {
        let name = names::child(scan, rule);
        index.world.checks.get(&name).filter(|check| check.scan == scan).map(|check| (name, check))
    };
    let own = index.scan(scan_name(remediation));
    let is_relevant = |other: &&ComplianceScan| {
        is_platform_scan(other)
            || own
                .is_none_or(|own| is_platform_scan(own) || own.spec.node_selector == other.spec.node_selector)
    };
    let results: Vec<_> = match result(scan_name(remediation)) {
        Some(own) => vec![own],
        None => index.world.scans.iter().filter(is_relevant).filter_map(|scan| result(name(scan))).collect(),
    };
    if results.is_empty() {
        let message = format!("it needs the rule {} to pass, which no scan checks here", names::slug(rule));
        return Some(Unmet { message, can_be_met: false });
    }
    let (name, check) = results.into_iter().find(|(_, check)| check.status != CheckStatus::Pass)?;
    let can_be_met =
        !matches!(check.status, CheckStatus::NotApplicable | CheckStatus::Manual | CheckStatus::Info);
    let message = format!("it needs {name} to pass, which was {} in the last scan", check.status);
    Some(Unmet { message, can_be_met })
}

fn unmet_object(index: &Index, address: &Address) -> Option<Unmet> {
    let cause = match index.world.read(address) {
        Ok(Some(_)) => return None,
        Ok(None) => "it does not exist".into(),
        Err(obstacle) => obstacle.message().to_owned(),
    };
    Some(Unmet { message: format!("it needs {address}: {cause}"), can_be_met: true })
}

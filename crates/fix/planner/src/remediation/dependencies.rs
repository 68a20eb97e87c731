//! What must be so before a fix may be written.

use kube::ResourceExt;
use stanchion_crds::{Address, CheckStatus, ComplianceRemediation, ComplianceScan, ScanType, keys, names};

use crate::target;
use crate::world::{Check, Index, scan_name};

#[derive(Debug, PartialEq)]
pub struct Unmet {
    pub message: String,
    /// Whether waiting could help.
    pub can_be_met: bool,
}

pub fn has_any(remediation: &ComplianceRemediation) -> bool {
    [keys::DEPENDS_ON, keys::DEPENDS_ON_OBJECT].iter().any(|key| remediation.annotations().contains_key(*key))
}

pub fn needed_objects(remediation: &ComplianceRemediation) -> Result<Vec<Address>, String> {
    let Some(list) = remediation.annotations().get(keys::DEPENDS_ON_OBJECT) else { return Ok(Vec::new()) };
    let fault = |why| format!("its annotation {} is not a list of objects: {why}", keys::DEPENDS_ON_OBJECT);
    let addresses: Vec<Address> = serde_json::from_str(list).map_err(|why| fault(why.to_string()))?;
    addresses.iter().try_for_each(target::check).map_err(fault)?;
    Ok(addresses)
}

/// Dependencies that were once met stay so: a later scan does not take a fix away.
pub fn first_unmet(index: &Index, remediation: &ComplianceRemediation) -> Option<Unmet> {
    if remediation.annotations().contains_key(keys::DEPENDENCIES_MET) {
        return None;
    }
    let rules = remediation.annotations().get(keys::DEPENDS_ON).map_or("", String::as_str);
    let mut rules = rules.split(',').map(str::trim).filter(|rule| !rule.is_empty());
    rules.find_map(|rule| unmet_rule(index, remediation, rule)).or_else(|| {
        match needed_objects(remediation) {
            Ok(addresses) => addresses.iter().find_map(|address| unmet_object(index, address)),
            Err(message) => Some(Unmet { message, can_be_met: false }),
        }
    })
}

/// A result from other nodes says nothing about these. The fix's own scan comes first.
fn unmet_rule(index: &Index, remediation: &ComplianceRemediation, rule: &str) -> Option<Unmet> {
    let result = |scan: &str| -> Option<(String, &Check)> {
        let name = names::child(scan, rule);
        index.world.checks.get(&name).filter(|check| check.scan == scan).map(|check| (name, check))
    };
    let own = index.scan(scan_name(remediation));
    let is_platform =
        |scan: &ComplianceScan| ScanType::parse(&scan.spec.scan_type) == Some(ScanType::Platform);
    let is_relevant = |other: &&ComplianceScan| {
        is_platform(other)
            || own.is_none_or(|own| is_platform(own) || own.spec.node_selector == other.spec.node_selector)
    };
    let results: Vec<_> = match result(scan_name(remediation)) {
        Some(own) => vec![own],
        None => {
            index.world.scans.iter().filter(is_relevant).filter_map(|it| result(&it.name_any())).collect()
        }
    };
    if results.is_empty() {
        let message = format!("it needs the rule {} to pass, which no scan checks here", names::slug(rule));
        return Some(Unmet { message, can_be_met: false });
    }
    let (name, check) = results.into_iter().find(|(_, check)| check.status != CheckStatus::Pass)?;
    let can_be_met =
        !matches!(check.status, CheckStatus::NotApplicable | CheckStatus::Manual | CheckStatus::Info);
    Some(Unmet {
        message: format!("it needs {name} to pass, which was {} in the last scan", check.status),
        can_be_met,
    })
}

fn unmet_object(index: &Index, address: &Address) -> Option<Unmet> {
    let cause = match index.world.read(address) {
        Ok(Some(_)) => return None,
        Ok(None) => "it does not exist".into(),
        Err(obstacle) => obstacle.message().to_owned(),
    };
    Some(Unmet { message: format!("it needs {address}: {cause}"), can_be_met: true })
}

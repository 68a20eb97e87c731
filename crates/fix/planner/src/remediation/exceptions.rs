//! Keeps a fix from whatever an exception lets fail.

use stanchion_crds::{CheckStatus, keys};

use super::assess::{Assessment, Cause, Hold};
use super::is_in_force;
use crate::machines::{Members, some_of};
use crate::target::{is_kubelet_config, is_machine_config};
use crate::world::{Check, Index};

/// A check's list of dissenting nodes is cut off at 16 KiB, so a shorter one is whole.
const WHOLE_LIST_BYTES: usize = 15 << 10;

/// The exceptions are those of this moment, so one that is newer than the scan counts too.
pub fn hold(index: &Index, members: &Members, assessment: &Assessment) -> Option<Hold> {
    let check = index.check_of(assessment.stored)?;
    let exceptions = index.world.exceptions.of(&[check.annotations.get(keys::RULE)?.as_str()]);
    let is_put = |address| assessment.parts.iter().any(|part| part.address == address);
    // A pass may be the work of this fix, and says nothing once the fix has been taken off.
    let passes = check.status == CheckStatus::Pass && is_in_force(assessment.stored);
    for change in assessment.changes.iter().filter(|change| !passes && is_put(change.address.clone())) {
        let nodes = members.reached_by(change).flat_map(|(_, nodes)| nodes);
        let excepted: Vec<_> = nodes
            .filter_map(|&node| Some((node, exceptions.for_node(node)?)))
            .filter(|(node, _)| !passes_while_others_fail(check, node))
            .collect();
        let message = if let Some((_, exception)) = excepted.first() {
            format!(
                "it would reach {}, where the exception {} accepts the failure until {}; to go ahead, \
                 delete the exception, or move those nodes to a pool that does not take this fix",
                some_of(excepted.iter().map(|(node, _)| *node)),
                exception.name,
                exception.expires
            )
        } else {
            let is_for_nodes = is_machine_config(&change.address) || is_kubelet_config(&change.address);
            let is_node_scan = index.scan(&check.scan).is_some_and(|scan| {
                stanchion_crds::ScanType::parse(&scan.spec.scan_type)
                    != Some(stanchion_crds::ScanType::Platform)
            });
            match exceptions.for_cluster().filter(|_| !(is_for_nodes && is_node_scan)) {
                Some(exception) => format!(
                    "the exception {} accepts the failure until {}; to go ahead, delete it",
                    exception.name, exception.expires
                ),
                None => continue,
            }
        };
        return Some(Hold { cause: Cause::Excepted, message });
    }
    None
}

fn passes_while_others_fail(check: &Check, node: &str) -> bool {
    let Some(listed) = check.annotations.get(keys::INCONSISTENT_SOURCE) else { return false };
    let own = listed.split(',').find_map(|entry| entry.strip_prefix(node)?.strip_prefix(':'));
    let common = check.annotations.get(keys::MOST_COMMON_STATUS).filter(|_| listed.len() < WHOLE_LIST_BYTES);
    own.or(common.map(String::as_str)) == Some(CheckStatus::Pass.as_str())
}

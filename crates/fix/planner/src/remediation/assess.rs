//! The writes that would bring a remediation's objects in line with it, or why none may be made.

use std::borrow::Cow;
use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use stanchion_crds::*;

use super::revise::{relabel, set_flag};
use super::{dependencies, exceptions, loss, status};
use crate::machines::{Members, Support};
use crate::object::{Change, Editor, Part};
use crate::target;
use crate::world::{Index, Obstacle, check_name, is_engaged, name, scan_name};

/// A fix that is undone more often than this has a rival, and each round may reboot a pool.
const REPAIRS: usize = 3;
const REPAIRS_WITHIN: SignedDuration = SignedDuration::from_hours(1);

pub struct Assessment<'a> {
    pub stored: &'a ComplianceRemediation,
    /// With the spec and metadata that it should have.
    pub intended: Cow<'a, ComplianceRemediation>,
    /// Empty unless the fix is wanted.
    pub parts: Vec<Part>,
    /// What is still to be written or taken out, even if `hold` forbids it.
    pub changes: Vec<Change>,
    pub hold: Option<Hold>,
    /// An object that had the fix when the status was written, and has it no longer.
    pub drifted: Option<Address>,
    pub repairs: Vec<Repair>,
    /// What accepts the losses that the fix is held for.
    pub loss_codes: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Hold {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// With the reason for its condition.
    Fault(&'static str),
    Dependency {
        can_be_met: bool,
    },
    UnsetVariable,
    /// The Compliance Operator left it wanted, but not on the nodes.
    NotTakenOver,
    /// An exception accepts the failure that it would fix.
    Excepted,
    /// It would drop settings that the site added to a file.
    Loss,
    /// It would replace files that could not be read.
    FilesUnread,
    /// An optional fix for a kind that the cluster does not have.
    Optional,
    /// An object could not be read this time.
    Unreadable,
    /// Its scan is gone, and the garbage collector will take it next.
    Abandoned,
}

fn hold(cause: Cause, message: impl Into<String>) -> Hold {
    Hold { cause, message: message.into() }
}

pub fn assess<'a>(
    index: &Index<'a>,
    support: &Support,
    stored: &'a ComplianceRemediation,
    intended: Cow<'a, ComplianceRemediation>,
    now: Timestamp,
) -> Assessment<'a> {
    let mut repairs = stored.status.repairs.clone();
    repairs.retain(|repair| now.duration_since(repair.time) < REPAIRS_WITHIN);
    let mut assessment = Assessment {
        stored,
        intended,
        parts: Vec::new(),
        changes: Vec::new(),
        hold: None,
        drifted: None,
        repairs,
        loss_codes: Vec::new(),
    };
    let exists = |name: &str| index.has_remediation(name);
    let editor = Editor { name: name(stored), exists: &exists, inherits: !assessment.is_changing() };
    let outcome = match assessment.intended.spec.apply {
        true => assessment.put(index, editor).and_then(|()| assessment.admit(index, support, now)),
        false => Ok(()),
    };
    assessment.hold = outcome.and_then(|()| assessment.take_out(index, editor)).err();
    assessment.label(index);
    assessment
}

/// Holds the fixes that could be written, but would change more than was asked for.
pub fn hold_harmful<'a>(index: &Index<'a>, assessments: &mut [Assessment<'a>]) {
    let members = Members::new(index.world);
    for assessment in assessments.iter_mut().filter(|assessment| !assessment.due().is_empty()) {
        assessment.hold = exceptions::hold(index, &members, assessment);
    }
    let Some(files) = &index.world.node_files else { return };
    let objected = loss::Objected::new(index, assessments);
    for assessment in assessments.iter_mut().filter(|assessment| !assessment.due().is_empty()) {
        if let Some((hold, codes)) = loss::hold(index, &members, files, &objected, assessment) {
            (assessment.hold, assessment.loss_codes) = (Some(hold), codes);
        }
    }
}

impl Assessment<'_> {
    /// The changes that are to be made.
    pub fn due(&self) -> &[Change] {
        if self.hold.is_none() { &self.changes } else { &[] }
    }

    /// Whether the last attempt at the changes that are due failed.
    pub fn is_failing(&self) -> bool {
        !self.due().is_empty() && self.is_status_current() && status::is_failure(&self.stored.status)
    }

    fn is_status_current(&self) -> bool {
        self.stored.metadata.generation.unwrap_or_default() == self.stored.status.observed_generation
            && self.stored.spec == self.intended.spec
    }

    /// Whether a new payload is on its way to the objects.
    fn is_changing(&self) -> bool {
        let status = &self.stored.status;
        let is_new = match status.conditions.get(status::WRITTEN) {
            None => status.application_state == RemediationState::Outdated,
            Some(written) => {
                !self.is_status_current() || written.reason == status::WRITING || status::is_failure(status)
            }
        };
        is_new && self.intended.spec.outdated.object.is_none()
    }

    fn put(&mut self, index: &Index, editor: Editor) -> Result<(), Hold> {
        if check_name(self.stored).is_some() && index.scan(scan_name(self.stored)).is_none() {
            return Err(hold(Cause::Abandoned, "its scan has been deleted"));
        }
        self.parts =
            target::parts(index, &self.intended).map_err(|why| hold(Cause::Fault("NoTarget"), why))?;
        for part in &self.parts {
            let before =
                index.world.read_to_write(&part.address).map_err(|obstacle| self.blocked(obstacle))?;
            let change = editor.put(part, before).map_err(|why| unusable(&part.address, &why))?;
            self.changes.extend(change);
        }
        Ok(())
    }

    fn blocked(&self, obstacle: Obstacle) -> Hold {
        let cause = match obstacle {
            Obstacle::Unserved(_) if self.stored.annotations().contains_key(keys::OPTIONAL) => {
                Cause::Optional
            }
            Obstacle::Unserved(_) => Cause::Fault("UnknownKind"),
            Obstacle::Refused(_) => Cause::Fault("NotAllowed"),
            Obstacle::Failed(_) => Cause::Unreadable,
        };
        hold(cause, obstacle.message())
    }

    /// Whether the writes may be made.
    fn admit(&mut self, index: &Index, support: &Support, now: Timestamp) -> Result<(), Hold> {
        if self.changes.is_empty() {
            return Ok(());
        }
        let status = &self.stored.status;
        if self.is_status_current() && status.conditions.get(status::WRITTEN).is_some_and(Condition::holds) {
            let had_it = |address: &&Address| status.objects.iter().any(|it| it.address == **address);
            self.drifted = self.changes.iter().map(|change| &change.address).find(had_it).cloned();
            self.repairs.extend(self.drifted.as_ref().map(|_| Repair { time: now }));
        }
        if self.repairs.len() > REPAIRS {
            let message = format!(
                "something keeps changing {}, so it is left alone for up to an hour; see its managedFields",
                self.changes[0].address
            );
            return Err(hold(Cause::Fault("Contested"), message));
        }
        if let Some((reason, message)) = self.changes.iter().find_map(|change| support.objection(change)) {
            return Err(hold(Cause::Fault(reason), message));
        }
        if let Some(change) = self.changes.iter().find(|change| self.would_surprise(change)) {
            let message = format!(
                "the Compliance Operator did not leave this fix in {}, and writing it may reboot nodes; \
                 to go ahead, set spec.apply to false and then to true",
                change.address
            );
            return Err(hold(Cause::NotTakenOver, message));
        }
        // The annotations describe the current payload, and the outdated one has passed these tests.
        if self.intended.spec.outdated.object.is_some() {
            return Ok(());
        }
        if let Some(unmet) = dependencies::first_unmet(index, self.stored) {
            return Err(hold(Cause::Dependency { can_be_met: unmet.can_be_met }, unmet.message));
        }
        match self.stored.annotations().get(keys::UNSET_VALUE) {
            Some(unset) => {
                Err(hold(Cause::UnsetVariable, format!("set {unset} in a TailoredProfile, and scan again")))
            }
            None => Ok(()),
        }
    }

    /// Whether nothing but the change of operator would put the fix on nodes. The Compliance Operator finds
    /// fewer pools, and says Applied of some fixes that it never wrote.
    fn would_surprise(&self, change: &Change) -> bool {
        use RemediationState::{Applied, Error, Outdated};
        let status = &self.stored.status;
        let is_as_inherited = match status.conditions.get(status::WRITTEN) {
            None => matches!(status.application_state, Applied | Outdated | Error),
            Some(written) => written.reason == status::NOT_TAKEN_OVER && self.is_status_current(),
        };
        let is_new_to_nodes = match (&change.before, &change.after) {
            (Some(before), Some(after)) => {
                let was_written = matches!(status.application_state, Applied | Outdated);
                (target::is_kubelet_config(&change.address) || !was_written)
                    && before["spec"] != after["spec"]
            }
            _ => true,
        };
        is_as_inherited && is_new_to_nodes && change.address.group() == stanchion_machine_config::GROUP
    }

    /// From each object that may have the fix and should not.
    fn take_out(&mut self, index: &Index, editor: Editor) -> Result<(), Hold> {
        let status = &self.stored.status;
        let mut addresses: BTreeSet<_> = status.objects.iter().map(|object| object.address.clone()).collect();
        if !self.intended.spec.apply && is_engaged(self.stored) {
            // The status does not list a write that landed late, nor one of the Compliance Operator's.
            let is_adopted = status.conditions.get(status::WRITTEN).is_none()
                && matches!(status.application_state, RemediationState::Applied | RemediationState::Outdated);
            match target::parts(index, self.stored) {
                Ok(parts) => {
                    let is_in_reach =
                        |address: &Address| is_adopted || index.world.read_to_write(address).is_ok();
                    addresses.extend(parts.into_iter().map(|part| part.address).filter(is_in_reach));
                }
                Err(why) if is_adopted => return Err(hold(Cause::Unreadable, why)),
                Err(_) => {}
            }
            // Nor does the payload name such a write, if the fix has become another kind since.
            let is_there = |address: &Address| matches!(index.world.read_to_write(address), Ok(Some(_)));
            addresses.extend(target::own_machine_configs(index, self.stored).into_iter().filter(is_there));
        }
        addresses.retain(|address| !self.parts.iter().any(|part| part.address.is_same_object(address)));
        for address in addresses {
            match index.world.read_to_write(&address) {
                Ok(Some(before)) => {
                    let change = editor.take_out(&address, before).map_err(|why| unusable(&address, &why))?;
                    self.changes.extend(change);
                }
                Ok(None) | Err(Obstacle::Unserved(_)) => {}
                Err(obstacle) => return Err(self.blocked(obstacle)),
            }
        }
        Ok(())
    }

    fn label(&mut self, index: &Index) {
        let mut labelled = self.intended.clone().into_owned();
        relabel(&mut labelled);
        let has_dependencies = labelled.spec.apply && dependencies::has_any(&labelled);
        let unmet = has_dependencies && dependencies::first_unmet(index, &labelled).is_some();
        set_flag(&mut labelled, keys::HAS_UNMET_DEPENDENCIES, unmet);
        if has_dependencies && !unmet {
            labelled.annotations_mut().entry(keys::DEPENDENCIES_MET.into()).or_default();
        }
        if labelled.metadata != self.intended.metadata {
            self.intended = Cow::Owned(labelled);
        }
    }
}

fn unusable(address: &Address, why: &str) -> Hold {
    hold(Cause::Fault("Unusable"), format!("{address}: {why}"))
}

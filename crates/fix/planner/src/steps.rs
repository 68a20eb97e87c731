//! One pass: every step that the world calls for.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use stanchion_crds::*;
use stanchion_machine_config::MachineConfigPool;

use crate::machines::{self, Layers, Machines, Support};
use crate::object::Change;
use crate::pause::{self, Demand, Record};
use crate::remediation::{
    self, AWAITING_SCAN, Assessment, Notice, ROLLED_OUT, Surroundings, VERIFIED, WRITTEN,
};
use crate::world::{Index, World, is_alive, name, scan_name, suite_name};

/// Changes that follow each other this closely, as from a script, are one batch.
const SETTLE: SignedDuration = SignedDuration::from_secs(3);
/// How long a batch waits for a write that may yet work.
const PATIENCE: SignedDuration = SignedDuration::from_secs(30);

const SOON: Duration = Duration::from_secs(1);
/// Objects other than MachineConfigs are not watched.
const POLL: Duration = Duration::from_secs(20);
const EVENTUALLY: Duration = Duration::from_secs(120);

/// Each holds the object as it was observed. Its write must fail if the object has changed since.
#[derive(Debug)]
pub enum Step<'a> {
    /// Replace a remediation's spec and metadata.
    Edit(Box<ComplianceRemediation>),
    Report {
        remediation: &'a ComplianceRemediation,
        status: RemediationStatus,
        notices: Vec<Notice>,
    },
    /// If this fails, other than by a conflict, report [`crate::failed`]. A retry should be paced.
    Write {
        remediation: &'a ComplianceRemediation,
        change: Box<Change>,
        is_retry: bool,
    },
    Pause {
        pool: &'a MachineConfigPool,
        edit: pause::Edit,
    },
    /// Remove the annotations that asked the suite to apply or update.
    Acknowledge(&'a ComplianceSuite),
    Rescan(&'a ComplianceScan),
}

#[derive(Debug)]
pub struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    /// When to look again though nothing that is watched has changed.
    pub recheck: Duration,
}

pub(crate) fn assess<'a>(index: &Index<'a>, now: Timestamp) -> Vec<Assessment<'a>> {
    let support = Support::new(index.world);
    let pairs = index.world.remediations.iter().zip(remediation::intended(index));
    let alive = pairs.filter(|(stored, _)| is_alive(stored));
    let mut assessments: Vec<_> =
        alive.map(|(stored, intended)| remediation::assess(index, &support, stored, intended, now)).collect();
    remediation::hold_harmful(index, &mut assessments);
    assessments
}

pub fn plan(world: &World, now: Timestamp) -> Plan<'_> {
    let index = Index::new(world);
    let assessments = assess(&index, now);
    // A write that fails may never come, so no render is awaited that has it.
    let coming = assessments.iter().filter(|it| !it.is_failing()).flat_map(Assessment::due);
    let machines = Machines::new(world, coming);
    let around = Surroundings::new(&index, machines.layers(), &assessments);
    let statuses: Vec<_> = assessments.iter().map(|it| remediation::status(&around, it, now)).collect();
    let fixes: Vec<Fix> = assessments.iter().zip(&statuses).collect();

    let mut steps = Vec::new();
    for (pool, layers) in world.pools.iter().zip(&around.layers) {
        let is_another_operators = |holder: &str| !holder.starts_with(&format!("{}/", world.namespace));
        let exists = |wanted: &str| {
            is_another_operators(wanted) || assessments.iter().any(|it| holder(world, it.stored) == wanted)
        };
        let mut demand = demand(&around, layers, &fixes, now);
        // Only the deadline can tell that another operator has finished.
        demand.settled &=
            Record::of(pool).is_none_or(|it| !it.holders.iter().any(|it| is_another_operators(it)));
        steps.extend(pause::decide(pool, &demand, exists, now).map(|edit| Step::Pause { pool, edit }));
    }
    let mut taken = BTreeSet::new();
    for &(assessment, status) in &fixes {
        steps.extend(next_steps(world, assessment, status, &mut taken));
    }
    steps.extend(world.suites.iter().filter(|it| is_answered(&index, it, &fixes)).map(Step::Acknowledge));

    let mut recheck = if world.objects.is_empty() { EVENTUALLY } else { POLL };
    for scan in &world.scans {
        match rolled_out_unscanned(&index, scan, &fixes) {
            // Times are in seconds, and the scan must be seen to begin afterwards.
            Some(arrived) if arrived < now => steps.push(Step::Rescan(scan)),
            Some(_) => recheck = SOON,
            None => {}
        }
    }
    if world.pools.iter().any(pause::is_ours) {
        recheck = SOON;
    } else if assessments.iter().any(Assessment::is_failing) {
        recheck = recheck.min(POLL);
    }
    Plan { steps, recheck }
}

/// A remediation, and the status that it should have.
type Fix<'a, 'b> = (&'b Assessment<'a>, &'b RemediationStatus);

/// The spec first, then the status, and only then the objects that the status lists.
fn next_steps<'a>(
    world: &World,
    assessment: &Assessment<'a>,
    status: &RemediationStatus,
    taken: &mut BTreeSet<Address>,
) -> Vec<Step<'a>> {
    let remediation = assessment.stored;
    if *assessment.intended != *remediation {
        return vec![Step::Edit(Box::new(assessment.intended.clone().into_owned()))];
    }
    if *status != remediation.status {
        let notices = remediation::notices(&remediation.status, status);
        return vec![Step::Report { remediation, status: status.clone(), notices }];
    }
    let is_retry = assessment.is_failing();
    let is_clear = |change: &Change| {
        world
            .pools
            .iter()
            .all(|pool| pause::is_clear_to_write(pool) || !machines::reaches(world, pool, change))
    };
    // Of several writes to one object only one can succeed. A failing one must not keep the others out.
    let goes = |change: &&Change| is_retry || (is_clear(change) && taken.insert(change.address.clone()));
    let write = |change: &Change| Step::Write { remediation, change: Box::new(change.clone()), is_retry };
    assessment.due().iter().filter(goes).map(write).collect()
}

fn holder(world: &World, remediation: &ComplianceRemediation) -> String {
    let (kind, name) = match (suite_name(remediation), scan_name(remediation)) {
        ("", "") => ("remediation", name(remediation)),
        ("", scan) => ("scan", scan),
        (suite, _) => ("suite", suite),
    };
    format!("{}/{kind}/{name}", world.namespace)
}

fn demand(around: &Surroundings, layers: &Layers, fixes: &[Fix], now: Timestamp) -> Demand {
    let (world, pool) = (around.index.world, layers.pool);
    let reaches = |it: &Assessment| it.due().iter().any(|change| machines::reaches(world, pool, change));
    let writers = fixes.iter().filter(|(it, _)| !it.is_failing() && reaches(it));
    let writing = writers.map(|(it, _)| holder(world, it.stored)).collect();
    let Some(record) = Record::of(pool) else { return Demand { writing, settled: true } };

    let cannot_render = pool.status.conditions.get("RenderDegraded").is_some_and(Condition::holds);
    let is_awaited = |&(assessment, status): &Fix| {
        let Some(written) = status.conditions.get(WRITTEN) else { return false };
        let changed = written.last_transition_time.unwrap_or(now);
        let is_unrendered = |part| {
            around.pools_of(part).any(|other| std::ptr::eq(other, layers))
                && !layers.has(&pool.spec.configuration, &around.winning(assessment, part))
        };
        if assessment.is_failing() {
            let may_yet_work = status.application_state == RemediationState::Pending;
            may_yet_work && reaches(assessment) && now.duration_since(changed) < PATIENCE
        } else {
            changed >= record.since
                && (now.duration_since(changed) < SETTLE
                    || (written.holds() && !cannot_render && assessment.parts.iter().any(is_unrendered)))
        }
    };
    let is_removed = |name: &String| name.starts_with("75-") && !world.machine_configs.contains_key(name);
    let lists_removed = pool.spec.configuration.source.iter().any(|source| is_removed(&source.name));
    Demand { writing, settled: (cannot_render || !lists_removed) && !fixes.iter().any(is_awaited) }
}

/// Whether the suite has an annotation whose request is now in its remediations' specs.
fn is_answered(index: &Index, suite: &ComplianceSuite, fixes: &[Fix]) -> bool {
    let mut own = fixes.iter().filter(|(it, _)| suite_name(it.stored) == name(suite));
    [keys::APPLY_REMEDIATIONS, keys::REMOVE_OUTDATED].iter().any(|key| suite.annotations().contains_key(*key))
        && index.finished_suite(name(suite)).is_some()
        && own.all(|(it, _)| it.intended.spec == it.stored.spec)
}

/// When the last of the scan's fixes arrived, if its suite wants a scan after that and none has begun.
fn rolled_out_unscanned(index: &Index, scan: &ComplianceScan, fixes: &[Fix]) -> Option<Timestamp> {
    index.finished_suite(suite_name(scan)).filter(|suite| suite.spec.settings.rescan_after_rollout)?;
    let mut latest = None;
    for (assessment, status) in fixes.iter().filter(|(it, _)| scan_name(it.stored) == name(scan)) {
        let rollout = status.conditions.get(ROLLED_OUT);
        let is_coming = !assessment.due().is_empty() && !assessment.is_failing();
        if is_coming || rollout.is_some_and(|it| !it.holds()) {
            return None;
        }
        if status.conditions.get(VERIFIED).is_some_and(|it| it.reason == AWAITING_SCAN) {
            latest = latest.max(rollout.and_then(|it| it.last_transition_time));
        }
    }
    latest.filter(|arrived| scan.status.start_timestamp <= Some(*arrived))
}

//! Pauses pools while fixes are written, and records who holds each pause.
//!
//! Stanchion sets a pause in one write with a record of its holders and its deadline. The deadline belongs to the
//! pause, so holders that come and go cannot extend it. A pause that has no record, or that someone else has set
//! since, is never lifted.

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stanchion_crds::{ComplianceSuite, keys};
use stanchion_machine_config::MachineConfigPool;

/// The field manager of every write to a pool's pause.
pub const MANAGER: &str = "stanchion-pause";
pub const LIMIT: SignedDuration = SignedDuration::from_mins(5);
/// The holder that keeps nodes from starting during an uninstall. It belongs to no operator's namespace, so an
/// operator ends this pause only at its deadline.
const UNINSTALL: &str = "stanchion.dev/uninstall";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// Each is `NAMESPACE/suite/NAME`. Outside a suite, a scan or a remediation takes the suite's place.
    pub holders: BTreeSet<String>,
    pub since: Timestamp,
    pub until: Timestamp,
    /// The pause is over, and the record stays only so that the same work does not pause the pool again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lapsed: bool,
}

impl Record {
    const VERSION: u32 = 1;

    fn new(holders: BTreeSet<String>, since: Timestamp, until: Timestamp) -> Self {
        Self { version: Self::VERSION, holders, since, until, lapsed: false }
    }

    /// Reads the pool's pause annotation, if it has one of this version.
    pub fn of(pool: &MachineConfigPool) -> Option<Self> {
        let record: Self = serde_json::from_str(pool.annotations().get(keys::PAUSE)?).ok()?;
        (record.version == Self::VERSION).then_some(record)
    }

    pub fn is_held_by(&self, namespace: &str, suite: &ComplianceSuite) -> bool {
        self.holders.contains(&format!("{namespace}/suite/{}", suite.name_any()))
    }

    /// Whether the deadline has passed, or is so far ahead that it must come from a wrong clock.
    fn is_expired(&self, now: Timestamp) -> bool {
        now >= self.until || now.duration_until(self.until) > LIMIT * 2
    }
}

/// Whether the pool is paused, by a pause that Stanchion set and nobody has set since.
pub fn is_ours(pool: &MachineConfigPool) -> bool {
    let mut setters = pool.managed_fields().iter().filter(|entry| {
        entry.fields_v1.as_ref().is_some_and(|fields| fields.0["f:spec"]["f:paused"].is_object())
    });
    pool.spec.paused
        && Record::of(pool).is_some_and(|record| !record.lapsed)
        && setters.all(|entry| entry.manager.as_deref() == Some(MANAGER))
}

/// Describes for users who has paused the pool, if anyone has.
pub fn describe(pool: &MachineConfigPool) -> Option<String> {
    match Record::of(pool).filter(|_| is_ours(pool)) {
        Some(record) if record.holders.contains(UNINSTALL) => {
            Some(format!("paused for an uninstall, until {}", record.until))
        }
        Some(record) => {
            let holders = record.holders.iter().map(String::as_str);
            let holders =
                holders.map(|holder| holder.split_once('/').map_or(holder, |(_, name)| name)).join(", ");
            Some(format!("paused by {holders} until its fixes are rendered, or {}", record.until))
        }
        None => pool.spec.paused.then(|| "paused by an administrator".into()),
    }
}

/// What the remediations want of one pool.
#[derive(Debug, Default)]
pub(crate) struct Demand {
    /// The holders with something to write that has not failed yet.
    pub writing: BTreeSet<String>,
    /// Whether all that was written in this pause has been rendered.
    pub settled: bool,
}

/// One write to a pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// `None` leaves `spec.paused` to whoever set it.
    pub paused: Option<bool>,
    pub record: Option<Record>,
    /// Whether the pause ends because its deadline has passed.
    pub expired: bool,
}

impl Edit {
    /// Returns the edit as a merge patch, which fails if the pool has changed since it was observed.
    pub fn patch(&self, pool: &MachineConfigPool) -> Value {
        let record = self.record.as_ref().map(|record| json!(record).to_string());
        let mut patch = json!({"metadata": {"resourceVersion": pool.resource_version(), "annotations": {keys::PAUSE: record}}});
        if let Some(paused) = self.paused {
            patch["spec"] = json!({"paused": paused});
        }
        patch
    }
}

/// Whether writes that reach the pool may go ahead.
pub(crate) fn allows_writes(pool: &MachineConfigPool) -> bool {
    pool.spec.paused || Record::of(pool).is_some()
}

/// Takes, extends or releases the pool's pause. `exists` says whether a holder still has remediations.
pub(crate) fn decide(
    pool: &MachineConfigPool,
    demand: &Demand,
    exists: impl Fn(&str) -> bool,
    now: Timestamp,
) -> Option<Edit> {
    let Demand { writing, settled } = demand;
    let edit = |paused, record| Some(Edit { paused, record, expired: false });
    let Some(old) = Record::of(pool) else {
        let until = now.checked_add(LIMIT).ok().filter(|_| !pool.spec.paused && !writing.is_empty())?;
        return edit(Some(true), Some(Record::new(writing.clone(), now, until)));
    };
    let lapsed = (!writing.is_empty()).then(|| Record { lapsed: true, ..old.clone() });
    if !is_ours(pool) {
        return if lapsed == Some(old) { None } else { edit(None, lapsed) };
    }
    if old.is_expired(now) {
        return Some(Edit { paused: Some(false), record: lapsed, expired: true });
    }
    let holders: BTreeSet<_> =
        old.holders.iter().filter(|holder| exists(holder)).chain(writing).cloned().collect();
    if writing.is_empty() && (*settled || holders.is_empty()) {
        edit(Some(false), None)
    } else if holders != old.holders {
        edit(None, Some(Record { holders, ..old }))
    } else {
        None
    }
}

/// Takes or renews an uninstall's pause. It runs out by itself if the uninstall is given up.
pub fn hold_for_uninstall(pool: &MachineConfigPool, now: Timestamp) -> Option<Edit> {
    let until = now.checked_add(LIMIT).ok()?;
    let (paused, mut record) = match Record::of(pool).filter(|_| is_ours(pool)) {
        Some(held) => (None, held),
        None if pool.spec.paused => return None,
        None => (Some(true), Record::new(BTreeSet::new(), now, until)),
    };
    let is_due = record.holders.insert(UNINSTALL.into()) || record.until.duration_until(until) > LIMIT / 10;
    is_due.then_some(Edit { paused, record: Some(Record { until, ..record }), expired: false })
}

/// Releases the holds of the operator in `namespace` and of its uninstall.
pub fn abandon(pool: &MachineConfigPool, namespace: &str) -> Option<Edit> {
    let old = Record::of(pool)?;
    let mut left = old.clone();
    left.holders.retain(|holder| holder != UNINSTALL && !holder.starts_with(&format!("{namespace}/")));
    if left.holders.is_empty() {
        Some(Edit { paused: is_ours(pool).then_some(false), record: None, expired: false })
    } else {
        (left != old).then_some(Edit { paused: None, record: Some(left), expired: false })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = r#"{"version":1,"holders":["ns/suite/a"],"since":"2030-01-01T00:00:00Z","until":"2030-01-01T00:05:00Z"}"#;

    fn pool(paused: bool, record: Option<&str>, manager: &str) -> MachineConfigPool {
        let managed = json!([{"manager": manager, "fieldsV1": {"f:spec": {"f:paused": {}}}}]);
        let annotations = record.map(|record| json!({keys::PAUSE: record}));
        let pool = json!({"kind": "MachineConfigPool", "spec": {"paused": paused},
            "metadata": {"annotations": annotations, "managedFields": managed}});
        serde_json::from_value(pool).unwrap()
    }

    fn at(minute: u8, pool: &MachineConfigPool, writing: &[&str], settled: bool) -> Option<Edit> {
        let demand = Demand { writing: writing.iter().map(|&holder| holder.into()).collect(), settled };
        decide(pool, &demand, |_| true, format!("2030-01-01T00:0{minute}:00Z").parse().unwrap())
    }

    #[test]
    fn version_1_is_taken_held_and_released() {
        let taken = at(0, &pool(false, None, ""), &["ns/suite/a"], false).unwrap();
        let held = pool(true, Some(STORED), MANAGER);
        assert_eq!((taken.paused, taken.record), (Some(true), Record::of(&held)));
        assert_eq!(at(1, &held, &[], false), None);
        assert_eq!(at(1, &held, &[], true), Some(Edit { paused: Some(false), record: None, expired: false }));
    }

    #[test]
    fn a_second_holder_inherits_the_deadline_and_endless_work_does_not_pause_again() {
        let held = pool(true, Some(STORED), MANAGER);
        let joined = at(4, &held, &["ns/suite/b"], false).unwrap().record.unwrap();
        assert_eq!((joined.holders.len(), joined.until), (2, Record::of(&held).unwrap().until));
        let ended = at(5, &held, &["ns/suite/a"], false).unwrap();
        assert!(ended.expired && ended.paused == Some(false));
        let lapsed = pool(false, Some(&json!(ended.record).to_string()), MANAGER);
        assert_eq!(at(6, &lapsed, &["ns/suite/a"], false), None);
        assert_eq!(at(7, &lapsed, &[], true).unwrap().record, None);
    }

    #[test]
    fn an_uninstall_renews_its_own_pause_and_leaves_only_others() {
        let time = |minute: u8| format!("2030-01-01T00:0{minute}:00Z").parse().unwrap();
        let joined = hold_for_uninstall(&pool(true, Some(STORED), MANAGER), time(1)).unwrap();
        let held = pool(true, Some(&json!(joined.record).to_string()), MANAGER);
        assert_eq!(hold_for_uninstall(&held, time(1)), None);
        assert_eq!(hold_for_uninstall(&held, time(3)).unwrap().record.unwrap().until, time(8));
        assert!(at(6, &held, &[], false).unwrap().expired);
        assert_eq!(abandon(&held, "ns"), Some(Edit { paused: Some(false), record: None, expired: false }));
        let shared = abandon(&held, "other").unwrap();
        assert_eq!((shared.paused, shared.record.unwrap().holders.len()), (None, 1));

        let theirs = pool(true, Some(STORED), "kubectl");
        assert_eq!(hold_for_uninstall(&theirs, time(1)), None);
        assert_eq!(abandon(&theirs, "ns"), Some(Edit { paused: None, record: None, expired: false }));
    }

    #[test]
    fn nobody_elses_pause_is_lifted() {
        let later_version = STORED.replace(":1,", ":2,");
        for theirs in [
            pool(true, None, MANAGER),
            pool(true, Some(STORED), "kubectl"),
            pool(true, Some(&later_version), MANAGER),
        ] {
            assert_eq!(at(9, &theirs, &[], true).and_then(|edit| edit.paused), None);
            assert_eq!(describe(&theirs).unwrap(), "paused by an administrator");
        }
    }
}

//! Decides a scan's next status.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use stanchion_crds::*;

use crate::progress::{self, READY};

const TIMEOUT: &str = "Timeout";
const MAX_WARNING_BYTES: usize = 8 << 10;

#[derive(Debug, PartialEq)]
pub enum Step {
    Become(Box<ScanStatus>),
    /// Do the current run from its start, however far an earlier attempt got.
    Run,
    Rest,
}

pub fn step(scan: &ComplianceScan, now: Timestamp) -> Step {
    let old = &scan.status;
    let pending = |current_index, retries: i64, warnings: String| {
        let status = ScanStatus {
            result: Some(ScanResult::NotAvailable),
            current_index,
            remaining_retries: Some(retries.max(0)),
            results_storage: Some(StorageReference::default()),
            start_timestamp: Some(now),
            conditions: old.conditions.clone(),
            warnings,
            ..ScanStatus::default()
        };
        Step::Become(Box::new(in_phase(status, Phase::Pending, now)))
    };
    let all_retries = scan.spec.settings.max_retry_on_timeout;
    let has_lapsed = old.exception_expires.is_some_and(|expires| expires <= now);
    match (old.phase, old.remaining_retries) {
        (None, _) => pending(old.current_index, all_retries, String::new()),
        (Some(Phase::Done), _) if scan.annotations().contains_key(keys::RESCAN) || has_lapsed => {
            pending(old.current_index + 1, all_retries, String::new())
        }
        (Some(Phase::Done), Some(left @ 1..)) if timed_out(old) => {
            pending(old.current_index + 1, left - 1, format!("Trying again after: {}", old.errormsg))
        }
        (Some(Phase::Done), _) => Step::Rest,
        _ => Step::Run,
    }
}

fn timed_out(status: &ScanStatus) -> bool {
    status.conditions.get(READY).is_some_and(|ready| ready.reason == TIMEOUT)
}

pub fn in_phase(mut status: ScanStatus, phase: Phase, now: Timestamp) -> ScanStatus {
    status.phase = Some(phase);
    progress::mark(&mut status.conditions, "scan", phase, None, now);
    status
}

/// How a run ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ending {
    pub result: ScanResult,
    pub error: String,
    pub timed_out: bool,
    pub warnings: Vec<String>,
}

impl Ending {
    pub fn error(error: String) -> Self {
        Self { result: ScanResult::Error, error, ..Self::default() }
    }
}

pub fn done(mut status: ScanStatus, ending: &Ending, now: Timestamp) -> ScanStatus {
    (status.phase, status.result, status.end_timestamp) = (Some(Phase::Done), Some(ending.result), Some(now));
    status.errormsg = stanchion_model::clip(ending.error.clone(), MAX_WARNING_BYTES);
    status.warnings = stanchion_model::clip(ending.warnings.join("\n"), MAX_WARNING_BYTES);
    let reason = if ending.timed_out { TIMEOUT } else { "Invalid" };
    let fault = (ending.result == ScanResult::Error).then_some((reason, status.errormsg.as_str()));
    progress::mark(&mut status.conditions, "scan", Phase::Done, fault, now);
    status
}

/// The settings that need interpreting.
#[derive(Debug, PartialEq)]
pub struct Valid {
    pub scan_type: ScanType,
    pub timeout: Option<Duration>,
}

/// The error is the reason for an event, and a message.
pub fn validate(scan: &ComplianceScan) -> Result<Valid, (&'static str, String)> {
    const INVALID: &str = "InvalidScan";
    let ScanSpec { scan_type, scanner_type, content, profile, settings, .. } = &scan.spec;
    names::check_label("scan", &scan.name_any()).map_err(|why| (INVALID, why.to_string()))?;
    let scan_type = ScanType::parse(scan_type).ok_or_else(|| {
        ("InvalidScanType", format!("Scan type '{scan_type}' is not valid: use Node or Platform"))
    })?;
    let timeout =
        progress::parse_duration(if settings.timeout.is_empty() { "30m" } else { &settings.timeout });
    let timeout = timeout.ok_or_else(|| {
        ("InvalidTimeout", format!("the timeout {:?} is not a duration such as 30m", settings.timeout))
    })?;
    let size = settings.raw_result_storage.as_ref().map_or("", |storage| &storage.size);
    let is_cel = *scanner_type == ScannerType::Cel;
    let fault = if is_cel && scan_type == ScanType::Node {
        "CEL rules check the cluster's objects, so scanType must be Platform".into()
    } else if !is_cel && content.trim().is_empty() {
        "spec.content must name a data stream in the image, such as ssg-rhcos4-ds.xml".into()
    } else if profile.trim().is_empty() {
        "spec.profile must be the XCCDF id of a profile, or for CEL its name".into()
    } else if !size.is_empty() && !is_quantity(size) {
        format!("the raw result storage size {size:?} is not a quantity such as 1Gi")
    } else {
        return Ok(Valid { scan_type, timeout: Some(timeout).filter(|timeout| !timeout.is_zero()) });
    };
    Err((INVALID, fault))
}

fn is_quantity(text: &str) -> bool {
    const UNITS: [&str; 13] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "m", "k", "M", "G", "T", "P", "E"];
    let number = UNITS.iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(text);
    number.parse::<f64>().is_ok_and(f64::is_finite)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn scan() -> ComplianceScan {
        let mut scan = ComplianceScan::default();
        (scan.metadata.name, scan.spec.content, scan.spec.profile) =
            (Some("s".into()), "c".into(), "p".into());
        scan
    }

    /// Steps until the scan rests, and returns the index of each run.
    fn runs(scan: &mut ComplianceScan, ending: &Ending) -> Vec<i64> {
        let mut indexes = Vec::new();
        loop {
            match step(scan, NOW) {
                Step::Become(status) => scan.status = *status,
                Step::Run => {
                    scan.annotations_mut().remove(keys::RESCAN);
                    indexes.push(scan.status.current_index);
                    scan.status = done(scan.status.clone(), ending, NOW);
                }
                Step::Rest => return indexes,
            }
        }
    }

    #[test]
    fn only_time_outs_are_retried_and_a_rescan_renews_the_retries() {
        let mut scan = scan();
        assert_eq!(runs(&mut scan, &Ending::error("no image".into())), [0]);
        let late = Ending { timed_out: true, ..Ending::error("late".into()) };
        for expected in [[1, 2, 3, 4], [5, 6, 7, 8]] {
            scan.annotations_mut().insert(keys::RESCAN.into(), String::new());
            assert_eq!(runs(&mut scan, &late), expected);
        }
    }

    #[test]
    fn a_rescan_waits_for_the_current_run() {
        let mut scan = scan();
        scan.annotations_mut().insert(keys::RESCAN.into(), String::new());
        for phase in [Phase::Pending, Phase::Launching, Phase::Running, Phase::Aggregating] {
            scan.status.phase = Some(phase);
            assert_eq!(step(&scan, NOW), Step::Run);
        }
    }

    #[test]
    fn settings_are_read_as_users_write_them() {
        let mut scan = scan();
        (scan.spec.scan_type, scan.spec.settings.timeout) = ("platform".into(), "0s".into());
        assert_eq!(validate(&scan), Ok(Valid { scan_type: ScanType::Platform, timeout: None }));
        for timeout in ["30", "-1m", "soon"] {
            scan.spec.settings.timeout = timeout.into();
            assert_eq!(validate(&scan).unwrap_err().0, "InvalidTimeout", "{timeout}");
        }
        assert_eq!(["1Gi", "1.5G", "1e9", "1GB", "big"].map(is_quantity), [true, true, true, false, false]);
    }
}

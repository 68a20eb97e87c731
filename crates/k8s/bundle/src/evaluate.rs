//! Runs a task's checks, and puts the verdicts in the API's terms.

use std::sync::atomic::{AtomicBool, Ordering};

use stanchion_crds::protocol::{self, Check, ScanTask};
use stanchion_crds::{CheckStatus, keys};
use stanchion_model::{Evidence, Finding, Verdict};
use stanchion_oval::{Collection, Collector, Detail, Flag, Query, SystemInfo};
use stanchion_probes::{Probes, System};
use stanchion_scap::{Content, Plan, Request, ResultWriter, Scan, Tailoring};

pub fn with_plan<T>(
    content: &Content,
    task: &ScanTask,
    work: impl FnOnce(&Plan) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let tailoring = task.tailoring.clone().map(|xml| Tailoring::from_bytes(keys::TAILORING_FILE, xml.into()));
    let tailoring = tailoring.transpose()?;
    let request = Request {
        profile: Some(task.profile.clone()),
        tailoring: tailoring.as_ref().map(Tailoring::element),
        rules: task.rule.iter().cloned().collect(),
        ..Request::default()
    };
    work(&crate::selection::plan(content, request)?)
}

pub struct Evaluated {
    /// One for each selected rule.
    pub checks: Vec<Check>,
    /// The packed ARF; empty unless the task keeps it.
    pub raw: Vec<u8>,
}

/// `target` names the system in the ARF.
pub fn evaluate(plan: &Plan, system: &System, target: &str, task: &ScanTask) -> anyhow::Result<Evaluated> {
    let probes = system.probes();
    conclude(plan, plan.scan(&probes)?, &probes, target, task)
}

/// As [`evaluate`], but it fails soon after `stopped` is set. It is for a system of supplied files: on a disk,
/// its queries would not share one walk.
pub fn evaluate_until(
    plan: &Plan,
    system: &System,
    target: &str,
    task: &ScanTask,
    stopped: &AtomicBool,
) -> anyhow::Result<Evaluated> {
    let probes = system.probes();
    let scan = plan.scan(&Stoppable { probes: &probes, stopped })?;
    anyhow::ensure!(!stopped.load(Ordering::Relaxed), STOPPED);
    conclude(plan, scan, &probes, target, task)
}

const STOPPED: &str = "the scan was stopped";

struct Stoppable<'a> {
    probes: &'a dyn Collector,
    stopped: &'a AtomicBool,
}

impl Collector for Stoppable<'_> {
    fn collect(&self, queries: &[Query]) -> Vec<Collection> {
        let answer = |query| match self.stopped.load(Ordering::Relaxed) {
            true => vec![Collection::flagged(Flag::Error, STOPPED.to_owned())],
            false => self.probes.collect(std::slice::from_ref(query)),
        };
        queries.iter().flat_map(answer).collect()
    }
}

fn conclude(
    plan: &Plan,
    scan: Scan,
    probes: &Probes,
    target: &str,
    task: &ScanTask,
) -> anyhow::Result<Evaluated> {
    let findings: Vec<_> = scan.findings().collect();
    let mut checks: Vec<_> = findings.chunk_by(|a, b| a.id == b.id).map(check).collect();
    for check in checks.iter_mut().filter(|check| check.status == CheckStatus::Fail) {
        let rule = plan.benchmark().and_then(|benchmark| benchmark.item(&check.rule));
        if rule.is_some_and(|rule| crate::rule::object_fixes(rule).next().is_some()) {
            check.objected = crate::node_files::objected_lines(probes, scan.objections(&check.rule));
        }
    }
    if !task.keep_raw {
        return Ok(Evaluated { checks, raw: Vec::new() });
    }

    let info = SystemInfo { host_name: target.into(), id: task.cluster_id.clone(), ..probes.system_info() };
    let writer = ResultWriter::new(&scan, &info, Detail::Full);
    let mut before = Vec::new();
    writer.arf_before_content(&mut before)?;
    let raw = stanchion_results::pack(&before, |out| writer.arf_after_content(out))?;
    Ok(Evaluated { checks, raw })
}

/// A rule with several parts takes the worst of their statuses.
pub(crate) fn check(parts: &[&Finding]) -> Check {
    let rank = |status: &CheckStatus| (*status == CheckStatus::NotApplicable, *status);
    let worst = parts.iter().map(|part| status(part.result)).min_by_key(rank).unwrap_or_default();
    let telling = parts.iter().filter(|part| worst != CheckStatus::Pass && status(part.result) == worst);
    let lines =
        telling.flat_map(|part| part.reason.clone().into_iter().chain(part.evidence.iter().map(line)));
    Check {
        rule: parts[0].id.clone(),
        status: worst,
        findings: protocol::bound_findings(lines.collect()),
        objected: Vec::new(),
    }
}

/// Each part is shortened by itself, so that a long pattern cannot push out what was seen.
fn line(evidence: &Evidence) -> String {
    const SHOWN: usize = 3;
    let short = |text: &String, share| protocol::clip(text.clone(), protocol::MAX_FINDING_BYTES / share);
    let shortened = Evidence {
        subject: short(&evidence.subject, 3),
        expected: short(&evidence.expected, 4),
        seen: evidence.seen.iter().take(SHOWN).map(|seen| short(seen, 8)).collect(),
        more: evidence.more + evidence.seen.len().saturating_sub(SHOWN),
        ..evidence.clone()
    };
    shortened.to_string()
}

fn status(verdict: Verdict) -> CheckStatus {
    match verdict {
        Verdict::Pass => CheckStatus::Pass,
        Verdict::Fail => CheckStatus::Fail,
        Verdict::Error | Verdict::Unknown => CheckStatus::Error,
        Verdict::NotChecked => CheckStatus::Manual,
        Verdict::Informational => CheckStatus::Info,
        Verdict::NotApplicable | Verdict::NotSelected => CheckStatus::NotApplicable,
    }
}

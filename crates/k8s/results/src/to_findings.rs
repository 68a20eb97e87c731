//! Reads check results, remediations and run records back into the findings model.

use std::collections::HashMap;

use kube::ResourceExt;
use stanchion_crds::*;
use stanchion_model::{
    ContentSource, Finding, FixInfo, Report, RuleInfo, Severity, Target, TargetKind, Verdict, clip,
};

use crate::from_findings::MAX_LINE_BYTES;
use crate::{RuleRecord, RunRecord};

const ALL_NODES: &str = "all nodes";
const CLUSTER: &str = "cluster";

/// Makes a report for each node of a run. Pass `results` only if they are from that run; they add the evidence.
pub fn reports(record: &RunRecord, results: &[ComplianceCheckResult]) -> Vec<Report> {
    let results: HashMap<_, _> = results.iter().map(|result| (&result.id, result)).collect();
    let target = |kind, name: &str| Target::new(kind, name.into(), record.cluster_id.clone());
    let targets = match record.nodes.is_empty() {
        true => vec![target(TargetKind::Cluster, CLUSTER)],
        false => record.nodes.iter().map(|node| target(TargetKind::Host, node)).collect(),
    };
    let mut findings = vec![Vec::with_capacity(record.rules.len()); targets.len()];
    for rule in &record.rules {
        for (position, status) in rule.statuses(targets.len()).into_iter().enumerate() {
            let result = results.get(&rule.id).copied();
            findings[position].push(to_finding(rule, status, &targets[position].name, result));
        }
    }
    let report = |(target, findings)| Report {
        scanner_version: record.scanner_version.clone(),
        ..Report::new(target, record.content.clone(), record.started..record.finished, findings)
    };
    targets.into_iter().zip(findings).map(report).collect()
}

/// Makes one target's finding for a rule, with the evidence that the check result has for that target.
fn to_finding(
    rule: &RuleRecord,
    status: CheckStatus,
    target: &str,
    result: Option<&ComplianceCheckResult>,
) -> Finding {
    let exception = rule.exception.clone().filter(|_| status == CheckStatus::Manual);
    let verdict = if exception.is_some() { Verdict::Fail } else { status.verdict() };
    let mut finding = Finding {
        title: rule.title.clone(),
        severity: Severity::named(&rule.severity).unwrap_or_default(),
        exception,
        ..Finding::new(&rule.id, verdict)
    };
    // The evidence of such a result only repeats its first objects.
    if let Some(result) =
        result.filter(|result| finding.result == Verdict::Fail && !result.objects.is_empty())
    {
        finding.objects = result.objects.clone();
        let unlisted = result.object_count - result.objects.len() as i64;
        finding.reason =
            (unlisted > 0).then(|| format!("{unlisted} more fail; `stanchion scan --cluster` lists all."));
        return finding;
    }
    let groups: Vec<_> = result
        .into_iter()
        .flat_map(|result| &result.evidence)
        .filter(|group| group.status == status)
        .collect();
    // Evidence names only the first nodes of each group.
    let unnamed: Vec<_> = groups.iter().filter(|group| group.node_count > group.nodes.len() as i64).collect();
    match (groups.iter().find(|group| group.nodes.iter().any(|node| node == target)), &unnamed[..]) {
        _ if matches!(target, ALL_NODES | CLUSTER) => add_evidence(&mut finding, &groups),
        (Some(group), _) | (None, &[group]) => add_evidence(&mut finding, &[group]),
        (None, []) => {}
        (None, _) => finding.reason = Some("The evidence for this node is only in the raw results.".into()),
    }
    finding
}

/// Adds the groups' tests to the finding, and their other lines as its reason.
fn add_evidence(finding: &mut Finding, groups: &[&Evidence]) {
    finding.evidence = groups.iter().flat_map(|group| group.tests.clone()).collect();
    let repeats: Vec<_> =
        finding.evidence.iter().map(|test| clip(test.to_string(), MAX_LINE_BYTES)).collect();
    let lines = groups.iter().flat_map(|group| &group.findings).filter(|line| !repeats.contains(line));
    stanchion_import::add_explanation(finding, lines);
}

/// Makes a record for results that have none, such as the Compliance Operator's. All nodes are one target.
pub fn record_from_results(scan: &ComplianceScan, results: &[ComplianceCheckResult]) -> RunRecord {
    let rule = |result: &ComplianceCheckResult| RuleRecord {
        id: result.id.clone(),
        title: result.description.lines().next().unwrap_or_default().into(),
        severity: result.severity.clone(),
        status: worst_status(result),
        exception: result.exception.clone(),
        ..RuleRecord::default()
    };
    let scanned =
        results.iter().filter_map(|result| result.annotations().get(keys::LAST_SCANNED)?.parse().ok()).min();
    let started = scanned.or(scan.status.start_timestamp).unwrap_or_default();
    let is_latest = Some(started) == scan.status.start_timestamp;
    let is_node_scan = ScanType::parse(&scan.spec.scan_type) != Some(ScanType::Platform);
    let tailoring = scan.spec.tailoring_config_map.as_ref();
    RunRecord {
        started,
        finished: scan.status.end_timestamp.filter(|_| is_latest).unwrap_or(started),
        scanner_version: "unknown".into(),
        content: ContentSource {
            file: scan.spec.content.clone(),
            profile: Some(scan.spec.profile.clone()),
            digest: Some(scan.status.content_digest.clone()).filter(|digest| is_latest && !digest.is_empty()),
            tailoring_file: tailoring.map(|map| format!("ConfigMap {}", map.name)),
            ..ContentSource::default()
        },
        nodes: Vec::from_iter(is_node_scan.then(|| ALL_NODES.into())),
        rules: results.iter().map(rule).collect(),
        ..RunRecord::default()
    }
}

/// Returns a result's status, with INCONSISTENT turned into FAIL if any node failed.
fn worst_status(result: &ComplianceCheckResult) -> CheckStatus {
    let says_fail = |key| {
        result.annotations().get(key).is_some_and(|list| list.split([',', ':']).any(|word| word == "FAIL"))
    };
    let any_failed = says_fail(keys::INCONSISTENT_SOURCE) || says_fail(keys::MOST_COMMON_STATUS);
    if result.status == CheckStatus::Inconsistent && any_failed { CheckStatus::Fail } else { result.status }
}

/// Describes a result's rule for a report, with the fixes of the remediations that the result owns.
pub fn rule_info(result: &ComplianceCheckResult, remediations: &[ComplianceRemediation]) -> RuleInfo {
    let is_own = |remediation: &&ComplianceRemediation| {
        remediation.owner_references().iter().any(|owner| Some(&owner.name) == result.metadata.name.as_ref())
    };
    let has_passed = result.status == CheckStatus::Pass;
    RuleInfo {
        description: result.description.split_once('\n').map_or("", |(_, text)| text).into(),
        rationale: result.rationale.clone(),
        instructions: if has_passed { String::new() } else { result.instructions.clone() },
        warnings: result.warnings.clone(),
        controls: stanchion_render::standards::annotated_controls(result.annotations()),
        fixes: remediations.iter().filter(is_own).map(fix_info).collect(),
        ..RuleInfo::default()
    }
}

fn fix_info(remediation: &ComplianceRemediation) -> FixInfo {
    let (spec, status) = (&remediation.spec, &remediation.status);
    let fix =
        stanchion_render::readable(&remediation.name_any(), &spec.current.object.clone().unwrap_or_default());
    let outdated =
        spec.outdated.object.as_ref().map(|_| "An older version of this fix is in force.".to_owned());
    FixInfo {
        state: Some(status.application_state.to_string()),
        problem: Some(status.error_message.clone())
            .filter(|message| !message.is_empty())
            .or(outdated)
            .or(fix.problem),
        ..fix
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(nodes: &[&str], node_count: i64, line: &str) -> Evidence {
        let nodes = nodes.iter().map(|&node| node.into()).collect();
        Evidence {
            status: CheckStatus::Fail,
            nodes,
            node_count,
            findings: vec![line.into()],
            tests: Vec::new(),
        }
    }

    #[test]
    fn an_excepted_result_without_a_record_is_still_a_failure() {
        let exception = stanchion_model::Exception {
            name: "e".into(),
            reason: "accepted".into(),
            expires: Default::default(),
        };
        let results = [ComplianceCheckResult {
            status: CheckStatus::Manual,
            exception: Some(exception),
            ..Default::default()
        }];
        let found = reports(&record_from_results(&ComplianceScan::default(), &results), &results);
        assert_eq!((found[0].findings[0].result, found[0].excepted()), (Verdict::Fail, 1));
    }

    #[test]
    fn a_node_is_never_given_anothers_evidence() {
        let rule = RuleRecord { status: CheckStatus::Fail, ..RuleRecord::default() };
        let reason = |node, evidence| {
            let result = ComplianceCheckResult { evidence, ..Default::default() };
            to_finding(&rule, CheckStatus::Fail, node, Some(&result)).reason.unwrap()
        };
        assert_eq!(reason("b", vec![group(&["a"], 30, "one"), group(&["b"], 1, "two")]), "two");
        assert_eq!(reason("z", vec![group(&["a"], 30, "one"), group(&["b"], 1, "two")]), "one");
        assert!(
            reason("z", vec![group(&["a"], 30, "one"), group(&["b"], 30, "two")]).contains("raw results")
        );
    }
}

//! Keeps each run's verdicts for `stanchion report` and `stanchion diff`.

use anyhow::{Context as _, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use stanchion_bundle::{CheckTemplate, Checklist};
use stanchion_crds::{CheckStatus, ComplianceScan};
use stanchion_model::ContentSource;
use stanchion_protocol::ScanTask;
use stanchion_results::{RuleRecord, RunRecord};

use super::policy_report;
use crate::context::{Context, now};
use crate::objects;
use crate::tally::Outcome;

/// Keeps the run and, if the operator is asked to, publishes its PolicyReport. Neither can fail the scan:
/// what went wrong comes back as warnings. `nodes` are sorted, and are those that the outcomes speak for.
pub async fn publish(
    context: &Context,
    scan: &ComplianceScan,
    task: &ScanTask,
    checklist: &Checklist,
    outcomes: &[Option<Outcome>],
    nodes: Vec<String>,
) -> Vec<String> {
    let content = ContentSource {
        digest: Some(task.content_digest.clone()),
        tailoring_file: scan.spec.tailoring_config_map.as_ref().map(|map| format!("ConfigMap {}", map.name)),
        tailoring_digest: task.tailoring.as_ref().map(|xml| stanchion_model::sha256(xml.as_bytes())),
        ..checklist.source.clone()
    };
    let checks = checklist.checks.iter().zip(outcomes);
    let rules = checks.filter_map(|(check, outcome)| Some(rule_record(check, outcome.as_ref()?, &nodes)));
    let record = RunRecord {
        version: RunRecord::VERSION,
        index: scan.status.current_index,
        started: scan.status.start_timestamp.unwrap_or_else(now),
        finished: now(),
        scanner_version: env!("CARGO_PKG_VERSION").into(),
        content,
        cluster_id: task.cluster_id.clone(),
        rules: rules.collect(),
        nodes,
    };
    let stored = store_record(context, scan, &record).await;
    let mut written = vec![stored.context("The run was not recorded for reports")];
    if context.settings.policy_reports {
        let published = policy_report::publish(context, scan, &record, outcomes).await;
        written.push(published.context("The PolicyReport was not written"));
    }
    written.iter().filter_map(|written| written.as_ref().err()).map(objects::describe).collect()
}

fn rule_record(check: &CheckTemplate, outcome: &Outcome, nodes: &[String]) -> RuleRecord {
    let mut rule = RuleRecord {
        id: check.result.id.clone(),
        title: check.result.description.lines().next().unwrap_or_default().into(),
        severity: check.result.severity.clone(),
        // With no majority every node is listed in `others`, so this status applies to none.
        status: match outcome.status {
            CheckStatus::Inconsistent => outcome.most_common.unwrap_or(CheckStatus::Error),
            status => status,
        },
        exception: outcome.exception.as_ref().or(outcome.node_exception.as_ref()).cloned(),
        ..RuleRecord::default()
    };
    for (node, status) in &outcome.outliers {
        rule.others.entry(*status).or_default().extend(nodes.binary_search(node));
    }
    rule
}

async fn store_record(context: &Context, scan: &ComplianceScan, record: &RunRecord) -> anyhow::Result<()> {
    let (maps, name) = (context.api::<ConfigMap>(), RunRecord::config_map(&scan.name_any()));
    let mut map = ConfigMap { metadata: objects::child_of(scan, name.clone()), ..ConfigMap::default() };
    if let Some(old) = maps.get_opt(&name).await? {
        let owner = objects::controller_of(&old).filter(|owner| owner.kind == "ComplianceScan");
        ensure!(owner.is_some(), "the ConfigMap {name} is not this scan's; delete or rename it");
        // The runs of an earlier scan of this name are not this one's history.
        match owner.map(|owner| &owner.uid) == scan.metadata.uid.as_ref() {
            true => map = old,
            false => map.metadata.resource_version = old.resource_version(),
        }
    }
    record.store(map.binary_data.get_or_insert_default())?;
    objects::put(&maps, &map).await.with_context(|| format!("cannot write the ConfigMap {name}"))?;
    Ok(())
}

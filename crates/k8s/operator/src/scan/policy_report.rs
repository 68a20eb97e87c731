//! A scan's results as a `wgpolicyk8s.io` PolicyReport, for the dashboards that read those.

use std::collections::BTreeMap;

use anyhow::{anyhow, ensure};
use itertools::Itertools;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use stanchion_crds::{CheckStatus, ComplianceScan, keys, names};
use stanchion_model::clip;
use stanchion_results::{RuleRecord, RunRecord};

use crate::context::Context;
use crate::objects;
use crate::tally::Outcome;

/// What the messages and node names of all results share. An object in etcd holds 1.5 MiB.
const BUDGET_BYTES: usize = 500 << 10;
/// The size of a reference to a node, besides the name.
const REFERENCE_BYTES: usize = 50;
const RESULTS: [&str; 5] = ["fail", "error", "warn", "pass", "skip"];

/// Creates or replaces the scan's PolicyReport. `outcomes` has one entry for each of the record's rules.
pub async fn publish(
    context: &Context,
    scan: &ComplianceScan,
    record: &RunRecord,
    outcomes: &[Option<Outcome>],
) -> anyhow::Result<()> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("wgpolicyk8s.io", "v1alpha2", "PolicyReport"));
    let api =
        Api::<DynamicObject>::namespaced_with(context.client.clone(), &context.settings.namespace, &kind);
    let name = names::child("stanchion", &scan.name_any());
    let mut report =
        DynamicObject::new(&name, &kind).data(report_body(scan, record, outcomes.iter().flatten()));
    report.metadata = objects::child_of(scan, name.clone());
    report.labels_mut().extend(super::result::scan_labels(scan));
    report.labels_mut().insert("app.kubernetes.io/managed-by".into(), "stanchion".into());
    let written = match api.get_metadata_opt(&name).await? {
        Some(old) => {
            ensure!(old.labels().contains_key(keys::SCAN_NAME), "the PolicyReport {name} is someone else's");
            report.metadata.resource_version = old.resource_version();
            api.replace(&name, &PostParams::default(), &report).await
        }
        None => api.create(&PostParams::default(), &report).await,
    };
    written.map(drop).map_err(|error| match objects::has_code(&error, 404) {
        true => anyhow!("the cluster does not serve wgpolicyk8s.io/v1alpha2; install the PolicyReport CRD"),
        false => error.into(),
    })
}

fn result_of(status: CheckStatus) -> &'static str {
    match status {
        CheckStatus::Pass => "pass",
        CheckStatus::Fail => "fail",
        CheckStatus::Info | CheckStatus::Manual => "warn",
        CheckStatus::NotApplicable => "skip",
        _ => "error",
    }
}

/// Builds the summary and one result for each rule: the worst on any node, with the nodes that fail.
fn report_body<'o>(
    scan: &ComplianceScan,
    record: &RunRecord,
    outcomes: impl Iterator<Item = &'o Outcome>,
) -> Value {
    let share = (BUDGET_BYTES / 2 / record.rules.len().max(1)).max(16);
    let mut summary = BTreeMap::from(RESULTS.map(|result| (result, 0)));
    let result = |(rule, outcome): (&RuleRecord, &Outcome)| {
        let statuses = rule.statuses(record.nodes.len().max(1));
        let worst =
            RESULTS.into_iter().find(|result| statuses.iter().any(|status| result_of(*status) == *result));
        let worst = worst.unwrap_or("error");
        *summary.entry(worst).or_default() += 1;
        let worst_evidence = outcome.evidence.iter().filter(|evidence| result_of(evidence.status) == worst);
        let first_finding = worst_evidence.flat_map(|evidence| &evidence.findings).take(1);
        let message = [&rule.title].into_iter().chain(first_finding).join(": ");
        let mut result = json!({
            "source": "Stanchion",
            "category": scan.name_any(),
            "policy": names::slug(&rule.id),
            "result": worst,
            "scored": worst != "warn",
            "message": clip(message, share),
            "timestamp": {"seconds": record.finished.as_second(), "nanos": 0},
            "properties": {"id": rule.id, "status": outcome.status},
        });
        // Older versions of the CRD allow no other.
        if matches!(rule.severity.as_str(), "low" | "medium" | "high") {
            result["severity"] = rule.severity.as_str().into();
        }
        if matches!(worst, "fail" | "error") && !record.nodes.is_empty() {
            let nodes = record.nodes.iter().zip(statuses).filter(|(_, status)| result_of(*status) == worst);
            let (nodes, mut size) = (nodes.map(|(node, _)| node).collect::<Vec<_>>(), 0);
            result["properties"]["nodes"] = format!("{} of {}", nodes.len(), record.nodes.len()).into();
            let fitting = nodes.into_iter().take_while(|node| {
                size += node.len() + REFERENCE_BYTES;
                size <= share
            });
            result["resources"] =
                fitting.map(|node| json!({"apiVersion": "v1", "kind": "Node", "name": node})).collect();
        }
        result
    };
    let results: Value = record.rules.iter().zip(outcomes).map(result).collect();
    Value::from_iter([("summary", json!(summary)), ("results", results)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_cluster_fits_in_one_object_and_its_worst_node_counts() {
        let rule = RuleRecord {
            id: "xccdf_org.ssgproject.content_rule_audit_rules_unsuccessful_file_modification".into(),
            title: "t".repeat(2000),
            status: CheckStatus::Pass,
            others: [(CheckStatus::Fail, Vec::from_iter(1..500))].into(),
            ..RuleRecord::default()
        };
        let nodes = (0..500).map(|index| format!("ip-10-0-{index}.eu-west-1.compute.internal")).collect();
        let record = RunRecord { nodes, rules: vec![rule; 1500], ..RunRecord::default() };
        let report_body =
            report_body(&ComplianceScan::default(), &record, std::iter::repeat(&Outcome::default()));
        assert!(report_body.to_string().len() < 1 << 20);
        assert_eq!(
            report_body["summary"],
            json!({"fail": 1500, "error": 0, "warn": 0, "pass": 0, "skip": 0})
        );
        assert_eq!(report_body["results"][0]["properties"]["nodes"], "499 of 500");
    }
}

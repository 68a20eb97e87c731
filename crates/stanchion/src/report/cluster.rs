//! Reads a scan's runs from its check results, its remediations and the operator's run records.

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, ResourceExt};
use stanchion_crds::{ComplianceCheckResult, ComplianceRemediation, ComplianceScan, Phase, keys};
use stanchion_report::{Runs, Scan};
use stanchion_results::{self as results, RunRecord};

use crate::objects::{self, ObjectName};

/// Reads the runs of each scan of a scan, suite or binding. It is an error if none has results.
pub async fn read(client: &Client, subject: &ObjectName) -> anyhow::Result<Vec<Runs>> {
    let mut all = Vec::new();
    for scan in subject.scans(client).await? {
        all.push(read_runs(client, &scan).await.with_context(|| format!("scan {}", scan.name_any()))?);
    }
    let ObjectName { kind, name } = subject;
    let warnings = all.iter().flat_map(|runs| &runs.latest.warnings);
    ensure!(
        all.iter().any(|runs| !runs.latest.reports.is_empty()),
        "{kind} {name} has no results yet; `stanchion status` shows how far it is{}",
        warnings.map(|warning| format!("\n{warning}")).collect::<String>()
    );
    Ok(all)
}

async fn read_runs(client: &Client, scan: &ComplianceScan) -> anyhow::Result<Runs> {
    let (name, status) = (scan.name_any(), &scan.status);
    ensure!(
        status.phase != Some(Phase::Aggregating),
        "it is writing its results; try again in a few seconds"
    );
    let results: Vec<ComplianceCheckResult> = objects::list_for_scan(client, &name).await?;
    let remediations: Vec<ComplianceRemediation> = objects::list_for_scan(client, &name).await?;
    let mut warnings: Vec<_> = status.warnings.lines().map(str::to_owned).collect();
    if !status.errormsg.is_empty() {
        warnings.push(format!("The latest run ended in an error: {}", status.errormsg));
    }
    let mut records = read_run_records(client, scan).await.unwrap_or_else(|error| {
        warnings.push(format!("The record of its runs cannot be read: {error:#}"));
        Vec::new()
    });

    let produced_results = |record: &RunRecord| {
        let started = record.started.to_string();
        results.iter().all(|result| result.annotations().get(keys::LAST_SCANNED) == Some(&started))
    };
    let stored = records.pop_if(|record| produced_results(record));
    let was_recorded = stored.is_some();
    let record =
        stored.or_else(|| (!results.is_empty()).then(|| results::record_from_results(scan, &results)));
    match record.as_ref().map(|record| record.started) {
        None => warnings.push("It has no results.".into()),
        started if started == status.start_timestamp => {}
        Some(started) => {
            warnings.push(format!("These results are from the run of {started}; a later one has given none."))
        }
    }
    if record.is_some() && !was_recorded {
        // A rebuilt record does not name its targets, so it cannot be compared with the stored ones.
        records.clear();
        warnings.push(
            "The operator kept no record of this run, so nodes are not told apart. Run the scan again."
                .into(),
        );
    }

    // If the cluster's id is unknown, the scan's UID distinguishes these nodes from another cluster's.
    let scan_id = scan.uid().map(|uid| format!("scan:{uid}"));
    let record = record.map(|record| RunRecord { cluster_id: record.cluster_id.or(scan_id), ..record });
    let reports = record.map(|record| results::reports(&record, &results)).unwrap_or_default();
    let info =
        |result: &ComplianceCheckResult| (result.id.clone(), results::rule_info(result, &remediations));
    let latest =
        Scan { name, warnings, rules: results.iter().map(info).collect(), reports, ..Scan::default() };
    Ok(Runs { latest, earlier: Box::new(records.into_iter().map(|record| results::reports(&record, &[]))) })
}

/// Reads the run records from the ConfigMap that the scan owns, oldest first.
async fn read_run_records(client: &Client, scan: &ComplianceScan) -> anyhow::Result<Vec<RunRecord>> {
    let map: Option<ConfigMap> = objects::find(client, &RunRecord::config_map(&scan.name_any())).await?;
    let owned = map.filter(|map| {
        map.owner_references().iter().any(|owner| Some(&owner.uid) == scan.metadata.uid.as_ref())
    });
    let runs = owned.and_then(|map| map.binary_data).unwrap_or_default();
    runs.values().map(|run| Ok(RunRecord::open(&run.0)?)).collect()
}

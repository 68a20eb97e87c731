//! A scan's runs, from its check results, its remediations and the operator's record of its runs.

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, ResourceExt};
use stanchion_crds::{ComplianceCheckResult, ComplianceRemediation, ComplianceScan, Phase, keys};
use stanchion_report::{Runs, Scan};
use stanchion_results::{self as results, RunRecord};

use crate::objects::{self, Named};

pub async fn read(client: &Client, named: &Named) -> anyhow::Result<Vec<Runs>> {
    let mut all = Vec::new();
    for scan in named.scans(client).await? {
        all.push(runs(client, &scan).await.with_context(|| format!("scan {}", scan.name_any()))?);
    }
    ensure!(
        all.iter().any(|runs| !runs.latest.reports.is_empty()),
        "{} {} has no results yet; `stanchion status` shows how far it is{}",
        named.kind.word(),
        named.name,
        all.iter().flat_map(|runs| &runs.latest.warnings).map(|it| format!("\n{it}")).collect::<String>()
    );
    Ok(all)
}

async fn runs(client: &Client, scan: &ComplianceScan) -> anyhow::Result<Runs> {
    let (name, status) = (scan.name_any(), &scan.status);
    ensure!(
        status.phase != Some(Phase::Aggregating),
        "it is writing its results; try again in a few seconds"
    );
    let results: Vec<ComplianceCheckResult> = objects::of_scan(client, &name).await?;
    let remediations: Vec<ComplianceRemediation> = objects::of_scan(client, &name).await?;
    let mut warnings: Vec<_> = status.warnings.lines().map(str::to_owned).collect();
    if !status.errormsg.is_empty() {
        warnings.push(format!("The latest run ended in an error: {}", status.errormsg));
    }
    let mut records = records(client, scan).await.unwrap_or_else(|error| {
        warnings.push(format!("The record of its runs cannot be read: {error:#}"));
        Vec::new()
    });

    let is_behind = |record: &RunRecord| {
        let started = record.started.to_string();
        results.iter().all(|result| result.annotations().get(keys::LAST_SCANNED) == Some(&started))
    };
    let (record, recorded) = match records.pop_if(|record| is_behind(record)) {
        Some(record) => (Some(record), true),
        None => ((!results.is_empty()).then(|| results::record_from_results(scan, &results)), false),
    };
    match &record {
        None => warnings.push("It has no results.".into()),
        Some(record) if Some(record.started) != status.start_timestamp => {
            warnings.push(format!(
                "These results are from the run of {}; a later one has given none.",
                record.started
            ));
        }
        Some(_) => {}
    }
    if record.is_some() && !recorded {
        // Its targets are not theirs, so nothing could be compared.
        records.clear();
        warnings.push(
            "The operator kept no record of this run, so nodes are not told apart. Run the scan again."
                .into(),
        );
    }

    // Without the cluster's id, the scan's own still tells these nodes from another cluster's.
    let scan_id = scan.uid().map(|uid| format!("scan:{uid}"));
    let record = record.map(|record| RunRecord { cluster_id: record.cluster_id.or(scan_id), ..record });
    let reports = record.map(|record| results::reports(&record, &results)).unwrap_or_default();
    let info =
        |result: &ComplianceCheckResult| (result.id.clone(), results::rule_info(result, &remediations));
    let latest =
        Scan { name, warnings, rules: results.iter().map(info).collect(), reports, ..Scan::default() };
    Ok(Runs { latest, earlier: Box::new(records.into_iter().map(|record| results::reports(&record, &[]))) })
}

/// The oldest first.
async fn records(client: &Client, scan: &ComplianceScan) -> anyhow::Result<Vec<RunRecord>> {
    let map: Option<ConfigMap> = objects::find(client, &RunRecord::config_map(&scan.name_any())).await?;
    let own = map.filter(|map| {
        map.owner_references().iter().any(|owner| Some(&owner.uid) == scan.metadata.uid.as_ref())
    });
    own.and_then(|map| map.binary_data)
        .unwrap_or_default()
        .values()
        .map(|run| Ok(RunRecord::open(&run.0)?))
        .collect()
}

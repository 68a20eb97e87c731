//! Each scan with its suite, and the bindings and suites that have no scan to show.

use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;
use jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use stanchion_crds::*;

use crate::objects::{Namespaced, list_all};
use crate::terminal::{self, Escaped};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    suite: String,
    scan: String,
    phase: String,
    result: String,
    finished: Option<Timestamp>,
    /// Counts, by status and by state.
    checks: BTreeMap<String, usize>,
    remediations: BTreeMap<String, usize>,
    problem: String,
}

async fn list_in_namespace<K: Namespaced>(client: &Client) -> kube::Result<Vec<K>> {
    list_all(&Api::default_namespaced(client.clone()), "").await
}

/// Builds a row for each scan, and for each suite or binding that has a problem or no scan.
pub async fn read(client: &Client) -> kube::Result<Vec<Row>> {
    let (results, everything) =
        (Api::<ComplianceCheckResult>::default_namespaced(client.clone()), ListParams::default());
    let (bindings, suites, scans, remediations, results) = tokio::try_join!(
        list_in_namespace::<ScanSettingBinding>(client),
        list_in_namespace::<ComplianceSuite>(client),
        list_in_namespace::<ComplianceScan>(client),
        list_in_namespace::<ComplianceRemediation>(client),
        results.list_metadata(&everything),
    )?;
    let label = |labels: &BTreeMap<String, String>, key| labels.get(key).cloned().unwrap_or_default();
    let row = |scan: &ComplianceScan| Row {
        suite: label(scan.labels(), keys::SUITE),
        scan: scan.name_any(),
        phase: scan.status.phase.unwrap_or_default().into(),
        result: scan.status.result.unwrap_or_default().into(),
        finished: scan.status.end_timestamp,
        problem: match scan.status.errormsg.as_str() {
            "" => scan.status.warnings.clone(),
            error => error.into(),
        },
        ..Row::default()
    };
    let mut by_scan: BTreeMap<_, _> = scans.iter().map(|scan| (scan.name_any(), row(scan))).collect();
    for labels in results.items.iter().map(ResourceExt::labels) {
        if let Some(row) = by_scan.get_mut(&label(labels, keys::SCAN_NAME)) {
            *row.checks.entry(label(labels, keys::CHECK_STATUS)).or_default() += 1;
        }
    }
    for remediation in &remediations {
        if let Some(row) = by_scan.get_mut(&label(remediation.labels(), keys::SCAN_NAME)) {
            *row.remediations.entry(remediation.status.application_state.into()).or_default() += 1;
        }
    }

    let mut rows: Vec<_> = by_scan.into_values().collect();
    for suite in &suites {
        let (name, status) = (suite.name_any(), &suite.status);
        if !status.error_message.is_empty() || rows.iter().all(|row| row.suite != name) {
            let (phase, problem) = (status.phase.unwrap_or_default().into(), status.error_message.clone());
            rows.push(Row { suite: name, phase, problem, ..Row::default() });
        }
    }
    for binding in bindings.iter().filter(|binding| binding.status.phase != Some(BindingPhase::Ready)) {
        let problem =
            binding.status.conditions.get("Ready").map(|ready| ready.message.clone()).unwrap_or_default();
        let phase = binding.status.phase.unwrap_or_default().into();
        rows.push(Row { suite: binding.name_any(), phase, problem, ..Row::default() });
    }
    rows.sort_by(|a, b| (&a.suite, &a.scan).cmp(&(&b.suite, &b.scan)));
    Ok(rows)
}

pub fn write(rows: &[Row], out: &mut dyn Write) -> io::Result<()> {
    let or_dash = |text: &str| if text.is_empty() { "-".to_owned() } else { text.to_owned() };
    let counts = |counts: &BTreeMap<String, usize>| {
        or_dash(&counts.iter().map(|(word, count)| format!("{count} {word}")).join(", "))
    };
    let cells = |row: &Row| {
        let finished = row.finished.map(|time| time.to_string()).unwrap_or_default();
        let [suite, scan, phase, result, finished] =
            [&row.suite, &row.scan, &row.phase, &row.result, &finished].map(|cell| or_dash(cell));
        [suite, scan, phase, result, finished, counts(&row.checks), counts(&row.remediations)]
    };
    let header = ["SUITE", "SCAN", "PHASE", "RESULT", "FINISHED", "CHECKS", "REMEDIATIONS"];
    terminal::write_table(header, &rows.iter().map(cells).collect::<Vec<_>>(), out)?;
    for row in rows {
        let name = if row.scan.is_empty() { &row.suite } else { &row.scan };
        for line in row.problem.lines().take(3) {
            writeln!(out, "  {}: {}", Escaped(name), Escaped(line))?;
        }
    }
    Ok(())
}

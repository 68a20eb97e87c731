//! Arranges a run's findings as a table, with a row for each rule and a column for each target.

use std::collections::HashMap;

use stanchion_model::{Finding, Report};

pub(crate) use stanchion_model::count;

use crate::Status;

/// One rule's findings on every target.
pub(crate) struct Row<'r> {
    pub worst: &'r Finding,
    /// A cell for each report. It is `None` if that target's scan did not have the rule.
    pub cells: Vec<Option<&'r Finding>>,
}

/// Returns a row for each rule, in the order in which the rules first appear.
pub(crate) fn rows(reports: &[Report]) -> Vec<Row<'_>> {
    let (mut rows, mut positions) = (Vec::<Row>::new(), HashMap::new());
    for (target, report) in reports.iter().enumerate() {
        for (key, finding) in keyed(report) {
            let position = *positions.entry(key).or_insert(rows.len());
            if position == rows.len() {
                rows.push(Row { worst: finding, cells: vec![None; reports.len()] });
            }
            let row = &mut rows[position];
            row.cells[target] = Some(finding);
            if Status::of(finding) < row.status() {
                row.worst = finding;
            }
        }
    }
    rows
}

impl Row<'_> {
    /// Returns the rule's worst status on any target.
    pub fn status(&self) -> Status {
        Status::of(self.worst)
    }

    pub fn statuses(&self) -> impl Iterator<Item = Option<Status>> {
        self.cells.iter().map(|cell| cell.map(Status::of))
    }

    /// Whether every target has the rule, with the same status.
    pub fn is_uniform(&self) -> bool {
        self.statuses().all(|status| status == Some(self.status()))
    }

    /// Returns the status that most targets have. A tie goes to the better status, so that the failing
    /// target stands out.
    pub fn usual(&self) -> Option<Status> {
        count(self.statuses()).into_iter().max_by_key(|&(status, count)| (count, status))?.0
    }
}

/// Identifies a finding in a report: its rule, its check, and which occurrence of those two it is.
pub(crate) type Key<'r> = (&'r str, Option<&'r str>, usize);

/// Pairs each finding with a key that is unique in the report. Other scanners can give one rule several
/// results that look alike, and none of them may hide another.
pub(crate) fn keyed(report: &Report) -> impl Iterator<Item = (Key<'_>, &Finding)> {
    let mut seen = HashMap::with_capacity(report.findings.len());
    report.findings.iter().map(move |finding| {
        let (id, check) = (finding.id.as_str(), finding.check.as_deref());
        let repeats: &mut usize = seen.entry((id, check)).or_default();
        *repeats += 1;
        ((id, check, *repeats), finding)
    })
}

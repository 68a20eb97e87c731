//! A run as rules by targets.

use std::collections::{BTreeMap, HashMap};

use stanchion_findings::{Finding, Report};

use crate::Status;

pub(crate) struct Grid<'r> {
    /// In the order of their first appearance.
    pub rows: Vec<Row<'r>>,
}

pub(crate) struct Row<'r> {
    /// The most pressing of the cells.
    pub worst: &'r Finding,
    /// One for each report; `None` where the rule was not in that target's scan.
    pub cells: Vec<Option<&'r Finding>>,
}

impl<'r> Grid<'r> {
    pub fn of(reports: &'r [Report]) -> Self {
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
        Self { rows }
    }

    pub fn counts(&self) -> BTreeMap<Status, usize> {
        count(self.rows.iter().map(Row::status))
    }
}

impl Row<'_> {
    pub fn status(&self) -> Status {
        Status::of(self.worst)
    }

    pub fn statuses(&self) -> impl Iterator<Item = Option<Status>> {
        self.cells.iter().map(|cell| cell.map(Status::of))
    }

    pub fn is_uniform(&self) -> bool {
        self.statuses().all(|status| status == Some(self.status()))
    }

    /// What most targets have. A tie goes to the better status, so that the failing target is the odd one.
    pub fn usual(&self) -> Option<Status> {
        count(self.statuses()).into_iter().max_by_key(|&(status, count)| (count, status))?.0
    }
}

/// A rule, its part, and how often the two have come before.
pub(crate) type Key<'r> = (&'r str, Option<&'r str>, usize);

/// Other scanners give one rule several results that nothing tells apart. None may hide another.
pub(crate) fn keyed(report: &Report) -> impl Iterator<Item = (Key<'_>, &Finding)> {
    let mut seen = HashMap::with_capacity(report.findings.len());
    report.findings.iter().map(move |finding| {
        let (id, check) = (finding.id.as_str(), finding.check.as_deref());
        let repeats: &mut usize = seen.entry((id, check)).or_default();
        *repeats += 1;
        ((id, check, *repeats), finding)
    })
}

pub(crate) fn count<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}

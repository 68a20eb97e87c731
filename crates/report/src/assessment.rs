//! Several scans of several targets, with what came before.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use stanchion_findings::{Finding, Report, RuleInfo, Verdict, short_id};

use crate::grid::Grid;
use crate::{Changes, Status};

/// What `stanchion report -o json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assessment {
    pub schema_version: u32,
    pub title: String,
    /// The sum of every report's summary.
    pub summary: BTreeMap<Verdict, usize>,
    pub scans: Vec<Scan>,
}

/// One profile, checked on one or more targets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Scan {
    pub name: String,
    /// Those that are not about one target.
    pub warnings: Vec<String>,
    /// Once for all targets, whose reports have none.
    pub rules: BTreeMap<String, RuleInfo>,
    /// The latest run.
    pub reports: Vec<Report>,
    /// The runs before it, the oldest first.
    pub history: Vec<PastRun>,
    /// Since the last of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastRun {
    pub finished: Timestamp,
    /// How many rules had each status, on the target where it was worst.
    pub rules: BTreeMap<Status, usize>,
}

impl Assessment {
    pub fn new(title: String, scans: Vec<Scan>) -> Self {
        let mut summary = BTreeMap::new();
        for finding in scans.iter().flat_map(Scan::findings) {
            *summary.entry(finding.result).or_default() += 1;
        }
        Self { schema_version: Report::SCHEMA_VERSION, title, summary, scans }
    }

    /// Titled after its profile, if there is only one.
    pub fn untitled(scans: Vec<Scan>) -> Self {
        let title = match &scans[..] {
            [only] => only.reports.first().and_then(|report| {
                let content = &report.content;
                [&content.profile_title, &content.title].into_iter().flatten().find(|it| !it.is_empty())
            }),
            _ => None,
        };
        let names = || scans.iter().map(|scan| scan.name.as_str()).collect::<Vec<_>>().join(", ");
        Self::new(title.cloned().unwrap_or_else(names), scans)
    }

    pub fn reports(&self) -> impl Iterator<Item = (&Scan, &Report)> {
        self.scans.iter().flat_map(|scan| scan.reports.iter().map(move |report| (scan, report)))
    }

    pub(crate) fn finished(&self) -> Timestamp {
        self.reports().map(|(_, report)| report.finished).max().unwrap_or_default()
    }

    pub(crate) fn excepted(&self) -> usize {
        self.reports().map(|(_, report)| report.excepted()).sum()
    }
}

impl Scan {
    /// Takes the rules out of the reports.
    pub fn new(name: String, mut reports: Vec<Report>) -> Self {
        let mut scan = Self { name, ..Self::default() };
        reports.iter_mut().for_each(|report| scan.learn(std::mem::take(&mut report.rules)));
        Self { reports, ..scan }
    }

    /// Only a target on which a rule did not pass gives its fixes and instructions, so those are kept.
    pub fn learn(&mut self, rules: BTreeMap<String, RuleInfo>) {
        for (id, rule) in rules {
            let known = self.rules.entry(id).or_default();
            if known.fixes.is_empty() && known.instructions.is_empty() {
                *known = rule;
            }
        }
    }

    /// What a scan that has no name of its own is called: after its benchmark and profile.
    pub fn name_for(report: &Report) -> String {
        let content = &report.content;
        let file = || content.file.rsplit('/').next().unwrap_or_default();
        let benchmark = content.benchmark.as_deref().map_or_else(file, short_id);
        [benchmark].into_iter().chain(content.profile.as_deref().map(short_id)).collect::<Vec<_>>().join(" ")
    }

    /// Takes the runs before the latest, the oldest first.
    pub fn follow(&mut self, earlier: impl IntoIterator<Item = Vec<Report>>) {
        let mut previous = None;
        for run in earlier {
            self.history.push(PastRun::of(&run));
            previous = Some(run);
        }
        if let Some(previous) = previous {
            self.changes = Some(Changes::between(&previous, &self.reports));
        }
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.reports.iter().flat_map(|report| &report.findings)
    }
}

impl PastRun {
    pub(crate) fn of(reports: &[Report]) -> Self {
        Self {
            finished: reports.iter().map(|report| report.finished).max().unwrap_or_default(),
            rules: Grid::of(reports).counts(),
        }
    }
}

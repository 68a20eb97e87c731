//! How a scan's findings leave the program, whatever was scanned.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use stanchion_findings::Report;
use stanchion_report::{Assessment, Scan};

use super::{keep_inputs_safe, table};
use crate::report::{self, Files};
use crate::terminal;

#[derive(clap::Args)]
pub struct Output {
    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
    /// Also write a self-contained HTML report
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// An earlier run's JSON or ARF, or a folder of them, for the report's changes and trend; can be repeated
    #[arg(long, value_name = "PATH", requires = "report")]
    previous: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Sarif,
    Junit,
    Csv,
    Oscal,
    Html,
}

impl Output {
    /// Whether anything will show [`Report::rules`] and the content's digest, which take time to work out.
    pub fn wants_details(&self) -> bool {
        self.output != Format::Table || self.report.is_some()
    }

    /// Prints the findings and the warnings, and writes the page.
    pub fn write(&self, report: &Report) -> anyhow::Result<()> {
        let print =
            |format: report::Format| terminal::print(|out| format.write(&assess(report, Vec::new()), out));
        match self.output {
            Format::Table => terminal::print_styled(|out| table::write(report, out))?,
            Format::Json => terminal::print(|out| terminal::write_json(report, out))?,
            Format::Sarif => print(report::Format::Sarif)?,
            Format::Junit => print(report::Format::Junit)?,
            Format::Csv => print(report::Format::Csv)?,
            Format::Oscal => print(report::Format::Oscal)?,
            Format::Html => print(report::Format::Html)?,
        }
        report.warnings.iter().for_each(terminal::warn);
        self.report.iter().try_for_each(|path| write_page(report, &self.previous, path))
    }
}

pub fn write_page(report: &Report, previous: &[PathBuf], path: &PathBuf) -> anyhow::Result<()> {
    let content = [&report.content.file].into_iter().chain(&report.content.tailoring_file).map(Path::new);
    keep_inputs_safe(content.chain(previous.iter().map(PathBuf::as_path)), [path])?;
    report::write_page(&assess(report, earlier_runs(report, previous)?), path)
}

fn assess(report: &Report, earlier: Vec<Report>) -> Assessment {
    let mut scan = Scan::new(Scan::name_for(report), vec![report.clone()]);
    scan.follow(earlier.into_iter().map(|run| vec![run]));
    Assessment::untitled(vec![scan])
}

/// The oldest first. A target's name can differ from run to run, as that of a build's folder does.
fn earlier_runs(report: &Report, paths: &[PathBuf]) -> anyhow::Result<Vec<Report>> {
    let name = Scan::name_for(report);
    let Some(runs) = Files::read(paths)?.into_runs().into_iter().find(|runs| runs.latest.name == name) else {
        ensure!(
            paths.is_empty(),
            "--previous names no run of {name}; compare different profiles with `stanchion diff`"
        );
        return Ok(Vec::new());
    };
    let mut reports: Vec<_> = runs.earlier.flatten().chain(runs.latest.reports).collect();
    if reports.iter().any(|earlier| earlier.target.name == report.target.name) {
        reports.retain(|earlier| earlier.target.name == report.target.name);
    } else if reports.iter().any(|earlier| earlier.target.name != reports[0].target.name) {
        bail!("--previous names runs of several targets, and none is {}", report.target.name);
    }
    Ok(reports)
}

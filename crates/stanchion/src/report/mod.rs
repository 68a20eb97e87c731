//! `stanchion report`: one page, or one file for another program, from a cluster or from result files.

mod cluster;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use clap::ValueEnum;
use stanchion_import::ResultFiles;
use stanchion_report::{Assessment, Runs};

pub use self::cluster::read as read_cluster;
use crate::connect::{ClusterArgs, block_on};
use crate::objects::{Kind, Named, SCANS};
use crate::output_file::{keep_inputs_safe, write_file};
use crate::terminal;

/// Where the page goes when standard output is a terminal.
const DEFAULT_PAGE: &str = "stanchion-report.html";

const EXAMPLES: &str = "\
Examples:
  stanchion report suite/nightly -n openshift-compliance -o report.html
  stanchion report last-week.xml today.xml -o report.html
  stanchion report results/ -o oscal > assessment-results.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A scan, suite or scansettingbinding, as KIND/NAME or KIND NAME; or ARF, XCCDF result and JSON files,
    /// and folders of them
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// Print html, json, sarif, junit, csv or oscal; or write the page to a FILE.html [default: html]
    #[arg(short, long, value_name = "FORMAT", value_parser = destination)]
    output: Option<Destination>,
    /// Write the page to this file, as `scan --report` does
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The report's heading [default: the name of the suite or profile]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Html,
    Json,
    Sarif,
    Junit,
    Csv,
    Oscal,
}

impl Format {
    pub fn write(self, assessment: &Assessment, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Html => stanchion_report::write_html(assessment, out),
            Self::Json => terminal::write_json(assessment, out),
            Self::Sarif => stanchion_report::write_sarif(assessment, out),
            Self::Junit => stanchion_report::write_junit(assessment, out),
            Self::Csv => stanchion_report::write_csv(assessment, out),
            Self::Oscal => stanchion_report::write_oscal(assessment, out),
        }
    }
}

#[derive(Clone)]
enum Destination {
    Print(Format),
    Page(PathBuf),
}

fn destination(text: &str) -> anyhow::Result<Destination> {
    match Format::from_str(text, true) {
        Ok(format) => Ok(Destination::Print(format)),
        Err(_) if text.to_lowercase().ends_with(".html") => Ok(Destination::Page(text.into())),
        Err(_) => bail!("choose html, json, sarif, junit, csv or oscal, or a file whose name ends in .html"),
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { sources, output, report, title, cluster } = args;
    let mut destinations: Vec<_> = output.into_iter().chain(report.map(Destination::Page)).collect();
    if destinations.is_empty() && io::stdout().is_terminal() {
        destinations.push(Destination::Page(DEFAULT_PAGE.into()));
    } else if destinations.is_empty() {
        destinations.push(Destination::Print(Format::Html));
    }
    let mut assessment = match in_cluster(&sources)? {
        Some(named) => {
            let scans = block_on(async { read_cluster(&cluster.connect().await?, &named).await })?;
            Assessment::new(named.name, scans.into_iter().map(Runs::into_scan).collect())
        }
        None => {
            let assessment = read_files(&sources)?.into_assessment();
            for scan in assessment.scans.iter().filter(|scan| !scan.history.is_empty()) {
                let name = terminal::Plain(&scan.name);
                terminal::complain(format_args!(
                    "{name}: each target's newest result is reported; older ones make the trend"
                ));
            }
            assessment
        }
    };
    assessment.title = title.unwrap_or(assessment.title);
    for scan in &assessment.scans {
        scan.warnings.iter().for_each(|warning| terminal::warn(format_args!("{}: {warning}", scan.name)));
    }
    for destination in destinations {
        match destination {
            Destination::Print(format) => terminal::print(|out| format.write(&assessment, out))?,
            Destination::Page(path) => {
                keep_inputs_safe(sources.iter().map(PathBuf::as_path), [&path])?;
                write_page(&assessment, &path)?;
                terminal::complain(format_args!("wrote {}", path.display()));
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads result files, and describes their rules from the content that they embed.
pub fn read_files(paths: &[PathBuf]) -> anyhow::Result<ResultFiles> {
    ResultFiles::read(paths, stanchion_render::describe)
}

pub fn write_page(assessment: &Assessment, path: &Path) -> anyhow::Result<()> {
    write_file(path, |out| Format::Html.write(assessment, out))
}

/// The object that the words name, unless they are files.
pub fn in_cluster(sources: &[PathBuf]) -> anyhow::Result<Option<Named>> {
    let words: Vec<_> = sources.iter().map(|source| source.to_string_lossy()).collect();
    let kind = words
        .first()
        .and_then(|word| word.split('/').next())
        .filter(|it| !it.ends_with(".xml") && !it.ends_with(".json"));
    if sources.iter().all(|source| source.exists()) || kind.and_then(Kind::parse).is_none() {
        return Ok(None);
    }
    ensure!(words.len() <= 2, "give one scan, suite or scansettingbinding");
    Named::parse(&words[0], words.get(1).map(AsRef::as_ref), &SCANS).map(Some)
}

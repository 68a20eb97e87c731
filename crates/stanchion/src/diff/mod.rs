//! `stanchion diff`: what changed between two runs, or would with another version of content.

mod print;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use stanchion_import::{ResultReader, read_file};
use stanchion_model::Report;
use stanchion_report::{Changes, Runs, compare_runs};
use stanchion_scap::Content;

use crate::connect::ClusterArgs;
use crate::report::{as_cluster_object, read_cluster, read_files};
use crate::terminal::{self, OutputFormat};

const EXAMPLES: &str = "\
Examples:
  stanchion diff before.json after.json
  stanchion diff suite/nightly~1 suite/nightly -n openshift-compliance
  stanchion diff old/ssg-rhcos4-ds.xml new/ssg-rhcos4-ds.xml --profile moderate

Exit status: 2 if a later run has a new failure, 1 if the two could not be compared, 0 otherwise.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A result file or a folder of them; KIND/NAME in the cluster, with ~N for N runs earlier; or content
    before: PathBuf,
    /// The same, for the later one
    after: PathBuf,
    /// For content: compare only this profile
    #[arg(long, value_name = "ID")]
    profile: Option<String>,
    /// How to print the difference
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: OutputFormat,
    #[command(flatten)]
    cluster: ClusterArgs,
}

enum Side {
    /// One run of each scan, by its name.
    Run(BTreeMap<String, Vec<Report>>),
    Content(Box<Content>),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match (read_side(&args.before, &args.cluster)?, read_side(&args.after, &args.cluster)?) {
        (Side::Run(before), Side::Run(after)) => {
            ensure!(args.profile.is_none(), "--profile is for comparing content; a run has its own");
            if let (Ok(old), Ok(new)) =
                (before.values().flatten().exactly_one(), after.values().flatten().exactly_one())
                && old.target.is_other_than(&new.target)
            {
                terminal::warn("the two runs are of different machines or clusters");
            }
            let scans = compare_runs(before, after)?;
            let regressed = scans.values().any(Changes::has_regression);
            let data = serde_json::json!({"schemaVersion": 1, "regression": regressed, "scans": scans});
            args.output.print(&data, |out| print::write_run_changes(&scans, out))?;
            Ok(ExitCode::from(if regressed { 2 } else { 0 }))
        }
        (Side::Content(before), Side::Content(after)) => {
            let changes = stanchion_render::compare(&before, &after, args.profile.as_deref())?;
            let data = serde_json::json!({"schemaVersion": 1, "content": changes});
            args.output.print(&data, |out| print::write_content_changes(&changes, out))?;
            Ok(ExitCode::SUCCESS)
        }
        _ => bail!("one is content and the other is results; give two of either"),
    }
}

/// Reads one argument: content, result files or a cluster's object. A suffix `~N` goes back N runs.
fn read_side(path: &Path, cluster: &ClusterArgs) -> anyhow::Result<Side> {
    let text = path.to_string_lossy();
    let earlier = text.rsplit_once('~').filter(|_| !path.exists());
    let (source, steps) = earlier
        .and_then(|(source, steps)| Some((source.into(), steps.parse().ok()?)))
        .unwrap_or((path.to_owned(), 0));
    let sources = [source];
    let scans = if let Some(named) = as_cluster_object(&sources)? {
        cluster.with_client(async |client| read_cluster(&client, &named).await)?
    } else if is_content(&sources[0]) {
        return Ok(Side::Content(Box::new(Content::open(&sources[0])?)));
    } else {
        read_files(&sources)?.into_runs()
    };
    let chosen = |runs: Runs| {
        let name = runs.latest.name.clone();
        if steps == 0 {
            runs.latest.warnings.iter().for_each(|warning| terminal::warn(format_args!("{name}: {warning}")));
        }
        let run =
            runs.back(steps).with_context(|| format!("{text}: no run of {name} that far back is kept"))?;
        Ok((name, run))
    };
    scans.into_iter().map(chosen).collect::<anyhow::Result<_>>().map(Side::Run)
}

/// Whether the file is SCAP content without results. A pipe can be read only once, so it counts as results.
fn is_content(path: &Path) -> bool {
    let bytes = path.is_file().then(|| read_file(path).ok()).flatten();
    bytes.and_then(|bytes| stanchion_scap::parse_document("", bytes).ok()).is_some_and(|document| {
        let root = document.root();
        matches!(root.name(), "data-stream-collection" | "Benchmark")
            && ResultReader::results_in(root).is_empty()
    })
}

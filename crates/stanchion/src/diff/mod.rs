//! `stanchion diff`: what changed between two runs, or would with another version of content.

mod print;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use stanchion_import::{ResultReader, read_file};
use stanchion_model::{Report, Target};
use stanchion_report::{Changes, Runs};
use stanchion_scap::Content;

use crate::connect::{ClusterArgs, block_on};
use crate::report::{in_cluster, read_cluster, read_files};
use crate::terminal::{self, Style};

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
    output: Style,
    #[command(flatten)]
    cluster: ClusterArgs,
}

enum Side {
    /// One run of each scan, by its name.
    Run(BTreeMap<String, Vec<Report>>),
    Content(Box<Content>),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match (side(&args.before, &args.cluster)?, side(&args.after, &args.cluster)?) {
        (Side::Run(before), Side::Run(after)) => {
            ensure!(args.profile.is_none(), "--profile is for comparing content; a run has its own");
            let scans = compare(before, after)?;
            let regressed = scans.values().any(Changes::has_regression);
            let data = serde_json::json!({"schemaVersion": 1, "regression": regressed, "scans": scans});
            args.output.print(&data, |out| print::runs(&scans, out))?;
            Ok(ExitCode::from(if regressed { 2 } else { 0 }))
        }
        (Side::Content(before), Side::Content(after)) => {
            let changes = stanchion_render::compare(&before, &after, args.profile.as_deref())?;
            let data = serde_json::json!({"schemaVersion": 1, "content": changes});
            args.output.print(&data, |out| print::content(&changes, out))?;
            Ok(ExitCode::SUCCESS)
        }
        _ => bail!("one is content and the other is results; give two of either"),
    }
}

fn side(path: &Path, cluster: &ClusterArgs) -> anyhow::Result<Side> {
    let text = path.to_string_lossy();
    let earlier = text.rsplit_once('~').filter(|_| !path.exists());
    let (source, steps) = earlier
        .and_then(|(source, steps)| Some((source.into(), steps.parse().ok()?)))
        .unwrap_or((path.to_owned(), 0));
    let sources = [source];
    let scans = if let Some(named) = in_cluster(&sources)? {
        block_on(async { read_cluster(&cluster.clone().connect().await?, &named).await })?
    } else if is_content(&sources[0]) {
        return Ok(Side::Content(Box::new(Content::open(&sources[0])?)));
    } else {
        read_files(&sources)?.into_runs()
    };
    let chosen = |runs: Runs| {
        let name = runs.latest.name.clone();
        runs.latest
            .warnings
            .iter()
            .filter(|_| steps == 0)
            .for_each(|it| terminal::warn(format_args!("{name}: {it}")));
        let run =
            runs.back(steps).with_context(|| format!("{text}: no run of {name} that far back is kept"))?;
        Ok((name, run))
    };
    scans.into_iter().map(chosen).collect::<anyhow::Result<_>>().map(Side::Run)
}

/// A pipe can be read only once, so it is taken for results.
fn is_content(path: &Path) -> bool {
    let bytes = path.is_file().then(|| read_file(path).ok()).flatten();
    bytes.and_then(|bytes| stanchion_scap::parse_document("", bytes).ok()).is_some_and(|document| {
        let root = document.root();
        matches!(root.name(), "data-stream-collection" | "Benchmark")
            && ResultReader::results_in(root).is_empty()
    })
}

/// Two that have nothing in common would show no regression, whatever had happened.
fn compare(
    mut before: BTreeMap<String, Vec<Report>>,
    mut after: BTreeMap<String, Vec<Report>>,
) -> anyhow::Result<BTreeMap<String, Changes>> {
    if let (1, 1, Some(name)) = (before.len(), after.len(), after.keys().next()) {
        before = before.into_values().map(|run| (name.clone(), run)).collect();
    }
    // A name that stands for one target in each run is matched, as a node's is after a reinstall.
    let runs = before.values().chain(after.values());
    let shared_names =
        runs.flat_map(|run| Target::shared_names(run.iter().map(|report| &report.target))).collect();
    before
        .values_mut()
        .chain(after.values_mut())
        .flatten()
        .for_each(|report| report.target.qualify(&shared_names));
    let overlap = |(name, new): (&String, &Vec<Report>)| {
        let old = before.get(name).map_or(&[][..], Vec::as_slice);
        old.len() == 1 && new.len() == 1
            || old.iter().any(|old| new.iter().any(|new| new.target.label() == old.target.label()))
    };
    ensure!(
        after.iter().any(overlap),
        "the two runs share no target of any scan, so there is nothing to compare"
    );
    let changes = |name: &String| {
        let [old, new] = [&before, &after].map(|side| side.get(name).map_or(&[][..], Vec::as_slice));
        (name.clone(), Changes::between(old, new))
    };
    Ok(after.keys().chain(before.keys().filter(|name| !after.contains_key(*name))).map(changes).collect())
}

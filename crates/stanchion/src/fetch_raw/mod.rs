//! `stanchion fetch-raw`: downloads ARF results under the caller's own RBAC.

mod download;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use kube::{Client, ResourceExt};
use stanchion_crds::{ComplianceScan, names};
use stanchion_results::RawRun;

pub use self::download::Download;
use crate::connect::ClusterArgs;
use crate::objects::{self, ObjectName, SCAN_KINDS};
use crate::output_file::replace_file;
use crate::report;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stanchion fetch-raw suite nightly -n openshift-compliance -o results")]
pub struct Args {
    /// scan, suite or scansettingbinding; or KIND/NAME
    kind: String,
    /// The object's name
    name: Option<String>,
    /// Write DIR/SCAN/NODE.xml, or with --all DIR/SCAN/INDEX/NODE.xml
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// The run with this currentIndex, instead of the latest
    #[arg(long, value_name = "N")]
    index: Option<i64>,
    /// Every run that is kept
    #[arg(long, conflicts_with = "index")]
    all: bool,
    /// Also write a report beside each file; `stanchion report` makes one for all nodes
    #[arg(long)]
    html: bool,
    /// Accepted for scripts written for `oc compliance`; no pod is started
    #[arg(short, long, value_name = "IMAGE")]
    image: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let subject = ObjectName::parse(&args.kind, args.name.as_deref(), &SCAN_KINDS)?;
    args.cluster.with_client(async |client| {
        let mut status = ExitCode::SUCCESS;
        for scan in subject.scan_names(&client).await? {
            if let Err(error) = fetch_scan(&client, &scan, &args).await {
                terminal::print_notice(format_args!("scan {scan}: {error:#}"));
                status = ExitCode::FAILURE;
            }
        }
        Ok(status)
    })
}

async fn fetch_scan(client: &Client, name: &str, args: &Args) -> anyhow::Result<()> {
    let scan: ComplianceScan = objects::get(client, name).await?;
    let mut download = Download::begin(client, name).await?;
    let saved = async {
        for run in choose_runs(&scan, download.runs().await?, args.index, args.all)? {
            let mut folder = args.output.join(name);
            folder.extend(args.all.then(|| run.index.to_string()));
            save_run(&mut download, &run, &folder, args.html).await?;
        }
        anyhow::Ok(())
    };
    let saved = saved.await;
    download.end().await;
    saved
}

/// Picks the requested runs. It never substitutes an earlier run, or picks one that is still being written.
fn choose_runs(
    scan: &ComplianceScan,
    mut runs: Vec<RawRun>,
    index: Option<i64>,
    all: bool,
) -> anyhow::Result<Vec<RawRun>> {
    let status = &scan.status;
    runs.retain(|run| status.is_done() || run.index != status.current_index);
    let (wanted, kept) =
        (index.unwrap_or(status.current_index), Vec::from_iter(runs.iter().map(|run| run.index)));
    runs.retain(|run| all || run.index == wanted);
    let not_kept = status.conditions.get("RawResultsKept").filter(|kept| !kept.holds());
    let not_kept =
        not_kept.filter(|_| all || wanted == status.current_index).map(|kept| kept.message.as_str());
    if runs.is_empty() {
        let why =
            if status.is_done() { not_kept.unwrap_or(&status.errormsg) } else { "The scan is not DONE yet" };
        bail!("run {wanted} has no raw results; the runs kept are {kept:?}. {why}");
    }
    if let Some(why) = not_kept {
        terminal::warn(format_args!("scan {}: {why}", scan.name_any()));
    }
    Ok(runs)
}

async fn save_run(download: &mut Download, run: &RawRun, folder: &Path, html: bool) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for file in &run.files {
        ensure!(names::is_valid(&file.target), "the store lists a result named {:?}", file.target);
        let path = folder.join(format!("{}.xml", file.target));
        let (packed, stream) = download.result(run.index, file).await?;
        replace_file(&path, |out| stanchion_results::unpack(&packed, stream, out).map_err(io::Error::other))?;
        terminal::print(|out| writeln!(out, "{}", path.display()))?;
        if html {
            let page = path.with_extension("html");
            report::write_page(&report::read_files(&[path])?.into_assessment(), &page)?;
            terminal::print(|out| writeln!(out, "{}", page.display()))?;
        }
    }
    Ok(())
}

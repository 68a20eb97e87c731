//! `stanchion fetch-raw`: downloads ARF results under the caller's own RBAC.

mod download;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail, ensure};
use kube::{Api, Client, ResourceExt};
use stanchion_api::protocol::RawRun;
use stanchion_api::{ComplianceScan, ComplianceSuite, names};

use self::download::Download;
use crate::connect::{ClusterArgs, block_on};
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
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { kind, name, output, index, all, cluster } = args;
    let (kind, name) = match (kind.split_once('/'), &name) {
        (Some(pair), None) => pair,
        (None, Some(name)) => (kind.as_str(), name.as_str()),
        _ => bail!("give KIND NAME or KIND/NAME, such as suite/nightly"),
    };
    block_on(async {
        let client = cluster.connect().await?;
        let mut status = ExitCode::SUCCESS;
        for scan in scan_names(&client, kind, name).await? {
            if let Err(error) = fetch(&client, &scan, index, all, &output).await {
                terminal::complain(format_args!("scan {scan}: {error:#}"));
                status = ExitCode::FAILURE;
            }
        }
        Ok(status)
    })
}

async fn scan_names(client: &Client, kind: &str, name: &str) -> anyhow::Result<Vec<String>> {
    ensure!(names::is_valid(name), "{name:?} is not an object's name");
    let kind = kind.to_lowercase();
    match kind.split('.').next().unwrap_or_default().trim_start_matches("compliance").trim_end_matches('s') {
        "scan" => Ok(vec![name.into()]),
        // A binding's suite has its name.
        "suite" | "scansettingbinding" | "binding" | "ssb" => {
            let suite = Api::<ComplianceSuite>::default_namespaced(client.clone()).get_opt(name).await;
            let suite = suite.map_err(in_words)?.with_context(|| not_found(client, "suite", name))?;
            Ok(suite
                .spec
                .scans
                .into_iter()
                .map(|scan| scan.name)
                .filter(|name| names::is_valid(name))
                .collect())
        }
        _ => bail!("raw results belong to a scan, a suite or a scansettingbinding, not a {kind}"),
    }
}

fn not_found(client: &Client, kind: &str, name: &str) -> String {
    format!("there is no {kind} {name} in namespace {}; choose another with -n", client.default_namespace())
}

fn in_words(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!(status.message),
        other => other.into(),
    }
}

async fn fetch(
    client: &Client,
    name: &str,
    index: Option<i64>,
    all: bool,
    output: &Path,
) -> anyhow::Result<()> {
    let scan = Api::<ComplianceScan>::default_namespaced(client.clone()).get_opt(name).await;
    let scan = scan.map_err(in_words)?.with_context(|| not_found(client, "scan", name))?;
    let mut download = Download::begin(client, name).await?;
    let saved = async {
        for run in choose(&scan, download.runs().await?, index, all)? {
            let folder = if all { output.join(name).join(run.index.to_string()) } else { output.join(name) };
            save(&mut download, &run, &folder).await?;
        }
        anyhow::Ok(())
    };
    let saved = saved.await;
    download.end().await;
    saved
}

/// Never an earlier run in place of the one asked for, or one that is still being written.
fn choose(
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
    let not_kept = status.conditions.get("RawResultsKept").filter(|kept| kept.status != "True");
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

async fn save(download: &mut Download, run: &RawRun, folder: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for file in &run.files {
        ensure!(names::is_valid(&file.target), "the store lists a result named {:?}", file.target);
        let path = folder.join(format!("{}.xml", file.target));
        let (packed, stream) = download.result(run.index, file).await?;
        // Under another name until it is whole.
        let partial = path.with_extension("partial");
        let write = || {
            let mut out = BufWriter::new(File::create(&partial)?);
            stanchion_raw::unpack(&packed, stream, &mut out)?;
            out.flush()?;
            anyhow::Ok(std::fs::rename(&partial, &path)?)
        };
        let written = write().inspect_err(|_| drop(std::fs::remove_file(&partial)));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        terminal::print(|out| writeln!(out, "{}", path.display()))?;
    }
    Ok(())
}

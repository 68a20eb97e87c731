//! `stanchion plan`: what applying a suite's fixes would do. It changes no fix, pool or node.

mod text;

use std::process::ExitCode;

use anyhow::Context;
use kube::ResourceExt;
use stanchion_crds::node_files::NodeFiles;
use stanchion_crds::{ComplianceScan, ComplianceSuite, keys};
use stanchion_planner::World;
use stanchion_protocol::Endpoint;

use crate::connect::{ClusterArgs, block_on};
use crate::fetch_raw::Download;
use crate::objects::{self, Kind, Named};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stanchion plan suite/nightly -n openshift-compliance")]
pub struct Args {
    /// suite or scansettingbinding; or KIND/NAME
    kind: String,
    /// The object's name
    name: Option<String>,
    /// List the fixes without their diffs
    #[arg(long)]
    brief: bool,
    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // A binding's suite has its name.
    let suite = Named::parse(&args.kind, args.name.as_deref(), &[Kind::Suite, Kind::Binding])?.name;
    let preview = block_on(async {
        let client = args.cluster.connect().await?;
        objects::get::<ComplianceSuite>(&client, &suite).await?;
        let namespace = client.default_namespace();
        let endpoint = Endpoint::read(client.clone(), namespace).await.map_err(objects::in_words)?;
        let endpoint =
            endpoint.with_context(|| format!("no operator has run in the namespace {namespace}"))?;
        let observed =
            stanchion_state::observe(&client, &endpoint.remediation_kinds.parse()?, Some(&suite)).await;
        let mut world =
            observed.map_err(|error| error.downcast().map_or_else(|other| other, objects::in_words))?.world;
        match node_files(&client, &world, &suite).await {
            Ok(files) => world.node_files = Some(files),
            Err(error) => terminal::warn(format_args!(
                "the nodes' files were not read, so the plan does not show what they would lose: {error:#}"
            )),
        }
        Ok(stanchion_planner::preview(&world, &suite, jiff::Timestamp::now()))
    })?;
    match args.output {
        Format::Text => terminal::print_styled(|out| text::write(out, &preview, args.brief))?,
        Format::Json => terminal::print(|out| {
            serde_json::to_writer_pretty(&mut *out, &preview)?;
            writeln!(out)
        })?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Only the operator can reach the agents, so it is asked, if any fix would replace a file.
async fn node_files(client: &kube::Client, world: &World, suite: &str) -> anyhow::Result<NodeFiles> {
    let mut asked = world.clone();
    asked.assume_apply_requested(suite);
    if stanchion_planner::questions(&asked, jiff::Timestamp::now()).pools.is_empty() {
        return Ok(NodeFiles::default());
    }
    let is_own = |scan: &&ComplianceScan| scan.labels().get(keys::SUITE).is_some_and(|own| own == suite);
    let scan = world.scans.iter().find(is_own).context("the suite has no scan")?;
    let download = Download::begin(client, &scan.name_any()).await?;
    let files = download.node_files().await;
    download.end().await;
    files
}

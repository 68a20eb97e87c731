//! `stanchion plan`: what applying a suite's fixes would do. It changes no fix, pool or node.

mod text;

use anyhow::Context;
use kube::ResourceExt;
use stanchion_crds::node_files::NodeFiles;
use stanchion_crds::{ComplianceScan, ComplianceSuite, keys};
use stanchion_planner::World;
use stanchion_protocol::Endpoint;

use crate::connect::ClusterArgs;
use crate::fetch_raw::Download;
use crate::objects::{self, Kind, ObjectName};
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

pub fn run(args: Args) -> anyhow::Result<()> {
    // A binding and its suite have the same name.
    let suite = ObjectName::parse(&args.kind, args.name.as_deref(), &[Kind::Suite, Kind::Binding])?.name;
    let preview = args.cluster.with_client(async |client| {
        objects::get::<ComplianceSuite>(&client, &suite).await?;
        let namespace = client.default_namespace();
        let endpoint = Endpoint::read(client.clone(), namespace).await.map_err(objects::in_words)?;
        let endpoint =
            endpoint.with_context(|| format!("no operator has run in the namespace {namespace}"))?;
        let observed =
            stanchion_state::observe(&client, &endpoint.remediation_kinds.parse()?, Some(&suite)).await;
        let mut world =
            observed.map_err(|error| error.downcast().map_or_else(|other| other, objects::in_words))?.world;
        match fetch_node_files(&client, &world, &suite).await {
            Ok(files) => world.node_files = Some(files),
            Err(error) => terminal::warn(format_args!(
                "the nodes' files were not read, so the plan does not show what they would lose: {error:#}"
            )),
        }
        Ok(stanchion_planner::preview(&world, &suite, jiff::Timestamp::now()))
    })?;
    match args.output {
        Format::Text => terminal::print_styled(|out| text::write(out, &preview, args.brief)),
        Format::Json => terminal::print(|out| terminal::write_json(&preview, out)),
    }
}

/// Fetches the node files that the suite's fixes would replace. Only the operator can reach the agents.
async fn fetch_node_files(client: &kube::Client, world: &World, suite: &str) -> anyhow::Result<NodeFiles> {
    let mut assumed = world.clone();
    assumed.assume_apply_requested(suite);
    if stanchion_planner::questions(&assumed, jiff::Timestamp::now()).pools.is_empty() {
        return Ok(NodeFiles::default());
    }
    let is_in_suite =
        |scan: &&ComplianceScan| scan.labels().get(keys::SUITE).is_some_and(|label| label == suite);
    let scan = world.scans.iter().find(is_in_suite).context("the suite has no scan")?;
    let download = Download::begin(client, &scan.name_any()).await?;
    let files = download.node_files().await;
    download.end().await;
    files
}

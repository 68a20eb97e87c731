//! `stanchion agent`: scans one node for the operator.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use stanchion_agent::{Node, Settings};

use crate::connect::{ClusterArgs, block_on};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// A token for the audience stanchion-operator, bound to this node or to a pod on it
    #[arg(long, value_name = "FILE", default_value = "/var/run/secrets/stanchion.dev/token")]
    token_file: PathBuf,
    /// Serve /healthz and /readyz here, over plain HTTP
    #[arg(long, value_name = "ADDRESS")]
    health_listen: Option<SocketAddr>,
}

#[derive(clap::Args)]
pub struct NodeArgs {
    /// The node's name
    #[arg(long, value_name = "NAME")]
    node: String,
    /// The node's root folder
    #[arg(long, value_name = "DIR")]
    root: PathBuf,
    /// The root is the running host's: also ask its kernel, mounts and services
    #[arg(long)]
    live: bool,
}

impl From<NodeArgs> for Node {
    fn from(args: NodeArgs) -> Self {
        Self { name: args.node, root: args.root, live: args.live }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    stanchion_serve::init_logging()?;
    block_on(async {
        let client = args.cluster.connect().await?;
        let settings = Settings {
            node: args.node.into(),
            namespace: client.default_namespace().into(),
            token_file: args.token_file,
            health_listen: args.health_listen,
        };
        stanchion_agent::run(client, settings).await
    })?;
    Ok(ExitCode::SUCCESS)
}

/// The processes that an agent starts.
#[derive(clap::Subcommand)]
pub enum Child {
    #[command(name = stanchion_agent::SCAN_COMMAND, hide = true)]
    Scan(NodeArgs),
    #[command(name = stanchion_agent::SSHD_COMMAND, hide = true)]
    Sshd { root: PathBuf },
}

pub fn run_child(child: Child) -> anyhow::Result<ExitCode> {
    match child {
        Child::Scan(node) => stanchion_agent::scan_as_child(&node.into()).map(|()| ExitCode::SUCCESS),
        Child::Sshd { root } => match stanchion_agent::become_sshd(&root)? {},
    }
}

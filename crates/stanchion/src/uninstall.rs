//! `stanchion uninstall`: what deleting the chart's objects would leave undone.

use std::process::ExitCode;
use std::time::Duration;

use stanchion_uninstall::Uninstall;

use crate::connect::{ClusterArgs, block_on};
use crate::operator::seconds_or_more;
use crate::terminal::{self, Plain};

#[derive(clap::Args)]
#[command(after_help = "\
Results, fixes, MachineConfigs, CRDs, volumes and the nodes' files stay. `helm uninstall` runs this by itself.

Example:
  stanchion uninstall -n openshift-compliance && kubectl delete --ignore-not-found -f stanchion.yaml")]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// How long to wait for nodes that are in the middle of an update
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = seconds_or_more)]
    timeout: Duration,
    /// Do not wait for such nodes. They stay cordoned, and may roll back and reboot by themselves
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // A closed terminal is no reason to stop half-way.
    let print = |line: &str| drop(terminal::print(|out| writeln!(out, "{}", Plain(line))));
    block_on(async {
        let client = args.cluster.connect().await?;
        Uninstall { client, timeout: args.timeout, force: args.force, print: &print }.run().await
    })?;
    Ok(ExitCode::SUCCESS)
}

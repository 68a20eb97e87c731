//! `stanchion uninstall`: cleans up what deleting the chart's objects would leave behind.

use std::time::Duration;

use stanchion_uninstall::Uninstall;

use crate::connect::ClusterArgs;
use crate::flags::bounded_duration;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "\
Results, fixes, MachineConfigs, CRDs, volumes and the nodes' files stay. `helm uninstall` runs this by itself.

Example:
  stanchion uninstall -n openshift-compliance && kubectl delete --ignore-not-found -f stanchion.yaml")]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// How long to wait for nodes that are in the middle of an update
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = bounded_duration)]
    timeout: Duration,
    /// Do not wait for such nodes. They stay cordoned, and may roll back and reboot by themselves
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // A closed terminal is no reason to stop half-way.
    let print = |line: &str| drop(terminal::print_line(line));
    args.cluster.with_client(async |client| {
        Uninstall { client, timeout: args.timeout, force: args.force, print: &print }.run().await
    })
}

//! The `stanchion` command. Each subcommand is a module with its `Args` and a `run`.

use clap::Parser;

/// Keeps Kubernetes clusters compliant and safe from destructive change.
#[derive(Parser)]
#[command(version)]
struct Cli {}

fn main() {
    Cli::parse();
}

//! The `stanchion` command. Each subcommand is a module with its `Args` and a `run`.

mod agent;
mod connect;
mod diff;
mod fetch_raw;
mod guard;
mod objects;
mod operator;
mod oscap;
mod output_file;
mod plan;
mod plugin;
mod report;
mod rule;
mod scan;
mod terminal;
mod uninstall;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Keeps Kubernetes clusters compliant and safe from destructive change.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check this host, a root directory, a cluster or manifests
    Scan(scan::Args),
    /// Write an HTML report, or results for another program, from a cluster or from result files
    Report(report::Args),
    /// Compare two runs, or two versions of content
    Diff(diff::Args),
    #[command(flatten)]
    Plugin(plugin::Command),
    /// Evaluate XCCDF content, with OpenSCAP's flags and output
    #[command(subcommand)]
    Xccdf(oscap::xccdf::Command),
    /// Evaluate OVAL definitions, with OpenSCAP's flags and output
    #[command(subcommand)]
    Oval(oscap::oval::Command),
    /// List, read and test rules
    #[command(subcommand)]
    Rule(rule::Command),
    /// Describe a SCAP file and list its profiles
    Info(oscap::info::Args),
    /// Serve the admission webhooks for deletion protection and frozen fields
    Guard(guard::Args),
    /// Run the compliance.openshift.io controllers
    Operator(Box<operator::Args>),
    /// Scan one node for the operator and, with --pools, keep it on its pool's config
    Agent(agent::Args),
    /// Show what applying a suite's fixes would do, and change nothing
    Plan(plan::Args),
    /// Download the raw (ARF) results of a scan, suite or binding
    FetchRaw(fetch_raw::Args),
    /// Print the operator's CustomResourceDefinitions
    Crds,
    /// Stop Stanchion in a cluster, and take away its webhooks, finalizers, pauses and cordons
    Uninstall(uninstall::Args),
    #[command(flatten)]
    AgentChild(agent::Child),
}

fn main() -> ExitCode {
    let cli = match plugin::parse::<Cli>() {
        Ok(cli) => cli,
        Err(error) => {
            // clap's own status for a usage error is 2, which here means a failed check.
            let said = error.to_string();
            let safe = stanchion_model::redact::addresses(&said);
            // clap repeats the value that it refuses, which can be an address with a password in it.
            let _ = if error.use_stderr() && safe != said {
                write!(std::io::stderr(), "{safe}")
            } else {
                error.print()
            };
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    let outcome = match cli.command {
        Command::Scan(args) => scan::run(args),
        Command::Report(args) => report::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Plugin(command) => plugin::run(command, Cli::command),
        Command::Xccdf(command) => oscap::xccdf::run(command),
        Command::Oval(command) => oscap::oval::run(command),
        Command::Rule(command) => rule::run(command),
        Command::Info(args) => oscap::info::run(args),
        Command::Guard(args) => guard::run(args),
        Command::Operator(args) => operator::run(*args),
        Command::Agent(args) => agent::run(args),
        Command::Plan(args) => plan::run(args),
        Command::FetchRaw(args) => fetch_raw::run(args),
        Command::Crds => operator::print_definitions(),
        Command::Uninstall(args) => uninstall::run(args),
        Command::AgentChild(child) => agent::run_child(child),
    };
    outcome.unwrap_or_else(|error| {
        terminal::complain(stanchion_client::describe(&error));
        ExitCode::FAILURE
    })
}

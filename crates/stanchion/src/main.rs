//! The `stanchion` command. Each subcommand is a module with its `Args` and a `run`.

mod guard;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Keeps Kubernetes clusters compliant and safe from destructive change.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the admission webhooks for deletion protection and frozen fields
    Guard(guard::Args),
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            // clap's own status for a usage error is 2, which here means a failed check.
            let _ = error.print();
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    let outcome = match cli.command {
        Command::Guard(args) => guard::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("stanchion: {error:#}");
        ExitCode::FAILURE
    })
}

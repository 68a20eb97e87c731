//! Sets up logging, with credentials removed from every line.

use std::io::{self, Write};

use anyhow::Context;
use stanchion_model::redact;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Logs to standard error, filtered by `STANCHION_LOG`: a level, or `level,module=level,...`.
pub fn init_logging() -> anyhow::Result<()> {
    let setting = std::env::var("STANCHION_LOG").ok().filter(|setting| !setting.is_empty());
    let filter: Targets =
        setting.as_deref().unwrap_or("info").parse().context("cannot read STANCHION_LOG")?;
    // The client logs whole responses that it cannot decode, and one of those may be a Secret.
    let filter = filter.with_target("kube_client", tracing::level_filters::LevelFilter::OFF);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| RedactedStderr).with_target(false);
    Ok(tracing_subscriber::registry().with(lines).with(filter).try_init()?)
}

/// The subscriber hands over each line in one piece, so no credential is split between two writes.
struct RedactedStderr;

impl Write for RedactedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(redact::message(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

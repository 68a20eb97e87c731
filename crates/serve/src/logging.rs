use anyhow::Context;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Logs to standard error, filtered by `STANCHION_LOG`: a level, or `level,module=level,...`.
pub fn init_logging() -> anyhow::Result<()> {
    let setting = std::env::var("STANCHION_LOG").ok().filter(|setting| !setting.is_empty());
    let filter: Targets =
        setting.as_deref().unwrap_or("info").parse().context("cannot read STANCHION_LOG")?;
    // The client logs whole responses that it cannot decode, and one of those may be a Secret.
    let filter = filter.with_target("kube_client", tracing::level_filters::LevelFilter::OFF);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    Ok(tracing_subscriber::registry().with(lines).with(filter).try_init()?)
}

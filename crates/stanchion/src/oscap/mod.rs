//! The engine under OpenSCAP's spelling, for existing scripts.

pub mod info;
pub mod oval;
pub mod xccdf;

use std::path::{Path, PathBuf};

use anyhow::Context;
use stanchion_probes::System;
use stanchion_scap::{Content, Locator, Missing};

use crate::scan::root_system;
use crate::terminal;

/// Flags that every one of these commands takes.
#[derive(clap::Args)]
pub struct Common {
    /// The data stream to use, if the file has several
    #[arg(long, value_name = "ID")]
    datastream_id: Option<String>,
    /// A directory with copies of the content's remote components
    #[arg(long, value_name = "DIR")]
    local_files: Option<PathBuf>,
    /// Accepted, but nothing is downloaded; see --local-files
    #[arg(long)]
    fetch_remote_resources: bool,
    /// Accepted; content is never validated against the schemas
    #[arg(long, alias = "skip-valid")]
    skip_validation: bool,
    /// Accepted; signatures are never validated
    #[arg(long)]
    skip_signature_validation: bool,
    /// Accepted; there is no log
    #[arg(long, value_name = "LEVEL")]
    verbose: Option<String>,
    /// Accepted; there is no log
    #[arg(long, value_name = "FILE")]
    verbose_log_file: Option<PathBuf>,
}

impl Common {
    fn locator(&self) -> Locator {
        Locator {
            stream_id: self.datastream_id.clone(),
            local_files: self.local_files.clone(),
            ..Locator::default()
        }
    }
}

fn open(path: &Path, locator: Locator) -> anyhow::Result<Content> {
    let content = Content::open_with(path, locator)?;
    for reference in content.references("checks") {
        if let Err(missing @ Missing::Remote(_)) = content.component(reference) {
            terminal::warn(format_args!("{missing}; to use it, download it and pass --local-files"));
        }
    }
    Ok(content)
}

/// The directory in `OSCAP_PROBE_ROOT`, or this host.
fn system() -> anyhow::Result<System> {
    match std::env::var_os("OSCAP_PROBE_ROOT").filter(|root| !root.is_empty()) {
        Some(root) => root_system(Path::new(&root)),
        None => System::host().context("cannot open /"),
    }
}

//! Parses image manifests and indexes, in OCI's format and in Docker's.

use anyhow::{Context, bail};
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Descriptor {
    pub digest: String,
    pub size: u64,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

pub(crate) enum Manifest {
    /// An image's layers, from the bottom up.
    Layers(Vec<Descriptor>),
    /// The entry of an index that suits this machine.
    Index(Descriptor),
}

/// Parses an image manifest or an index.
pub(crate) fn read(bytes: &[u8]) -> anyhow::Result<Manifest> {
    #[derive(Deserialize)]
    struct Either {
        layers: Option<Vec<Descriptor>>,
        manifests: Option<Vec<Descriptor>>,
    }
    match serde_json::from_slice(bytes).context("its manifest cannot be read")? {
        Either { layers: Some(layers), manifests: None } => Ok(Manifest::Layers(layers)),
        Either { layers: None, manifests: Some(entries) } => {
            choose(entries).map(Manifest::Index).context("its index has no image for Linux")
        }
        _ => bail!("it is neither an image nor an index; push it again if it has Docker's first format"),
    }
}

/// Picks the index entry for this machine. Content is only data, so any Linux image will do if this
/// architecture is missing.
fn choose(entries: Vec<Descriptor>) -> Option<Descriptor> {
    let own = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        same => same,
    };
    let is_linux = |entry: &Descriptor| entry.platform.as_ref().is_none_or(|platform| platform.os == "linux");
    let linux = entries.into_iter().filter(is_linux);
    linux.min_by_key(|entry| entry.platform.as_ref().is_none_or(|platform| platform.architecture != own))
}

//! Image manifests and indexes, in OCI's spelling and Docker's.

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
    /// From the bottom up.
    Layers(Vec<Descriptor>),
    /// An index, and its entry for this machine.
    See(Descriptor),
}

pub(crate) fn read(bytes: &[u8]) -> anyhow::Result<Manifest> {
    #[derive(Deserialize)]
    struct Either {
        layers: Option<Vec<Descriptor>>,
        manifests: Option<Vec<Descriptor>>,
    }
    match serde_json::from_slice(bytes).context("its manifest cannot be read")? {
        Either { layers: Some(layers), manifests: None } => Ok(Manifest::Layers(layers)),
        Either { layers: None, manifests: Some(entries) } => {
            choose(entries).map(Manifest::See).context("its index has no image for Linux")
        }
        _ => bail!("it is neither an image nor an index; push it again if it has Docker's first format"),
    }
}

/// Content is data, so where an index lacks this machine's architecture any Linux image will do.
fn choose(entries: Vec<Descriptor>) -> Option<Descriptor> {
    let own = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        same => same,
    };
    let linux = entries.into_iter().filter(|entry| entry.platform.as_ref().is_none_or(|it| it.os == "linux"));
    linux.min_by_key(|entry| entry.platform.as_ref().is_none_or(|it| it.architecture != own))
}

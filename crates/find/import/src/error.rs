//! Why results could not be read.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("cannot read {0}: {1}")]
    ReadFile(PathBuf, io::Error),
    #[error("{0} is larger than the limit of {1} MiB")]
    TooLarge(PathBuf, u64),
    #[error("cannot read the folder {0}: {1}")]
    ReadFolder(PathBuf, io::Error),
    #[error("the folder {0} holds no .xml or .json file")]
    EmptyFolder(PathBuf),
    #[error("cannot read {0}: {1}")]
    Json(PathBuf, JsonError),
    #[error(transparent)]
    Xml(#[from] stanchion_scap::Error),
    #[error(
        "{file} holds <{root}> with no XCCDF results; give a file from --results-arf, --results or -o json"
    )]
    NoResults { file: String, root: String },
}

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error(transparent)]
    Parse(#[from] serde_json::Error),
    #[error("it is not from `scan -o json` or `report -o json`")]
    NotResults,
    #[error("it has schemaVersion {0}; use a newer stanchion")]
    UnknownVersion(u32),
}

//! The error of one step of a probe.

use std::io;
use std::path::Path;

use stanchion_oval::{EvalError, Flag};

pub(crate) type Result<T, E = ProbeError> = std::result::Result<T, E>;

/// Why a probe has no answer. Each message is written for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProbeError {
    /// Applying one of the query's conditions or patterns.
    #[error(transparent)]
    Match(#[from] EvalError),
    /// Interpreting a query that is malformed or unsupported.
    #[error("{0}")]
    Query(String),
    /// Finding or reading a file, or asking the kernel or systemd.
    #[error("{0}")]
    Read(String),
    /// Parsing a file or a package database.
    #[error("{0}")]
    Parse(String),
    /// Staying within a limit on size, depth or work.
    #[error("{0}")]
    Limit(String),
    #[error("only a running system can show this")]
    NotRunning,
    #[error("systemd is not running here: there is no system bus socket")]
    NoSystemBus,
}

impl ProbeError {
    /// Returns the flag of an object whose probe ended with this error.
    pub(crate) fn flag(&self) -> Flag {
        match self {
            Self::NotRunning => Flag::NotApplicable,
            Self::NoSystemBus => Flag::NotCollected,
            _ => Flag::Error,
        }
    }
}

pub(crate) fn cannot_read(path: &Path, error: impl Into<io::Error>) -> ProbeError {
    ProbeError::Read(format!("cannot read {}: {}", path.display(), error.into()))
}

pub(crate) fn too_large(path: &Path, limit: u64, unit: &str) -> ProbeError {
    ProbeError::Limit(format!("{} is larger than the limit of {limit} {unit}", path.display()))
}

/// Puts the name of the file that was being parsed before a message.
pub(crate) fn in_file(path: impl AsRef<Path>, error: ProbeError) -> ProbeError {
    ProbeError::Parse(format!("{}: {error}", path.as_ref().display()))
}

//! What reading packed results, data streams and run records has in common.

use std::io;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Limits what a result or stream expands to, so that a node cannot fill the reader's disk or memory.
pub(crate) const MAX_UNPACKED_BYTES: u64 = 1 << 30;

/// Why stored data could not be decoded. The `&str` is what the message calls that data.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("{0} is damaged")]
    Damaged(&'static str, #[source] Option<io::Error>),
    #[error("{0} has format {1}: use a newer stanchion")]
    UnknownFormat(&'static str, Value),
    #[error("the result is over the limit of {} GiB", MAX_UNPACKED_BYTES >> 30)]
    TooLarge,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Parses a JSON object, after checking that its `version` field is the one that this program reads.
pub(crate) fn parse_versioned<T: DeserializeOwned>(
    subject: &'static str,
    json: &[u8],
    version: u32,
) -> Result<T, DecodeError> {
    let damaged = |error: serde_json::Error| DecodeError::Damaged(subject, Some(error.into()));
    let value: Value = serde_json::from_slice(json).map_err(damaged)?;
    if value["version"] != version {
        return Err(DecodeError::UnknownFormat(subject, value["version"].clone()));
    }
    Ok(serde_json::from_value(value).map_err(io::Error::from)?)
}

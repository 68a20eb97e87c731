//! Compresses a data stream for keeping in memory, sending to agents and storing.

use bytes::Bytes;

use crate::decode::{DecodeError, MAX_UNPACKED_BYTES};

/// A compressed data stream, which takes about a tenth of its original size.
#[derive(Clone)]
pub struct Stream {
    /// The SHA-256 of the file that it came from.
    pub digest: String,
    /// Its root element, as an ARF embeds it: one zstd frame, with its size and a checksum.
    pub compressed: Bytes,
}

impl Stream {
    /// Compresses the source of a data stream's root element.
    pub fn compress(digest: String, root_element: &str) -> std::io::Result<Self> {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
        encoder.include_checksum(true)?;
        encoder.set_pledged_src_size(Some(root_element.len() as u64))?;
        std::io::Write::write_all(&mut encoder, root_element.as_bytes())?;
        Ok(Self { digest, compressed: encoder.finish()?.into_boxed_slice().into() })
    }

    /// Decompresses the data stream.
    pub fn expand(&self) -> Result<Vec<u8>, DecodeError> {
        let damaged = |cause| DecodeError::Damaged("the data stream", cause);
        let size = zstd::zstd_safe::get_frame_content_size(&self.compressed).ok().flatten();
        let size = size.filter(|size| *size <= MAX_UNPACKED_BYTES).ok_or(damaged(None))?;
        zstd::bulk::decompress(&self.compressed, size as usize).map_err(|error| damaged(Some(error)))
    }
}

use anyhow::{Context, ensure};
use bytes::Bytes;

const MAX_BYTES: u64 = 1 << 30;

/// A data stream as it is held in memory, sent to agents and stored: about a tenth of its size.
#[derive(Clone)]
pub struct Stream {
    /// The SHA-256 of the file that it came from.
    pub digest: String,
    /// Its root element, as an ARF embeds it: one zstd frame, with its size and a checksum.
    pub compressed: Bytes,
}

impl Stream {
    pub fn compress(digest: String, root_element: &str) -> std::io::Result<Self> {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
        encoder.include_checksum(true)?;
        encoder.set_pledged_src_size(Some(root_element.len() as u64))?;
        std::io::Write::write_all(&mut encoder, root_element.as_bytes())?;
        Ok(Self { digest, compressed: encoder.finish()?.into_boxed_slice().into() })
    }

    pub fn expand(&self) -> anyhow::Result<Vec<u8>> {
        const DAMAGED: &str = "the data stream is damaged";
        let size =
            zstd::zstd_safe::get_frame_content_size(&self.compressed).ok().flatten().context(DAMAGED)?;
        ensure!(size <= MAX_BYTES, DAMAGED);
        zstd::bulk::decompress(&self.compressed, size as usize).context(DAMAGED)
    }
}

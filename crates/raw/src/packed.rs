//! A packed result is one zstd frame: a line of JSON (the [`Header`]), then the ARF without its stream.

use std::io::{self, BufRead, BufReader, Read, Write};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// A node writes what is unpacked, so it must not be able to fill the reader's disk.
const MAX_UNPACKED_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    /// How many bytes of the ARF come before the stream.
    before: u64,
}

/// `after` writes the rest of the ARF, which is compressed as it comes.
pub fn pack(before: &[u8], after: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Vec<u8>> {
    let mut packed = zstd::Encoder::new(Vec::new(), 1)?;
    packed.include_checksum(true)?;
    let mut out = io::BufWriter::new(&mut packed);
    serde_json::to_writer(&mut out, &Header { version: VERSION, before: before.len() as u64 })?;
    out.write_all(b"\n")?;
    out.write_all(before)?;
    after(&mut out)?;
    out.into_inner()?;
    packed.finish()
}

/// Writes the whole ARF, given its expanded [`Stream`](crate::Stream).
pub fn unpack(packed: &[u8], stream: &[u8], out: &mut dyn Write) -> anyhow::Result<()> {
    let mut packed = BufReader::new(zstd::Decoder::new(packed)?).take(MAX_UNPACKED_BYTES);
    let mut line = Vec::new();
    packed.by_ref().take(1024).read_until(b'\n', &mut line).context("the result is damaged")?;
    let header: serde_json::Value = serde_json::from_slice(&line).context("the result is damaged")?;
    ensure!(
        header["version"] == VERSION,
        "the result has format {}: use a newer stanchion",
        header["version"]
    );
    let header: Header = serde_json::from_value(header)?;
    let copied = io::copy(&mut packed.by_ref().take(header.before), out)?;
    ensure!(copied == header.before, "the result is damaged");
    out.write_all(stream)?;
    io::copy(&mut packed, out)?;
    ensure!(packed.limit() > 0, "the result is over the limit of {} GiB", MAX_UNPACKED_BYTES >> 30);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const STREAM: &[u8] = b"<stream/>";

    fn opened(packed: &[u8]) -> anyhow::Result<String> {
        let mut out = Vec::new();
        unpack(packed, STREAM, &mut out)?;
        Ok(String::from_utf8(out)?)
    }

    #[test]
    fn format_one_opens() {
        let stored = "{\"version\":1,\"before\":5}\n<arf></arf>";
        for packed in [
            zstd::encode_all(stored.as_bytes(), 1).unwrap(),
            pack(b"<arf>", |out| out.write_all(b"</arf>")).unwrap(),
        ] {
            assert_eq!(opened(&packed).unwrap(), "<arf><stream/></arf>");
        }
    }

    #[test]
    fn damage_is_an_error() {
        let packed = pack(b"<arf>", |out| out.write_all(b"</arf>")).unwrap();
        for length in 0..packed.len() {
            assert!(opened(&packed[..length]).is_err(), "cut at {length}");
        }
    }
}

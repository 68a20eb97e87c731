//! A packed result is one zstd frame: a line of JSON (the [`Header`]), then the ARF without its stream.

use std::io::{self, BufRead, BufReader, Read, Write};

use serde::{Deserialize, Serialize};
use stanchion_oval::Detail;
use stanchion_scanner::SystemScan;

use crate::decode::{DecodeError, MAX_UNPACKED_BYTES, parse_versioned};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    /// How many bytes of the ARF come before the stream.
    before: u64,
}

/// Compresses an ARF without its data stream. `before` is the part before the stream, and `after` writes the
/// rest.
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

/// Packs the ARF of a scan.
pub fn pack_scan(scan: &SystemScan) -> io::Result<Vec<u8>> {
    let (writer, mut before) = (scan.result_writer(Detail::Full), Vec::new());
    writer.arf_before_content(&mut before)?;
    pack(&before, |out| writer.arf_after_content(out))
}

/// Writes the whole ARF, by putting its expanded [`Stream`](crate::Stream) back into the packed result.
pub fn unpack(packed: &[u8], stream: &[u8], out: &mut dyn Write) -> Result<(), DecodeError> {
    const SUBJECT: &str = "the result";
    let mut packed = BufReader::new(zstd::Decoder::new(packed)?).take(MAX_UNPACKED_BYTES);
    let mut line = Vec::new();
    let read = packed.by_ref().take(1024).read_until(b'\n', &mut line);
    read.map_err(|error| DecodeError::Damaged(SUBJECT, Some(error)))?;
    let header: Header = parse_versioned(SUBJECT, &line, VERSION)?;
    if io::copy(&mut packed.by_ref().take(header.before), out)? != header.before {
        return Err(DecodeError::Damaged(SUBJECT, None));
    }
    out.write_all(stream)?;
    io::copy(&mut packed, out)?;
    if packed.limit() > 0 { Ok(()) } else { Err(DecodeError::TooLarge) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STREAM: &[u8] = b"<stream/>";

    fn opened(packed: &[u8]) -> Result<String, Box<dyn std::error::Error>> {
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

//! Reads an XML document that may be compressed with bzip2.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use stanchion_xml::{Document, Error, MAX_BYTES};

/// Limits how far a file may expand. Real SCAP content expands 10 to 50 times.
const MAX_RATIO: usize = 200;
const ALLOWED_AT_ANY_RATIO: usize = 16 << 20;

/// Reads a file of XML, or of XML compressed with bzip2.
pub fn read_document(path: &Path) -> Result<Document, Error> {
    let name = path.display().to_string();
    let unreadable = |error: std::io::Error| Error::new(&name, format!("cannot read the file: {error}"));
    let file = File::open(path).map_err(unreadable)?;
    let size = usize::try_from(file.metadata().map_err(unreadable)?.len()).unwrap_or(usize::MAX);
    if size > MAX_BYTES {
        return Err(Error::new(&name, format!("larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    let mut bytes = Vec::with_capacity(size + 1);
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    document(&name, bytes)
}

/// Parses bytes of XML, or of XML compressed with bzip2. Errors call the document `name`.
pub fn document(name: &str, bytes: Vec<u8>) -> Result<Document, Error> {
    if !bytes.starts_with(b"BZh") {
        return Document::from_bytes(name, bytes);
    }
    let limit = bytes.len().saturating_mul(MAX_RATIO).clamp(ALLOWED_AT_ANY_RATIO, MAX_BYTES);
    let mut unpacked = Vec::new();
    let mut decoder = bzip2::read::MultiBzDecoder::new(&*bytes).take(limit as u64 + 1);
    let damaged = |error| Error::new(name, format!("damaged bzip2 data: {error}"));
    decoder.read_to_end(&mut unpacked).map_err(damaged)?;
    if unpacked.len() > limit {
        let problem = format!("unpacks to more than the limit of {} MiB for a file of its size", limit >> 20);
        return Err(Error::new(name, problem));
    }
    Document::from_bytes(name, unpacked)
}

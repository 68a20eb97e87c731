//! Fuzz targets; see docs/reference/fuzzing.md. Each returns whether its input got past the parser.

use std::collections::BTreeSet;
use std::io;
use std::path::{Component, Path};

use crate::layer::{Found, search};

/// Searches the bytes as a layer, compressed or not, and checks that no link leads out of the image.
pub fn layer(bytes: &[u8]) -> bool {
    // Header checksums are recomputed, or the reader would reject every mutated header.
    let mut bytes = bytes.to_vec();
    for block in bytes.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    let found = search(&bytes[..], Path::new("a/ds.xml"), &mut BTreeSet::new(), &mut io::sink());
    if let Ok(Found::Symlink(target) | Found::Hardlink(target)) = &found {
        assert!(target.components().all(|part| matches!(part, Component::Normal(_))), "{target:?}");
    }
    found.is_ok()
}

#[test]
#[ignore = "needs python3"]
fn the_seeds_get_past_the_parser() {
    stanchion_testkit::replay("layer", layer);
}

//! rpm's own database format, which SUSE uses: a table of slots, each pointing at one header.

use std::fs::File;

use super::bytes::DatabaseError::{Damaged, Invalid};
use super::bytes::Endian::Little;
use super::bytes::{EachBlob, Result, read_at};

const PAGE: usize = 4096;
const BLOCK: usize = 16;
const FILE_HEADER: usize = 32;

/// Calls `each` with the header of every package in the file.
pub(super) fn read(file: &File, each: EachBlob) -> Result<()> {
    let header = read_at(file, 0, FILE_HEADER)?;
    if !header.starts_with(b"RpmP") {
        return Err(Invalid("it is not an ndb file"));
    }
    let slots = read_at(file, 0, Little.number(&header, 12, 4)? * PAGE)?;
    for slot in slots.get(FILE_HEADER..).ok_or(Damaged)?.chunks_exact(BLOCK) {
        if !slot.starts_with(b"Slot") {
            return Err(Damaged);
        }
        let start = (Little.number(slot, 8, 4)? * BLOCK) as u64;
        if start != 0 {
            let head = read_at(file, start, BLOCK)?;
            if !head.starts_with(b"BlbS") {
                return Err(Damaged);
            }
            each(&read_at(file, start + BLOCK as u64, Little.number(&head, 12, 4)?)?)?;
        }
    }
    Ok(())
}

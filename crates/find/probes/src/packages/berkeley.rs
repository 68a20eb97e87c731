//! The values of a Berkeley DB hash file, where RHEL 8 and older keep their packages.

use std::fs::File;

use super::bytes::DatabaseError::{Damaged, Invalid};
use super::bytes::{EachBlob, Endian, MAX_HEADER_BYTES, Result, Visited, length, read_at, slice};

const HASH_MAGIC: usize = 0x0006_1561;
const PAGE_HEADER: usize = 26;
const HASH_PAGES: [u8; 2] = [2, 13];
const OVERFLOW_PAGE: u8 = 7;
const INLINE: u8 = 1;
const OFF_PAGE: u8 = 3;

/// Calls `each` with the header of every package in the file.
pub(super) fn read(file: &File, each: EachBlob) -> Result<()> {
    let meta = read_at(file, 0, 512)?;
    // The file is in the byte order of the machine that made it.
    let has_magic = |order: &Endian| order.number(&meta, 12, 4).ok() == Some(HASH_MAGIC);
    let order = [Endian::Little, Endian::Big].into_iter().find(has_magic);
    let order = order.ok_or(Invalid("it is not a Berkeley DB hash file"))?;
    let (page_size, last_page) = (order.number(&meta, 20, 4)?, order.number(&meta, 32, 4)?);
    if !(512..=1 << 16).contains(&page_size) || length(file)? <= (last_page * page_size) as u64 {
        return Err(Invalid("it is truncated or damaged"));
    }
    let mut visited = Visited::default();
    let mut page = |number: usize| {
        visited.add(number)?;
        read_at(file, (number * page_size) as u64, page_size)
    };
    for bucket in 0..=order.number(&meta, 72, 4)? {
        // Buckets are allotted in groups that double, each with its own offset.
        let group = (bucket + 1).next_power_of_two().trailing_zeros() as usize;
        let mut next = bucket + order.number(&meta, 96 + 4 * group, 4)?;
        while next != 0 {
            let bytes = page(next)?;
            let entries = order.number(&bytes, 20, 2)?;
            if entries > 0 && !HASH_PAGES.contains(&bytes[25]) {
                return Err(Damaged);
            }
            for pair in (0..entries).step_by(2) {
                let offset = |index| order.number(&bytes, PAGE_HEADER + 2 * index, 2);
                let (key, start) = (offset(pair)?, offset(pair + 1)?);
                // Under key 0 is a counter, not a package.
                if order.number(&bytes, key + 1, 4)? == 0 {
                    continue;
                }
                match bytes.get(start..key).ok_or(Damaged)? {
                    [INLINE, blob @ ..] => each(blob)?,
                    reference @ [OFF_PAGE, ..] => each(&read_overflow_pages(order, reference, &mut page)?)?,
                    _ => return Err(Damaged),
                }
            }
            next = order.number(&bytes, 16, 4)?;
        }
    }
    Ok(())
}

fn read_overflow_pages(
    order: Endian,
    reference: &[u8],
    page: &mut dyn FnMut(usize) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let (mut next, size) = (order.number(reference, 4, 4)?, order.number(reference, 8, 4)?);
    let mut blob = Vec::new();
    while blob.len() < size {
        let bytes = page(next)?;
        if bytes[25] != OVERFLOW_PAGE || size > MAX_HEADER_BYTES {
            return Err(Damaged);
        }
        blob.extend(slice(&bytes, PAGE_HEADER, order.number(&bytes, 22, 2)?)?);
        next = order.number(&bytes, 16, 4)?;
    }
    Ok(blob)
}

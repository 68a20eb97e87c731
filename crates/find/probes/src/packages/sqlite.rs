//! The `Packages` table of an SQLite file, with its write-ahead log.
//!
//! SQLite itself opens files by path, which would leave the root, and must write to read a log.

use std::collections::HashMap;
use std::fs::File;

use super::bytes::DatabaseError::{Damaged, Invalid};
use super::bytes::Endian::{self, Big};
use super::bytes::{EachBlob, MAX_HEADER_BYTES, Result, Visited, length, read_at, slice};

const INTERIOR: u8 = 5;
const LEAF: u8 = 13;

/// Calls `each` with the header of every package in the file.
pub(super) fn read(file: File, log: Option<File>, each: EachBlob) -> Result<()> {
    let mut database = Database::new(file, log)?;
    let mut table = None;
    database.for_each_row(1, &mut |row| {
        if let [b"table", b"Packages", _, root, ..] = split_columns(row)?[..] {
            table = Some(Big.number(root, 0, root.len())?);
        }
        Ok(())
    })?;
    database.for_each_row(table.ok_or(Invalid("it has no Packages table"))?, &mut |row| {
        each(split_columns(row)?.get(1).ok_or(Damaged)?)
    })
}

struct Database {
    file: File,
    page_size: usize,
    usable: usize,
    /// The log, and where in it the committed version of a page is.
    log: Option<(File, HashMap<usize, u64>)>,
    visited: Visited,
}

impl Database {
    fn new(file: File, log: Option<File>) -> Result<Self> {
        let header = read_at(&file, 0, 100)?;
        let page_size = match Big.number(&header, 16, 2)? {
            1 => 1 << 16,
            size => size,
        };
        if !header.starts_with(b"SQLite format 3\0") || page_size < 512 {
            return Err(Invalid("it is not an SQLite file"));
        }
        let log = log.map(|log| committed_pages(&log, page_size).map(|pages| (log, pages))).transpose()?;
        let usable = page_size - usize::from(header[20]);
        Ok(Self { file, page_size, usable, log, visited: Visited::default() })
    }

    fn page(&mut self, number: usize) -> Result<Vec<u8>> {
        self.visited.add(number)?;
        match self.log.as_ref().and_then(|(log, pages)| Some((log, *pages.get(&number)?))) {
            Some((log, offset)) => read_at(log, offset, self.page_size),
            None => {
                let index = number.checked_sub(1).ok_or(Damaged)?;
                read_at(&self.file, (index * self.page_size) as u64, self.page_size)
            }
        }
    }

    fn for_each_row(&mut self, root: usize, each: EachBlob) -> Result<()> {
        let mut pending = vec![u32::try_from(root).map_err(|_| Damaged)? as usize];
        while let Some(number) = pending.pop() {
            let page = self.page(number)?;
            let header = if number == 1 { 100 } else { 0 };
            let cell = |first: usize, index: usize| Big.number(&page, header + first + 2 * index, 2);
            let cells = Big.number(&page, header + 3, 2)?;
            match page[header] {
                INTERIOR => {
                    pending.push(Big.number(&page, header + 8, 4)?);
                    for index in (0..cells).rev() {
                        pending.push(Big.number(&page, cell(12, index)?, 4)?);
                    }
                }
                LEAF => (0..cells).try_for_each(|index| each(&self.read_payload(&page, cell(8, index)?)?))?,
                _ => return Err(Damaged),
            }
        }
        Ok(())
    }

    fn read_payload(&mut self, page: &[u8], mut at: usize) -> Result<Vec<u8>> {
        let size = read_varint(page, &mut at)?;
        let _row_id = read_varint(page, &mut at)?;
        if size > MAX_HEADER_BYTES {
            return Err(Damaged);
        }
        let (most, least) = (self.usable - 35, (self.usable - 12) * 32 / 255 - 23);
        if size <= most {
            return Ok(slice(page, at, size)?.to_vec());
        }
        let local =
            Some(least + (size - least) % (self.usable - 4)).filter(|&local| local <= most).unwrap_or(least);
        let mut payload = slice(page, at, local)?.to_vec();
        let mut next = Big.number(page, at + local, 4)?;
        while payload.len() < size {
            let overflow = self.page(next)?;
            payload.extend(slice(&overflow, 4, (size - payload.len()).min(self.usable - 4))?);
            next = Big.number(&overflow, 0, 4)?;
        }
        Ok(payload)
    }
}

/// Finds each page's latest committed version in the log. A frame counts if its salt and checksum are right
/// and a commit follows it.
fn committed_pages(log: &File, page_size: usize) -> Result<HashMap<usize, u64>> {
    let (mut committed, mut pending, end) = (HashMap::new(), Vec::new(), length(log)?);
    if end < 32 {
        return Ok(committed);
    }
    let header = read_at(log, 0, 32)?;
    let order = if header[3] & 1 == 1 { Big } else { Endian::Little };
    let add = |sums: [u32; 2], bytes: &[u8]| {
        bytes.chunks_exact(8).try_fold(sums, |[first, second], words| {
            let first = first.wrapping_add(order.number(words, 0, 4)? as u32).wrapping_add(second);
            let second = second.wrapping_add(order.number(words, 4, 4)? as u32).wrapping_add(first);
            Result::<_>::Ok([first, second])
        })
    };
    let (mut sums, mut offset) = (add([0, 0], &header[..24])?, 32);
    while offset + 24 + page_size as u64 <= end {
        let frame = read_at(log, offset, 24 + page_size)?;
        sums = add(add(sums, &frame[..8])?, &frame[24..])?;
        if frame[8..16] != header[16..24] || frame[16..24] != *sums.map(u32::to_be_bytes).as_flattened() {
            break;
        }
        pending.push((Big.number(&frame, 0, 4)?, offset + 24));
        if Big.number(&frame, 4, 4)? != 0 {
            committed.extend(pending.drain(..));
        }
        offset += frame.len() as u64;
    }
    Ok(committed)
}

fn read_varint(bytes: &[u8], at: &mut usize) -> Result<usize> {
    let mut value = 0;
    for index in 0..9 {
        let byte = Big.number(bytes, *at, 1)?;
        *at += 1;
        value = if index == 8 { value << 8 | byte } else { value << 7 | byte & 0x7f };
        if byte < 0x80 {
            break;
        }
    }
    Ok(value)
}

fn split_columns(record: &[u8]) -> Result<Vec<&[u8]>> {
    let mut at = 0;
    let header_end = read_varint(record, &mut at)?;
    let (mut data, mut columns) = (header_end, Vec::new());
    while at < header_end {
        let size = match read_varint(record, &mut at)? {
            kind @ 0..=4 => kind,
            5 => 6,
            6 | 7 => 8,
            kind => kind.saturating_sub(12) / 2,
        };
        columns.push(slice(record, data, size)?);
        data += size;
    }
    Ok(columns)
}

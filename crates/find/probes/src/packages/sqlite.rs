//! The `Packages` table of an SQLite file, with its write-ahead log.
//!
//! SQLite itself opens files by path, which would leave the root, and must write to read a log.

use std::collections::HashMap;
use std::fs::File;

use stanchion_oval::Problem;

use super::database::Endian::{self, Big};
use super::database::{EachBlob, MAX_HEADER_BYTES, Visited, damaged, length, read_at, slice};

const INTERIOR: u8 = 5;
const LEAF: u8 = 13;

pub(super) fn read(file: File, log: Option<File>, each: EachBlob) -> Result<(), Problem> {
    let mut database = Database::new(file, log)?;
    let mut table = None;
    database.rows(1, &mut |row| {
        if let [b"table", b"Packages", _, root, ..] = columns(row)?[..] {
            table = Some(Big.number(root, 0, root.len())?);
        }
        Ok(())
    })?;
    database.rows(table.ok_or("it has no Packages table")?, &mut |row| {
        each(columns(row)?.get(1).ok_or_else(damaged)?)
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
    fn new(file: File, log: Option<File>) -> Result<Self, Problem> {
        let header = read_at(&file, 0, 100)?;
        let page_size = match Big.number(&header, 16, 2)? {
            1 => 1 << 16,
            size => size,
        };
        if !header.starts_with(b"SQLite format 3\0") || page_size < 512 {
            return Err("it is not an SQLite file".into());
        }
        let log = log.map(|log| committed_pages(&log, page_size).map(|pages| (log, pages))).transpose()?;
        Ok(Self {
            file,
            page_size,
            usable: page_size - usize::from(header[20]),
            log,
            visited: Visited::default(),
        })
    }

    fn page(&mut self, number: usize) -> Result<Vec<u8>, Problem> {
        self.visited.add(number)?;
        match self.log.as_ref().and_then(|(log, pages)| Some((log, *pages.get(&number)?))) {
            Some((log, offset)) => read_at(log, offset, self.page_size),
            None => read_at(
                &self.file,
                (number.checked_sub(1).ok_or_else(damaged)? * self.page_size) as u64,
                self.page_size,
            ),
        }
    }

    fn rows(&mut self, root: usize, each: EachBlob) -> Result<(), Problem> {
        let mut ahead = vec![u32::try_from(root).map_err(|_| damaged())? as usize];
        while let Some(number) = ahead.pop() {
            let page = self.page(number)?;
            let header = if number == 1 { 100 } else { 0 };
            let cell = |first: usize, index: usize| Big.number(&page, header + first + 2 * index, 2);
            let cells = Big.number(&page, header + 3, 2)?;
            match page[header] {
                INTERIOR => {
                    ahead.push(Big.number(&page, header + 8, 4)?);
                    for index in (0..cells).rev() {
                        ahead.push(Big.number(&page, cell(12, index)?, 4)?);
                    }
                }
                LEAF => (0..cells).try_for_each(|index| each(&self.payload(&page, cell(8, index)?)?))?,
                _ => return Err(damaged()),
            }
        }
        Ok(())
    }

    fn payload(&mut self, page: &[u8], mut at: usize) -> Result<Vec<u8>, Problem> {
        let size = varint(page, &mut at)?;
        let _row_id = varint(page, &mut at)?;
        if size > MAX_HEADER_BYTES {
            return Err(damaged());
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

/// A frame counts if its salt and checksum are right, and a commit follows it.
fn committed_pages(log: &File, page_size: usize) -> Result<HashMap<usize, u64>, Problem> {
    let (mut committed, mut pending, end) = (HashMap::new(), Vec::new(), length(log)?);
    if end < 32 {
        return Ok(committed);
    }
    let header = read_at(log, 0, 32)?;
    let order = if header[3] & 1 == 1 { Big } else { Endian::Little };
    let add = |sums: [u32; 2], bytes: &[u8]| {
        bytes.chunks_exact(8).try_fold(sums, |[first, second], words| {
            let first = first.wrapping_add(order.number(words, 0, 4)? as u32).wrapping_add(second);
            Ok::<_, Problem>([
                first,
                second.wrapping_add(order.number(words, 4, 4)? as u32).wrapping_add(first),
            ])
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

fn varint(bytes: &[u8], at: &mut usize) -> Result<usize, Problem> {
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

fn columns(record: &[u8]) -> Result<Vec<&[u8]>, Problem> {
    let mut at = 0;
    let header_end = varint(record, &mut at)?;
    let (mut data, mut columns) = (header_end, Vec::new());
    while at < header_end {
        let size = match varint(record, &mut at)? {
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

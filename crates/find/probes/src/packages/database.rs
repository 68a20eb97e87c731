//! Finding the rpm database, and reading the bytes of a file that may be damaged or hostile.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use stanchion_oval::Problem;

use super::header::Header;
use super::{berkeley, ndb, sqlite};
use crate::files::Root;

const FOLDERS: [&str; 3] = ["/var/lib/rpm", "/usr/lib/sysimage/rpm", "/usr/share/rpm"];
pub(super) const SIGNS_OF_AN_RPM_SYSTEM: [&str; 3] =
    ["/etc/redhat-release", "/etc/system-release", "/etc/zypp"];
/// rpm's own limit.
pub(super) const MAX_HEADER_BYTES: usize = 256 << 20;
/// A sparse file can claim terabytes.
const MAX_DATABASE_BYTES: u64 = 4 << 30;

pub(super) type EachBlob<'e> = &'e mut dyn FnMut(&[u8]) -> Result<(), Problem>;

type EachHeader<'e> = &'e mut dyn FnMut(&Header) -> Result<(), Problem>;

/// Calls `each` with every installed package. Having none is an error on a system built from rpms.
pub(super) fn each_header(root: &Root, each: EachHeader) -> Result<(), Problem> {
    let mut is_empty = true;
    read_first_database(root, &mut |header| {
        is_empty = false;
        each(header)
    })?;
    for marker in SIGNS_OF_AN_RPM_SYSTEM.iter().filter(|_| is_empty) {
        if root.find(Path::new(marker), false)?.is_some() {
            return Err(format!(
                "no rpm database in {} has any package, though {marker} exists",
                FOLDERS.join(", ")
            ));
        }
    }
    Ok(())
}

fn read_first_database(root: &Root, each: EachHeader) -> Result<(), Problem> {
    for folder in FOLDERS.map(Path::new) {
        for name in ["rpmdb.sqlite", "Packages.db", "Packages"] {
            let path = folder.join(name);
            let Some(file) = root.open_file(&path)? else {
                if root.find(&path, false)?.is_some() {
                    return Err(format!("the rpm database {} is not a regular file", path.display()));
                }
                continue;
            };
            let log =
                if name == "rpmdb.sqlite" { root.open_file(&folder.join("rpmdb.sqlite-wal"))? } else { None };
            let mut room = length(&file)? + log.as_ref().map_or(Ok(0), length)?;
            // A failure of `each` is not the database's fault.
            let mut ours = Ok(());
            let is_too_large = room > MAX_DATABASE_BYTES;
            let each_blob: EachBlob = &mut |blob| {
                // More than the files hold means that entries share their bytes.
                room = room.checked_sub(blob.len() as u64).ok_or_else(damaged)?;
                ours = each(&Header::new(blob)?);
                ours.clone()
            };
            let read = match name {
                _ if is_too_large => {
                    Err(format!("it is larger than the limit of {} GiB", MAX_DATABASE_BYTES >> 30))
                }
                "rpmdb.sqlite" => sqlite::read(file, log, each_blob),
                "Packages.db" => ndb::read(&file, each_blob),
                _ => berkeley::read(&file, each_blob),
            };
            ours?;
            return read
                .map_err(|problem| format!("cannot read the rpm database {}: {problem}", path.display()));
        }
    }
    Ok(())
}

pub(super) fn damaged() -> Problem {
    "it is damaged".to_owned()
}

/// The pages that were read. In a sound database no two links lead to the same one.
#[derive(Default)]
pub(super) struct Visited(HashSet<usize>);

impl Visited {
    pub fn add(&mut self, page: usize) -> Result<(), Problem> {
        self.0.insert(page).then_some(()).ok_or_else(damaged)
    }
}

pub(super) fn length(file: &File) -> Result<u64, Problem> {
    Ok(file.metadata().map_err(|error| error.to_string())?.len())
}

pub(super) fn read_at(file: &File, offset: u64, length: usize) -> Result<Vec<u8>, Problem> {
    if length > MAX_HEADER_BYTES {
        return Err(damaged());
    }
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, offset).map_err(|error| match error.kind() {
        std::io::ErrorKind::UnexpectedEof => "it is truncated".to_owned(),
        _ => error.to_string(),
    })?;
    Ok(bytes)
}

#[derive(Clone, Copy)]
pub(super) enum Endian {
    Big,
    Little,
}

impl Endian {
    /// The unsigned number of `width` bytes at `at`.
    pub fn number(self, bytes: &[u8], at: usize, width: usize) -> Result<usize, Problem> {
        let digits = slice(bytes, at, width)?.iter();
        let append = |number, byte: &u8| number << 8 | usize::from(*byte);
        Ok(match self {
            Self::Big => digits.fold(0, append),
            Self::Little => digits.rev().fold(0, append),
        })
    }
}

pub(super) fn slice(bytes: &[u8], at: usize, length: usize) -> Result<&[u8], Problem> {
    bytes.get(at..).and_then(|rest| rest.get(..length)).ok_or_else(damaged)
}

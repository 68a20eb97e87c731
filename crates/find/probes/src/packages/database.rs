//! Finds the rpm database, and passes each of its package headers to the caller.

use std::fs::File;
use std::path::Path;

use super::bytes::{DatabaseError, EachBlob, length};
use super::header::Header;
use super::{berkeley, ndb, sqlite};
use crate::error::{ProbeError, Result};
use crate::files::Root;

const FOLDERS: [&str; 3] = ["/var/lib/rpm", "/usr/lib/sysimage/rpm", "/usr/share/rpm"];
pub(super) const SIGNS_OF_AN_RPM_SYSTEM: [&str; 3] =
    ["/etc/redhat-release", "/etc/system-release", "/etc/zypp"];
/// A sparse file can claim terabytes.
const MAX_DATABASE_BYTES: u64 = 4 << 30;

type EachHeader<'e> = &'e mut dyn FnMut(&Header) -> Result<()>;

/// Calls `each` with every installed package. Having none is an error on a system built from rpms.
pub(crate) fn each_header(root: &Root, each: EachHeader) -> Result<()> {
    let mut is_empty = true;
    read_first_database(root, &mut |header| {
        is_empty = false;
        each(header)
    })?;
    if is_empty && let Some(marker) = root.first_existing(&SIGNS_OF_AN_RPM_SYSTEM, false)? {
        let folders = FOLDERS.join(", ");
        let problem = format!("no rpm database in {folders} has any package, though {marker} exists");
        return Err(ProbeError::Read(problem));
    }
    Ok(())
}

fn read_first_database(root: &Root, each: EachHeader) -> Result<()> {
    for folder in FOLDERS.map(Path::new) {
        for name in ["rpmdb.sqlite", "Packages.db", "Packages"] {
            let path = folder.join(name);
            let Some(file) = root.open_file(&path)? else {
                if root.find(&path, false)?.is_some() {
                    let problem = format!("the rpm database {} is not a regular file", path.display());
                    return Err(ProbeError::Read(problem));
                }
                continue;
            };
            let log =
                if name == "rpmdb.sqlite" { root.open_file(&folder.join("rpmdb.sqlite-wal"))? } else { None };
            // A failure of `each` stops the reading, but is not the database's fault.
            let mut outcome = Ok(());
            let read = read_blobs(name, file, log, &mut |blob| {
                outcome = each(&Header::new(blob)?);
                if outcome.is_ok() { Ok(()) } else { Err(DatabaseError::Damaged) }
            });
            let unreadable = |error| format!("cannot read the rpm database {}: {error}", path.display());
            return outcome.and(read.map_err(|error| ProbeError::Parse(unreadable(error))));
        }
    }
    Ok(())
}

/// Calls `each` with every header in a database file, whose `name` says which format it has.
fn read_blobs(name: &str, file: File, log: Option<File>, each: EachBlob) -> Result<(), DatabaseError> {
    let mut bytes_left = length(&file)? + log.as_ref().map_or(Ok(0), length)?;
    let is_too_large = bytes_left > MAX_DATABASE_BYTES;
    let each: EachBlob = &mut |blob| {
        // Entries that add up to more than the files hold must overlap.
        bytes_left = bytes_left.checked_sub(blob.len() as u64).ok_or(DatabaseError::Damaged)?;
        each(blob)
    };
    match name {
        _ if is_too_large => Err(DatabaseError::TooLarge { gibibytes: MAX_DATABASE_BYTES >> 30 }),
        "rpmdb.sqlite" => sqlite::read(file, log, each),
        "Packages.db" => ndb::read(&file, each),
        _ => berkeley::read(&file, each),
    }
}

//! Bounds-checked reading of a database file that may be damaged or hostile.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub(super) type Result<T, E = DatabaseError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DatabaseError {
    #[error("it is damaged")]
    Damaged,
    #[error("it is larger than the limit of {gibibytes} GiB")]
    TooLarge { gibibytes: u64 },
    /// A fault that only one format can have.
    #[error("{0}")]
    Invalid(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// rpm's own limit.
pub(super) const MAX_HEADER_BYTES: usize = 256 << 20;

pub(super) type EachBlob<'e> = &'e mut dyn FnMut(&[u8]) -> Result<()>;

/// The pages that were read. In a sound database no two links lead to the same one.
#[derive(Default)]
pub(super) struct Visited(HashSet<usize>);

impl Visited {
    /// Records a page, and fails if it was read before.
    pub fn add(&mut self, page: usize) -> Result<()> {
        self.0.insert(page).then_some(()).ok_or(DatabaseError::Damaged)
    }
}

pub(super) fn length(file: &File) -> Result<u64> {
    Ok(file.metadata()?.len())
}

pub(super) fn read_at(file: &File, offset: u64, length: usize) -> Result<Vec<u8>> {
    if length > MAX_HEADER_BYTES {
        return Err(DatabaseError::Damaged);
    }
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, offset).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => DatabaseError::Invalid("it is truncated"),
        _ => error.into(),
    })?;
    Ok(bytes)
}

#[derive(Clone, Copy)]
pub(super) enum Endian {
    Big,
    Little,
}

impl Endian {
    /// Returns the unsigned number of `width` bytes at `at`.
    pub fn number(self, bytes: &[u8], at: usize, width: usize) -> Result<usize> {
        let digits = slice(bytes, at, width)?.iter();
        let append = |number, byte: &u8| number << 8 | usize::from(*byte);
        Ok(match self {
            Self::Big => digits.fold(0, append),
            Self::Little => digits.rev().fold(0, append),
        })
    }
}

pub(super) fn slice(bytes: &[u8], at: usize, length: usize) -> Result<&[u8]> {
    bytes.get(at..).and_then(|rest| rest.get(..length)).ok_or(DatabaseError::Damaged)
}

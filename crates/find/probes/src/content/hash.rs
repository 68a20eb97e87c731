//! `filehash58`.

use std::io::{self, Read, Write};
use std::path::Path;

use sha2::Digest;
use stanchion_oval::{Problem, Query, Sink, Value};

use crate::Probes;
use crate::files::{cannot_read, located, supplied};
use crate::secrets::{Access, Screen};

/// A sparse file can claim terabytes.
const MAX_BYTES: u64 = 4 << 30;

#[derive(Clone, Copy)]
pub(crate) enum Algorithm {
    Md5,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

impl Algorithm {
    const NAMES: [(&str, Self); 6] = [
        ("MD5", Self::Md5),
        ("SHA-1", Self::Sha1),
        ("SHA-224", Self::Sha224),
        ("SHA-256", Self::Sha256),
        ("SHA-384", Self::Sha384),
        ("SHA-512", Self::Sha512),
    ];

    /// In hexadecimal; `None` if there is no regular file there.
    pub fn of_file(self, probes: &Probes, path: &Path) -> Result<Option<String>, Problem> {
        let digest = match supplied(probes.system, path) {
            Some(text) => self.of(&mut text.as_ref()?.as_bytes()),
            None => {
                let Some(file) = probes.system.root.open_file(path)? else { return Ok(None) };
                if file.metadata().map_err(|error| cannot_read(path, error))?.len() > MAX_BYTES {
                    return Err(format!(
                        "{} is larger than the limit of {} GiB",
                        path.display(),
                        MAX_BYTES >> 30
                    ));
                }
                self.of(&mut file.take(MAX_BYTES))
            }
        };
        digest.map(Some).map_err(|error| cannot_read(path, error))
    }

    pub fn of(self, input: &mut dyn Read) -> io::Result<String> {
        fn digest<D: Digest + Write>(input: &mut dyn Read) -> io::Result<String> {
            let mut state = D::new();
            io::copy(input, &mut state)?;
            Ok(hex::encode(state.finalize()))
        }
        match self {
            Self::Md5 => digest::<md5::Md5>(input),
            Self::Sha1 => digest::<sha1::Sha1>(input),
            Self::Sha224 => digest::<sha2::Sha224>(input),
            Self::Sha256 => digest::<sha2::Sha256>(input),
            Self::Sha384 => digest::<sha2::Sha384>(input),
            Self::Sha512 => digest::<sha2::Sha512>(input),
        }
    }
}

pub(super) fn read(probes: &Probes, query: &Query, path: &Path, sink: &mut Sink) -> Result<(), Problem> {
    for (name, algorithm) in Algorithm::NAMES {
        if query.required("hash_type")?.accepts_text(name)?
            && let Some(hash) = algorithm.of_file(probes, path)?
        {
            // A short secret can be guessed from its hash.
            let screen = Screen::new(query, Access::of_file(&probes.system.root, path));
            let is_safe = screen.access == Access::Public || screen.knows(&hash);
            let hash = if is_safe { Value::from(hash) } else { Value::from(hash).concealed() };
            sink.push(located(path).with("hash_type", name).with("hash", hash));
        }
    }
    Ok(())
}

//! Searches one layer for one path.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use tar::EntryType;

use crate::{MAX_FILE_BYTES, MAX_LAYER_BYTES};

/// tar reads long names and extended headers whole into memory, so the gap between entries is limited.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// What a layer has at the wanted path.
#[derive(Debug, PartialEq)]
pub(crate) enum Found {
    /// The file, which has been copied out.
    File,
    /// The path, or a folder above it, is a symbolic link. The search restarts from the top layer with this
    /// path.
    Symlink(PathBuf),
    /// The path is a hard link. The search continues from this layer down with this path.
    Hardlink(PathBuf),
    /// This layer removes the path from those below.
    Removed,
    Nothing,
}

/// Makes a path relative to the image's root, which `..` cannot leave.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => drop(normal.pop()),
            _ => {}
        }
    }
    normal
}

/// Looks for `wanted` in one layer, and copies it to `out` if it is a file. `folders` collects the folders
/// above `wanted` in the layers searched so far, because they hide links in lower layers.
pub(crate) fn search(
    mut layer: impl BufRead,
    wanted: &Path,
    folders: &mut BTreeSet<PathBuf>,
    out: &mut impl Write,
) -> anyhow::Result<Found> {
    let plain: Box<dyn Read> = match layer.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(layer)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(layer)?),
        _ => Box::new(layer),
    };
    let allowance = std::cell::Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Metered { inner: plain, allowance: &allowance });
    let (mut removed, mut unpacked) = (false, 0u64);
    for entry in archive.entries()? {
        let mut entry = entry.context("it is not a sound tar archive")?;
        // The position includes long names, and the size includes the holes of a sparse file.
        unpacked = unpacked.max(entry.raw_file_position()).saturating_add(entry.size());
        ensure!(unpacked <= MAX_LAYER_BYTES, "it unpacks to more than {} GiB", MAX_LAYER_BYTES >> 30);
        allowance.set(entry.size() + MAX_HEADER_BYTES);
        // A sparse file reads fewer bytes than its size. The unused allowance must not pass to the next
        // header.
        if entry.header().entry_type().is_gnu_sparse() {
            io::copy(&mut entry, &mut io::sink())?;
            allowance.set(MAX_HEADER_BYTES);
        }

        let path = normalize(&entry.path()?);
        removed |= whites_out(&path, wanted);
        let Ok(rest) = wanted.strip_prefix(&path) else { continue };
        let target = || anyhow::Ok(entry.link_name()?.context("a link has no target")?.into_owned());
        match (entry.header().entry_type(), rest.as_os_str().is_empty()) {
            (EntryType::Symlink, _) if folders.contains(&path) => return Ok(Found::Removed),
            (EntryType::Symlink, _) => {
                return Ok(Found::Symlink(normalize(&path.with_file_name("").join(target()?).join(rest))));
            }
            (EntryType::Link, true) => return Ok(Found::Hardlink(normalize(&target()?))),
            (EntryType::Regular, true) => {
                let size = entry.size();
                let (path, limit) = (path.display(), MAX_FILE_BYTES >> 20);
                ensure!(size <= MAX_FILE_BYTES, "/{path} has {size} bytes, over the limit of {limit} MiB");
                ensure!(io::copy(&mut entry, out)? == size, "it ends in the middle of /{path}");
                return Ok(Found::File);
            }
            (_, true) => bail!("/{} is not a regular file", path.display()),
            (EntryType::Regular, false) => removed = true,
            (EntryType::Directory, false) => drop(folders.insert(path)),
            (_, false) => {}
        }
    }
    Ok(if removed { Found::Removed } else { Found::Nothing })
}

fn whites_out(entry: &Path, wanted: &Path) -> bool {
    match entry.file_name().and_then(|name| name.as_bytes().strip_prefix(b".wh.")) {
        Some(b".wh..opq") => entry.parent().is_some_and(|folder| wanted.starts_with(folder)),
        Some(name) => wanted.starts_with(entry.with_file_name(std::ffi::OsStr::from_bytes(name))),
        None => false,
    }
}

/// A reader that fails once it has read more than its allowance, which can be reset while it is in use.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("an entry's header is over 1 MiB"))?);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for &(path, kind, text) in entries {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            if kind.is_file() {
                header.set_size(text.len() as u64);
                builder.append_data(&mut header, path, text.as_bytes()).unwrap();
            } else {
                header.set_size(0);
                builder.append_link(&mut header, path, text).unwrap();
            }
        }
        builder.into_inner().unwrap()
    }

    fn find(layer: &[u8], wanted: &str) -> anyhow::Result<(Found, String)> {
        let mut out = Vec::new();
        Ok((
            search(layer, &normalize(Path::new(wanted)), &mut BTreeSet::new(), &mut out)?,
            String::from_utf8(out)?,
        ))
    }

    #[test]
    fn finds_a_file_however_the_layer_is_compressed() {
        let plain =
            layer(&[("./other", EntryType::Regular, "no"), ("./a/ds.xml", EntryType::Regular, "yes")]);
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&plain).unwrap();
        for packed in [zstd::encode_all(&plain[..], 1).unwrap(), gzip.finish().unwrap(), plain] {
            assert_eq!(find(&packed, "/a/ds.xml").unwrap(), (Found::File, "yes".into()));
        }
    }

    #[test]
    fn whiteouts_hide_only_lower_layers() {
        for marker in ["a/.wh.ds.xml", ".wh.a", "a/.wh..wh..opq"] {
            assert_eq!(
                find(&layer(&[(marker, EntryType::Regular, "")]), "a/ds.xml").unwrap().0,
                Found::Removed
            );
        }
        assert_eq!(
            find(&layer(&[("a/.wh.ds", EntryType::Regular, "")]), "a/ds.xml").unwrap().0,
            Found::Nothing
        );
        let replaced =
            layer(&[("a/.wh..wh..opq", EntryType::Regular, ""), ("a/ds.xml", EntryType::Regular, "new")]);
        assert_eq!(find(&replaced, "a/ds.xml").unwrap(), (Found::File, "new".into()));
    }

    #[test]
    fn links_stay_inside_the_image() {
        let links = layer(&[("a/b", EntryType::Symlink, "../../../etc"), ("c", EntryType::Link, "a/d")]);
        assert_eq!(find(&links, "a/b/passwd").unwrap().0, Found::Symlink("etc/passwd".into()));
        assert_eq!(find(&links, "c").unwrap().0, Found::Hardlink("a/d".into()));
    }

    #[test]
    fn a_sparse_file_does_not_raise_the_header_limit() {
        let mut header = tar::Header::new_gnu();
        header.set_path("holes").unwrap();
        header.set_entry_type(EntryType::GNUSparse);
        header.set_size(0);
        let gnu = header.as_gnu_mut().unwrap();
        gnu.set_real_size(8 << 20);
        gnu.sparse[0].set_offset(8 << 20);
        gnu.sparse[0].set_length(0);
        header.set_cksum();
        let after = |name: &str| {
            [header.as_bytes().as_slice(), &layer(&[(name, EntryType::Regular, "yes")])].concat()
        };
        assert_eq!(find(&after("ds.xml"), "ds.xml").unwrap(), (Found::File, "yes".into()));
        let error = format!("{:#}", find(&after(&"x".repeat(2 << 20)), "ds.xml").unwrap_err());
        assert!(error.contains("header is over 1 MiB"), "{error}");
    }

    #[test]
    fn oversized_and_broken_layers_are_refused_with_the_cause() {
        let claiming = |kind, size| {
            let mut header = tar::Header::new_gnu();
            header.set_path("ds.xml").unwrap();
            header.set_entry_type(kind);
            header.set_size(size);
            header.set_cksum();
            [header.as_bytes().as_slice(), &vec![b'x'; 2 << 20]].concat()
        };
        for (layer, cause) in [
            (claiming(EntryType::Regular, MAX_FILE_BYTES + 1), "over the limit of 128 MiB"),
            (claiming(EntryType::Regular, MAX_LAYER_BYTES), "more than 4 GiB"),
            (claiming(EntryType::Regular, 3 << 20), "ends in the middle"),
            (claiming(EntryType::GNULongName, 1 << 30), "header is over 1 MiB"),
            (vec![b'x'; 1024], "not a sound tar archive"),
        ] {
            let error = format!("{:#}", find(&layer, "ds.xml").unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}

//! Writing output files so that a failed write leaves the old file as it was.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

const BUFFER_BYTES: usize = 64 << 10;
/// The kernel's own limit on a chain of links.
const MAX_LINKS: usize = 40;

/// Writes to a path that the user named. A link is followed, and a pipe or a device is written in place.
pub fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let written = match replaceable_file(path) {
        Some(file) => replace_atomically(&file, write),
        None => File::create(path).and_then(|stream| write_buffered(&stream, write)),
    };
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Writes to a path whose name came from the cluster. A link there is replaced, and never followed.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    replace_atomically(path, write).with_context(|| format!("cannot write {}", path.display()))
}

/// Refuses to write results over a file that is being read.
pub fn ensure_not_inputs<'p>(
    inputs: impl IntoIterator<Item = &'p Path>,
    outputs: impl IntoIterator<Item = &'p PathBuf>,
) -> anyhow::Result<()> {
    let identity =
        |path: &Path| path.metadata().ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()));
    let inputs: Vec<_> = inputs.into_iter().filter_map(identity).collect();
    match outputs.into_iter().find(|output| identity(output).is_some_and(|file| inputs.contains(&file))) {
        Some(output) => bail!("{} is an input; write the results to another file", output.display()),
        None => Ok(()),
    }
}

/// Follows links to the file to replace. Gives `None` for a pipe, a device or a descriptor like `/dev/stdout`.
fn replaceable_file(path: &Path) -> Option<PathBuf> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return None;
    }
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        if path.starts_with("/proc") || path.starts_with("/dev/fd") {
            return None;
        }
        match path.read_link() {
            Ok(target) => path = folder_of(&path).join(target),
            Err(_) => return Some(path),
        }
    }
    None
}

/// Writes a temporary file with the old file's owner and mode, then renames it over `path`.
fn replace_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file);
    // The umask narrows this mode, as it does for any new file.
    let mode = Permissions::from_mode(if existing.is_some() { 0o600 } else { 0o666 });
    let partial =
        tempfile::Builder::new().prefix(".stanchion-").permissions(mode).tempfile_in(folder_of(path))?;
    if let Some(existing) = existing {
        // Only root can give a file away, so for anyone else it becomes their own.
        let _ = fchown(partial.as_file(), Some(existing.uid()), Some(existing.gid()));
        partial.as_file().set_permissions(existing.permissions())?;
    }
    write_buffered(partial.as_file(), write)?;
    partial.as_file().sync_data()?;
    partial.persist(path).map(drop).map_err(|failure| failure.error)
}

fn write_buffered(file: &File, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
    write(&mut out).and_then(|()| out.flush())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_earlier_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("report");
        fs::write(&path, "earlier").unwrap();
        let failed = write_file(&path, |out| {
            out.write_all(&[b'x'; 2 * BUFFER_BYTES])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(failed.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "earlier");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_link_is_followed_and_the_mode_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["report", "latest"].map(|name| folder.path().join(name));
        fs::write(&file, "earlier").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink("report", &link).unwrap();
        write_file(&link, |out| out.write_all(b"later")).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "later");
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o640);
        assert!(link.is_symlink());
    }

    #[test]
    fn devices_and_open_descriptors_are_not_replaced() {
        for path in ["/dev/null", "/dev/stdout", "/dev/fd/1"] {
            assert_eq!(replaceable_file(Path::new(path)), None, "{path}");
        }
    }
}

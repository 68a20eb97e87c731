//! Reads and atomic writes below a node's root.
//!
//! Every path here is real: [`resolve`] has taken its links out. Each step is opened from the descriptor of
//! the last and never follows a link, so one that appears meanwhile is an error and not a way out.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{self, Access, AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;
use stanchion_model::sha256;

use crate::entry::{Entry, Stored, split};

/// Where a new file is made before it takes its name. Programs that read a whole folder skip it.
pub const SCRATCH: &str = ".stanchion-new";
/// For a file that must be backed up.
const MAX_BYTES: u64 = 64 << 20;
/// The kernel's own limits.
const MAX_LINKS: usize = 40;
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;
/// The kernel works these out from the contents.
const DERIVED_ATTRIBUTES: [&str; 2] = ["security.evm", "security.ima"];
const OPEN: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

pub struct Root(OwnedFd);

/// Takes the links out of `path`, as a chroot would. `follow` says whether one at the very end counts.
pub fn resolve(path: &str, follow: bool, link: impl Fn(&str) -> Result<Option<String>>) -> Result<String> {
    let steps =
        |path: &str| path.rsplit('/').filter(|it| !["", "."].contains(it)).map(String::from).collect();
    let (mut real, mut links) = (String::new(), 0);
    let mut ahead: Vec<String> = steps(path);
    while let Some(name) = ahead.pop() {
        if name == ".." {
            real.truncate(split(&real).0.len());
            continue;
        }
        let next = format!("{real}/{name}");
        match if follow || !ahead.is_empty() { link(&next)? } else { None } {
            None => real = next,
            Some(target) => {
                links += 1;
                ensure!(links <= MAX_LINKS, "{path} leads through a loop of links");
                if target.starts_with('/') {
                    real.clear();
                }
                ahead.append(&mut steps(&target));
            }
        }
    }
    Ok(real)
}

impl Root {
    pub fn open(folder: &Path) -> Result<Self> {
        let top = fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
        Ok(Self(top.with_context(|| format!("cannot open the root {}", folder.display()))?))
    }

    /// Where a path leads on the disk as it is.
    pub fn real(&self, path: &str) -> Result<String> {
        resolve(path, true, |step| self.link(step))
    }

    pub fn folder(&self, path: &str) -> Result<Option<OwnedFd>> {
        let mut here = fs::openat(&self.0, ".", OPEN | OFlags::DIRECTORY, Mode::empty())?;
        for name in path.split('/').skip(1) {
            here = match fs::openat(&here, name, OPEN | OFlags::DIRECTORY, Mode::empty()) {
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
                opened => opened.with_context(|| format!("cannot open {path}"))?,
            };
        }
        Ok(Some(here))
    }

    /// The folder that holds the path, and the status of what is at it.
    pub fn find(&self, path: &str) -> Result<Option<(OwnedFd, fs::Stat)>> {
        let (folder, name) = split(path);
        let Some(folder) = self.folder(folder)? else { return Ok(None) };
        match fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            status => Ok(Some((folder, status.with_context(|| format!("cannot read {path}"))?))),
        }
    }

    /// Whether anything is where a path leads.
    pub fn has(&self, path: &str) -> bool {
        self.real(path).and_then(|real| self.find(&real)).is_ok_and(|found| found.is_some())
    }

    pub fn link(&self, path: &str) -> Result<Option<String>> {
        match self.find(path)? {
            Some((folder, status)) if FileType::from_raw_mode(status.st_mode) == FileType::Symlink => {
                let target = fs::readlinkat(folder, split(path).1, Vec::new())?.into_string();
                Ok(Some(target.with_context(|| format!("the link {path} does not hold UTF-8"))?))
            }
            _ => Ok(None),
        }
    }

    /// With a file's bytes.
    pub fn read(&self, path: &str) -> Result<(Entry, Vec<u8>)> {
        let Some((folder, status)) = self.find(path)? else { return Ok((Entry::Absent, Vec::new())) };
        let (uid, gid, mut bytes) = (status.st_uid, status.st_gid, Vec::new());
        let entry = match FileType::from_raw_mode(status.st_mode) {
            FileType::Directory => Entry::Folder,
            FileType::Symlink => Entry::Link { target: self.link(path)?.unwrap_or_default(), uid, gid },
            FileType::RegularFile => {
                let cannot_read = || format!("cannot read {path}");
                let file = File::from(
                    fs::openat(folder, split(path).1, OPEN, Mode::empty()).with_context(cannot_read)?,
                );
                (&file).take(MAX_BYTES + 1).read_to_end(&mut bytes).with_context(cannot_read)?;
                ensure!(bytes.len() as u64 <= MAX_BYTES, "{path} is larger than {} MiB", MAX_BYTES >> 20);
                Entry::File(Stored {
                    sha256: sha256(&bytes),
                    mode: status.st_mode & 0o7777,
                    uid,
                    gid,
                    attributes: attributes(&file).with_context(cannot_read)?,
                    modified: Some((status.st_mtime, status.st_mtime_nsec.try_into()?)),
                    hard_links: Vec::new(),
                })
            }
            _ => bail!("{path} is a device, a socket or a FIFO"),
        };
        Ok((entry, bytes))
    }

    /// The names in a folder, sorted.
    pub fn list(&self, path: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in self.folder(path)?.map(fs::Dir::new).transpose()?.into_iter().flatten() {
            names.extend(
                entry?.file_name().to_str().ok().filter(|it| ![".", ".."].contains(it)).map(String::from),
            );
        }
        names.sort();
        Ok(names)
    }

    /// Whether entries can be made in the folder, or in the nearest one above it that exists.
    pub fn check_writable(&self, mut path: &str) -> Result<()> {
        loop {
            if let Some(folder) = self.folder(path)? {
                let allowed = fs::accessat(folder, ".", Access::WRITE_OK, AtFlags::empty());
                return allowed.with_context(|| format!("cannot write in {path}/"));
            }
            path = split(path).0;
        }
    }

    /// Makes the path hold the entry, durably. A folder that is not empty stays.
    pub fn put(&self, path: &str, entry: &Entry, bytes: &[u8]) -> Result<()> {
        self.try_put(path, entry, bytes).with_context(|| format!("cannot write {path}"))
    }

    fn try_put(&self, path: &str, entry: &Entry, bytes: &[u8]) -> Result<()> {
        let (folder, name) = split(path);
        let Some(folder) = self.folder(folder)? else {
            ensure!(*entry == Entry::Absent, "its folder is gone");
            return Ok(());
        };
        self.sweep(path)?;
        match entry {
            Entry::Absent => match fs::unlinkat(&folder, name, AtFlags::empty()) {
                Ok(()) | Err(Errno::NOENT) => {}
                Err(Errno::ISDIR) => match fs::unlinkat(&folder, name, AtFlags::REMOVEDIR) {
                    Err(Errno::NOTEMPTY | Errno::EXIST | Errno::BUSY) => {}
                    removed => removed?,
                },
                Err(error) => bail!(error),
            },
            Entry::Folder => {
                // Under its own name it could be left with the umask's mode.
                let mode = Mode::from_raw_mode(0o755);
                fs::mkdirat(&folder, SCRATCH, mode)?;
                fs::fchmod(fs::openat(&folder, SCRATCH, OPEN | OFlags::DIRECTORY, Mode::empty())?, mode)?;
            }
            Entry::Link { target, uid, gid } => {
                fs::symlinkat(target, &folder, SCRATCH)?;
                let (uid, gid) = (Some(Uid::from_raw(*uid)), Some(Gid::from_raw(*gid)));
                fs::chownat(&folder, SCRATCH, uid, gid, AtFlags::SYMLINK_NOFOLLOW)?;
            }
            Entry::File(stored) => {
                let flags = OPEN | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
                fill(
                    &fs::openat(&folder, SCRATCH, flags, Mode::from_raw_mode(0o600))?.into(),
                    stored,
                    bytes,
                )?;
            }
        }
        if *entry != Entry::Absent {
            fs::renameat(&folder, SCRATCH, &folder, name)?;
        }
        Ok(fs::fsync(folder)?)
    }

    /// Makes `path` another name of the file `existing`, durably.
    pub fn put_hard_link(&self, path: &str, existing: &str) -> Result<()> {
        let open =
            |path| self.folder(split(path).0)?.with_context(|| format!("the folder of {path} is gone"));
        let (from, folder) = (open(existing)?, open(path)?);
        self.sweep(path)?;
        fs::linkat(from, split(existing).1, &folder, SCRATCH, AtFlags::empty())?;
        fs::renameat(&folder, SCRATCH, &folder, split(path).1)?;
        Ok(fs::fsync(folder)?)
    }

    /// Makes a folder and those above it.
    pub fn make_folders(&self, path: &str) -> Result<()> {
        for end in path.match_indices('/').map(|(end, _)| end).chain([path.len()]) {
            if self.folder(&path[..end])?.is_none() {
                self.put(&path[..end], &Entry::Folder, &[])?;
            }
        }
        Ok(())
    }

    /// Whether the folder exists on a file system from which programs may run.
    pub fn allows_programs(&self, path: &str) -> bool {
        let status = self.folder(path).ok().flatten().and_then(|folder| fs::fstatvfs(folder).ok());
        status.is_some_and(|status| !status.f_flag.contains(fs::StatVfsMountFlags::NOEXEC))
    }

    /// Removes what an interrupted write to the path left beside it.
    pub fn sweep(&self, path: &str) -> Result<()> {
        if let Some((folder, status)) = self.find(&format!("{}/{SCRATCH}", split(path).0))? {
            let is_folder = FileType::from_raw_mode(status.st_mode) == FileType::Directory;
            fs::unlinkat(folder, SCRATCH, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?;
        }
        Ok(())
    }
}

fn fill(mut file: &File, stored: &Stored, bytes: &[u8]) -> Result<()> {
    file.write_all(bytes)?;
    // In this order: a change of owner clears the set-id bits and the file's capabilities.
    fs::fchown(file, Some(Uid::from_raw(stored.uid)), Some(Gid::from_raw(stored.gid)))
        .context("cannot set its owner")?;
    let inherited = attributes(file)?;
    if inherited.contains_key("system.posix_acl_access") {
        // It comes from the folder, and would grant more than the mode says.
        fs::fremovexattr(file, "system.posix_acl_access")?;
    }
    for (name, value) in &stored.attributes {
        if !name.starts_with("security.") || inherited.get(name) != Some(value) {
            let set = fs::fsetxattr(file, name, &hex::decode(value)?, XattrFlags::empty());
            set.with_context(|| format!("cannot set its attribute {name}"))?;
        }
    }
    fs::fchmod(file, Mode::from_raw_mode(stored.mode)).context("cannot set its mode")?;
    if let Some((tv_sec, tv_nsec)) = stored.modified {
        let time = Timespec { tv_sec, tv_nsec };
        fs::futimens(file, &Timestamps { last_access: time, last_modification: time })?;
    }
    Ok(fs::fsync(file)?)
}

fn attributes(file: &File) -> Result<BTreeMap<String, String>> {
    let mut buffer = vec![0; MAX_ATTRIBUTE_BYTES];
    let length = match fs::flistxattr(file, &mut buffer[..]) {
        Err(Errno::NOTSUP) => 0,
        listed => listed?,
    };
    let names = String::from_utf8(buffer[..length].to_vec())?;
    let mut found = BTreeMap::new();
    for name in names.split_terminator('\0').filter(|name| !DERIVED_ATTRIBUTES.contains(name)) {
        let length = fs::fgetxattr(file, name, &mut buffer[..])?;
        found.insert(name.into(), hex::encode(&buffer[..length]));
    }
    Ok(found)
}

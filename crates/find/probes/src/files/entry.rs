//! A file as a walk meets it, and the items that describe it.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, lgetxattr, statat};
use rustix::io::Errno;
use stanchion_oval::{Fields, Item, PERMISSION_BITS, Problem, Value};

use super::root::is_absence;
use super::{Found, cannot_read, located, split};

#[derive(Clone, Copy, Default)]
pub(crate) struct Status {
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub size: i64,
    pub accessed: i64,
    pub changed: i64,
    pub modified: i64,
    pub device: u64,
    pub inode: u64,
    pub special_device: u64,
}

impl Status {
    /// Of the name itself, even if it is a link or an automount point.
    pub fn at(directory: BorrowedFd, name: &OsStr) -> Result<Option<Self>, Errno> {
        match statat(directory, name, AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT) {
            Ok(stat) => Ok(Some(Self {
                mode: stat.st_mode,
                user: stat.st_uid,
                group: stat.st_gid,
                size: stat.st_size,
                accessed: stat.st_atime,
                changed: stat.st_ctime,
                modified: stat.st_mtime,
                device: stat.st_dev,
                inode: stat.st_ino,
                special_device: stat.st_rdev,
            })),
            Err(error) if is_absence(error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub fn is_link(&self) -> bool {
        self.file_type() == FileType::Symlink
    }

    pub fn is_directory(&self) -> bool {
        self.file_type() == FileType::Directory
    }

    pub fn is_regular(&self) -> bool {
        self.file_type() == FileType::RegularFile
    }

    fn type_name(&self) -> &'static str {
        match self.file_type() {
            FileType::RegularFile => "regular",
            FileType::Directory => "directory",
            FileType::Symlink => "symbolic link",
            FileType::Fifo => "fifo",
            FileType::Socket => "socket",
            FileType::CharacterDevice => "character special",
            FileType::BlockDevice => "block special",
            FileType::Unknown => "unknown",
        }
    }
}

pub(crate) struct Entry<'a> {
    pub path: &'a Path,
    /// A directory that was asked for as such has a `path`, but no `filename` or `filepath`.
    pub as_directory: bool,
    /// Its directory and its name there; none for a supplied file.
    place: Option<(BorrowedFd<'a>, &'a OsStr)>,
    /// Taken once, and only if some selection wants the file.
    status: OnceCell<Result<Option<Status>, Errno>>,
}

impl<'a> Entry<'a> {
    pub fn new(path: &'a Path, directory: BorrowedFd<'a>, name: &'a OsStr) -> Self {
        Self { path, as_directory: false, place: Some((directory, name)), status: OnceCell::new() }
    }

    pub fn found(path: &'a Path, found: &'a Found) -> Self {
        Self { status: Ok(Some(found.status)).into(), ..Self::new(path, found.parent.as_fd(), &found.name) }
    }

    pub fn supplied(path: &'a Path, size: usize) -> Self {
        let status = Status { mode: 0o100_600, size: size as i64, ..Status::default() };
        Self { path, as_directory: false, place: None, status: Ok(Some(status)).into() }
    }

    pub fn into_directory(self) -> Self {
        Self { as_directory: true, ..self }
    }

    pub fn status(&self) -> Result<Option<&Status>, Problem> {
        let take = || self.place.map_or(Ok(None), |(directory, name)| Status::at(directory, name));
        self.status
            .get_or_init(take)
            .as_ref()
            .map(Option::as_ref)
            .map_err(|error| cannot_read(self.path, *error))
    }

    pub fn extended_attribute(&self, attribute: &str) -> Result<Option<Vec<u8>>, Problem> {
        let Some((directory, name)) = self.place else { return Ok(None) };
        // There is no `getxattrat` before Linux 6.13.
        let path = PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name);
        let mut value = [0; 4096];
        match lgetxattr(&path, attribute, &mut value) {
            Ok(length) => Ok(Some(value[..length].to_vec())),
            Err(Errno::NODATA | Errno::NOTSUP | Errno::NOENT) => Ok(None),
            Err(error) => Err(cannot_read(self.path, error)),
        }
    }

    fn located(&self) -> Item {
        if self.as_directory {
            Item::default().with("path", self.path.to_string_lossy())
        } else {
            located(self.path)
        }
    }

    pub fn item(&self) -> Item {
        let numbers = ["type", "group_id", "user_id", "a_time", "c_time", "m_time", "size"];
        let names =
            numbers.into_iter().chain(PERMISSION_BITS.map(|(name, _)| name)).chain(["has_extended_acl"]);
        names.fold(self.located(), |item, name| item.with_each(name, self.property(name)))
    }

    fn property(&self, name: &str) -> Option<Value<'static>> {
        let status = self.status().ok()??;
        Some(match name {
            "type" => Value::Text(status.type_name().into()),
            "group_id" => i64::from(status.group).into(),
            "user_id" => i64::from(status.user).into(),
            "a_time" => status.accessed.into(),
            "c_time" => status.changed.into(),
            "m_time" => status.modified.into(),
            "size" => status.size.into(),
            "has_extended_acl" => {
                let has = |list| self.extended_attribute(list).map(|found| found.is_some());
                let inherited = status.is_directory() && has("system.posix_acl_default").ok()?;
                (inherited || has("system.posix_acl_access").ok()?).into()
            }
            _ => PERMISSION_BITS
                .iter()
                .find(|(bit, _)| *bit == name)
                .map(|(_, bit)| status.mode & bit != 0)?
                .into(),
        })
    }

    /// `None` for a file without a label.
    pub fn security_context(&self) -> Result<Option<Item>, Problem> {
        let label = self.extended_attribute("security.selinux")?;
        Ok(label.and_then(|label| security_context(self.located(), &String::from_utf8_lossy(&label))))
    }
}

impl Fields for Entry<'_> {
    fn visit(&self, name: &str, each: &mut dyn FnMut(&Value)) {
        if !matches!(name, "filepath" | "path" | "filename") {
            return self.property(name).iter().for_each(each);
        }
        let whole = self.path.to_string_lossy();
        let text = match (name, self.as_directory) {
            ("path", true) | ("filepath", false) => &whole,
            ("path", false) => split(&whole).0,
            ("filename", false) => split(&whole).1,
            _ => return,
        };
        each(&Value::Text(text.into()));
    }
}

/// Adds the parts of an SELinux label, `user:role:type:low[:categories][-high[:categories]]`.
pub(crate) fn security_context(item: Item, label: &str) -> Option<Item> {
    let mut parts = label.trim_end_matches(['\0', '\n']).splitn(4, ':');
    let mut item = item.with("user", parts.next()?).with("role", parts.next()?).with("type", parts.next()?);
    let levels = || parts.clone().flat_map(|range| range.split('-'));
    for names in [
        [["low_sensitivity", "low_category"], ["high_sensitivity", "high_category"]],
        [["rawlow_sensitivity", "rawlow_category"], ["rawhigh_sensitivity", "rawhigh_category"]],
    ] {
        for (level, names) in levels().zip(names) {
            item = level.splitn(2, ':').zip(names).fold(item, |item, (part, name)| item.with(name, part));
        }
    }
    Some(item)
}

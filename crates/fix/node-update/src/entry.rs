//! Describes the file, link or folder at a path. These types are part of the journal's stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
pub use stanchion_model::sha256;

pub const SELINUX_LABEL: &str = "security.selinux";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Entry {
    Absent,
    Folder,
    Link { target: String, uid: u32, gid: u32 },
    File(FileEntry),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    /// The digest of the contents, which also names the blob that holds them.
    pub sha256: String,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// Extended attributes, which hold the SELinux label and ACLs. Values are in hex.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
    /// The modification time in seconds and nanoseconds. It is restored because `rpm --verify` compares it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<(i64, i64)>,
    /// The real paths of the file's other hard links at the time it was replaced.
    #[serde(default, rename = "hardLinks", skip_serializing_if = "Vec::is_empty")]
    pub hard_links: Vec<String>,
}

impl FileEntry {
    fn difference(&self, expected: &Self) -> Option<String> {
        if self.sha256 != expected.sha256 {
            Some("has other contents".into())
        } else if self.mode != expected.mode {
            Some(format!("has mode {:04o}, not {:04o}", self.mode, expected.mode))
        } else if (self.uid, self.gid) != (expected.uid, expected.gid) {
            Some(format!("belongs to {}:{}, not {}:{}", self.uid, self.gid, expected.uid, expected.gid))
        } else {
            None
        }
    }
}

impl Entry {
    /// Describes how this entry differs from `expected`, such as "is missing". Times and attributes are ignored.
    pub fn difference(&self, expected: &Self) -> Option<String> {
        match (self, expected) {
            (Self::File(found), Self::File(expected)) => found.difference(expected),
            (Self::Link { target, .. }, Self::Link { target: expected, .. }) if target == expected => None,
            (Self::Absent, Self::Absent) | (Self::Folder, Self::Folder) => None,
            (Self::Absent, _) => Some("is missing".into()),
            (Self::Link { target, .. }, _) => Some(format!("is a link to {target}")),
            (Self::Folder, _) => Some("is a folder".into()),
            (Self::File(_), _) => Some("is a file".into()),
        }
    }

    pub fn digest(&self) -> Option<&str> {
        if let Self::File(file) = self { Some(&file.sha256) } else { None }
    }
}

/// Splits a path into its folder and its last name. The root folder is the empty path.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

//! What is at a path. These types are part of the stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const SELINUX_LABEL: &str = "security.selinux";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Entry {
    Absent,
    Folder,
    Link { target: String, uid: u32, gid: u32 },
    File(Stored),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    /// Also the name of the blob that holds the bytes.
    pub sha256: String,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// Extended attributes, which hold the SELinux label and ACLs. Values are in hex.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
    /// Seconds and nanoseconds. `rpm --verify` compares it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<(i64, i64)>,
    /// The real paths of its other names, when it was replaced.
    #[serde(default, rename = "hardLinks", skip_serializing_if = "Vec::is_empty")]
    pub hard_links: Vec<String>,
}

impl Entry {
    /// How this differs from what was `expected`, as a predicate. Times and attributes do not count.
    pub fn difference(&self, expected: &Self) -> Option<String> {
        match (self, expected) {
            (Self::File(found), Self::File(expected)) => {
                if found.sha256 != expected.sha256 {
                    Some("has other contents".into())
                } else if found.mode != expected.mode {
                    Some(format!("has mode {:04o}, not {:04o}", found.mode, expected.mode))
                } else if (found.uid, found.gid) != (expected.uid, expected.gid) {
                    Some(format!(
                        "belongs to {}:{}, not {}:{}",
                        found.uid, found.gid, expected.uid, expected.gid
                    ))
                } else {
                    None
                }
            }
            (Self::Link { target, .. }, Self::Link { target: expected, .. }) if target == expected => None,
            (Self::Absent, Self::Absent) | (Self::Folder, Self::Folder) => None,
            (Self::Absent, _) => Some("is missing".into()),
            (Self::Link { target, .. }, _) => Some(format!("is a link to {target}")),
            (Self::Folder, _) => Some("is a folder".into()),
            (Self::File(_), _) => Some("is a file".into()),
        }
    }

    pub fn blob(&self) -> Option<&str> {
        match self {
            Self::File(file) => Some(&file.sha256),
            _ => None,
        }
    }
}

/// The folder and the name. The root folder is the empty path.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

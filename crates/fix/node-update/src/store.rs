//! The journal and the backups, on the node's own disk. `docs/reference/pools.md` describes the format.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;

use anyhow::{Context, Result, ensure};
use rustix::fs::{FlockOperation, Mode};
use rustix::process::{getegid, geteuid};
use serde::{Deserialize, Serialize};
pub use stanchion_machine_config::protocol::HOME;
use stanchion_model::sha256;

use crate::entry::{Entry, Stored};
use crate::root::Root;

/// A release that writes another must go on reading this one.
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    pub applied: Applied,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The turn and the config of the last update that succeeded, so that it is not done twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished: Option<(u32, String)>,
    /// Those of an update that began again after it had lost the operator. It may do so once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excused: Option<(u32, String)>,
}

/// A config as it lies on the node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub config: String,
    /// By real path.
    pub paths: BTreeMap<String, Managed>,
    pub kernel_arguments: Vec<String>,
}

impl Applied {
    /// The paths at which the config has replaced a file that the node came with.
    pub fn replaced(&self) -> impl Iterator<Item = String> {
        let is_replaced =
            |path: &&Managed| path.original.blob().is_some() && path.original.blob() != path.written.blob();
        self.paths.values().filter(is_replaced).map(|path| path.name.clone())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Managed {
    /// The path as the config spells it.
    pub name: String,
    /// What was there before any config.
    pub original: Entry,
    /// Whether the original was as its package shipped it.
    #[serde(default, rename = "originalIsPackaged", skip_serializing_if = "std::ops::Not::not")]
    pub original_is_packaged: bool,
    pub written: Entry,
}

/// An update that is under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub turn: u32,
    pub phase: Phase,
    pub next: Applied,
    /// By real path.
    pub edits: BTreeMap<String, Edit>,
    /// The boot in which it began.
    pub boot: String,
    pub reboot: bool,
    /// Units that must read their configuration again.
    pub reload: Vec<String>,
    /// Commands that must follow the writes, in either direction.
    pub finish: Vec<Vec<String>>,
    /// Commands that check files, and units, that were in order before and so must be afterwards.
    pub validators: Vec<Vec<String>>,
    pub units: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub before: Entry,
    pub after: Entry,
}

/// A `reason` says why the update failed. Without one it was interrupted, or met a passing fault, and begins again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "camelCase")]
pub enum Phase {
    Writing,
    Checking,
    Undoing {
        reason: Option<String>,
    },
    /// `leave` is a boot that ran on the undone files, and so must end.
    Rechecking {
        reason: Option<String>,
        leave: Option<String>,
    },
}

/// Keeps a failed update from being tried again in the same turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub turn: u32,
    pub config: String,
    pub reason: String,
    /// Whether the node was healthy again after the rollback.
    pub recovered: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

#[derive(Deserialize)]
struct Rest {}

/// Holds a lock, because the rescuer may run beside the agent.
pub struct Store<'a> {
    pub root: &'a Root,
    /// Where [`HOME`] really is.
    pub home: String,
    _lock: OwnedFd,
}

/// Whom root stands for. An agent that runs as another user, on a directory, can give files to no one else.
pub fn own_ids() -> (u32, u32) {
    if geteuid().is_root() { (0, 0) } else { (geteuid().as_raw(), getegid().as_raw()) }
}

pub fn own_file(bytes: &[u8], mode: u32) -> Entry {
    let (uid, gid) = own_ids();
    Entry::File(Stored {
        sha256: sha256(bytes),
        mode,
        uid,
        gid,
        attributes: BTreeMap::new(),
        modified: None,
        hard_links: Vec::new(),
    })
}

pub fn own_link(target: &str) -> Entry {
    let (uid, gid) = own_ids();
    Entry::Link { target: target.into(), uid, gid }
}

impl<'a> Store<'a> {
    pub fn open(root: &'a Root) -> Result<Self> {
        let home = root.real(HOME)?;
        root.make_folders(&format!("{home}/blobs"))?;
        let lock = root.folder(&home)?.with_context(|| format!("{HOME} is gone"))?;
        if rustix::fs::fstat(&lock)?.st_mode & 0o077 != 0 {
            rustix::fs::fchmod(&lock, Mode::RWXU)?;
        }
        rustix::fs::flock(&lock, FlockOperation::LockExclusive)?;
        Ok(Self { root, home, _lock: lock })
    }

    pub fn load(&self) -> Result<Journal> {
        let (entry, bytes) = self.root.read(&format!("{}/journal.json", self.home))?;
        if entry == Entry::Absent {
            return Ok(Journal::default());
        }
        let damaged = || format!("{HOME}/journal.json is damaged");
        let Versioned { version, body: Rest {} } = serde_json::from_slice(&bytes).with_context(damaged)?;
        ensure!(version == VERSION, "{HOME}/journal.json has version {version}, which needs a newer agent");
        serde_json::from_slice(&bytes).with_context(damaged)
    }

    pub fn save(&self, journal: &Journal) -> Result<()> {
        self.write(
            "journal.json",
            &serde_json::to_vec_pretty(&Versioned { version: VERSION, body: journal })?,
            0o600,
        )
    }

    pub fn write(&self, name: &str, bytes: &[u8], mode: u32) -> Result<()> {
        self.root.put(&format!("{}/{name}", self.home), &own_file(bytes, mode), bytes)
    }

    pub fn keep(&self, digest: &str, bytes: &[u8]) -> Result<()> {
        if self.blob(digest).is_ok() { Ok(()) } else { self.write(&format!("blobs/{digest}"), bytes, 0o600) }
    }

    pub fn blob(&self, digest: &str) -> Result<Vec<u8>> {
        let (entry, bytes) = self.root.read(&format!("{}/blobs/{digest}", self.home))?;
        ensure!(entry.blob() == Some(digest), "the backup {HOME}/blobs/{digest} is missing or damaged");
        Ok(bytes)
    }

    /// Once no change is under way, only the originals are needed.
    pub fn drop_spare_blobs(&self, applied: &Applied) -> Result<()> {
        let needed: BTreeSet<_> = applied.paths.values().filter_map(|path| path.original.blob()).collect();
        let blobs = format!("{}/blobs", self.home);
        for name in self.root.list(&blobs)?.iter().filter(|name| !needed.contains(name.as_str())) {
            self.root.put(&format!("{blobs}/{name}"), &Entry::Absent, &[])?;
        }
        Ok(())
    }
}

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Probes;
use crate::files::Root;

/// Files that exist only for a scan, by absolute path. An `Err` says why one could not be had, and
/// makes an error of every rule that reads it.
pub type SuppliedFiles = BTreeMap<String, Result<String, String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Host,
    /// Files at rest. The kernel that we run on says nothing about them.
    Root,
    /// The running host, through a mount of its root.
    Node,
}

/// What a scan looks at.
pub struct System {
    pub(crate) kind: Kind,
    pub(crate) root: Root,
    pub(crate) supplied: SuppliedFiles,
    pub(crate) progress: Progress,
}

impl System {
    pub fn host() -> io::Result<Self> {
        Ok(Self::new(Kind::Host, Root::of_host()?))
    }

    /// An unpacked image or a mounted disk.
    pub fn root(directory: &Path) -> io::Result<Self> {
        Ok(Self::new(Kind::Root, Root::open(directory, false)?))
    }

    /// A running node whose root is mounted, with its `/proc` and `/sys`, at `directory`. Mounts and
    /// sockets are those of its process 1. The kernel answers for network sysctls and interfaces
    /// from the caller's own namespace, so a pod needs `hostNetwork`.
    pub fn node(directory: &Path) -> io::Result<Self> {
        Ok(Self::new(Kind::Node, Root::open(directory, true)?))
    }

    /// Nothing but supplied files, such as a cluster's resources.
    pub fn of_files(files: SuppliedFiles) -> Self {
        Self::new(Kind::Root, Root::empty()).with_files(files)
    }

    fn new(kind: Kind, root: Root) -> Self {
        Self { kind, root, supplied: SuppliedFiles::new(), progress: Progress::default() }
    }

    /// Lays files over the root, without writing to it.
    pub fn with_files(mut self, files: SuppliedFiles) -> Self {
        self.supplied.extend(files);
        self
    }

    /// Works out [`stanchion_model::node_rule::SSHD_SETTINGS`] and the other files of its kind, if they are among `paths`.
    pub fn with_effective_settings(self, paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let file = |path: &str| Some((path.to_owned(), crate::effective::file(&self.root, path)?));
        let files = paths.into_iter().filter_map(|path| file(path.as_ref())).collect();
        self.with_files(files)
    }

    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// Probes for one scan. They remember what they read, so each scan needs its own.
    pub fn probes(&self) -> Probes<'_> {
        Probes::new(self)
    }
}

/// Lets another thread see how far a scan has come.
#[derive(Clone, Default)]
pub struct Progress(Arc<AtomicU64>);

impl Progress {
    pub fn files_walked(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn add(&self, files: u64) {
        self.0.fetch_add(files, Ordering::Relaxed);
    }
}

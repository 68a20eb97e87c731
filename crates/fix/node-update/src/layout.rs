//! The node as it would be with a config: its original self, with the config's paths laid over it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use stanchion_machine_config::{File, Owner};
use stanchion_model::sha256;

use crate::entry::{Entry, Stored, split};
use crate::root::resolve;
use crate::store::{Applied, Managed, Store, own_file, own_ids};

pub struct Layout<'a> {
    pub store: &'a Store<'a>,
    pub applied: &'a Applied,
    /// What the config puts down, by real path.
    pub paths: BTreeMap<String, Managed>,
    /// The bytes of each file met on the way, by digest.
    pub blobs: BTreeMap<String, Vec<u8>>,
}

impl Layout<'_> {
    /// What the journal or the config says is at a real path. For any other, the disk knows.
    fn known(&self, real: &str) -> Option<&Entry> {
        let original = || self.applied.paths.get(real).map(|path| &path.original);
        self.paths.get(real).map(|path| &path.written).or_else(original)
    }

    pub fn link(&self, real: &str) -> Result<Option<String>> {
        match self.known(real) {
            Some(Entry::Link { target, .. }) => Ok(Some(target.clone())),
            Some(_) => Ok(None),
            None => self.store.root.link(real),
        }
    }

    pub fn real(&self, path: &str, follow: bool) -> Result<String> {
        resolve(path, follow, |step| self.link(step))
    }

    /// What is on the disk now.
    pub fn observe(&mut self, real: &str) -> Result<Entry> {
        let (entry, bytes) = self.store.root.read(real)?;
        self.blobs.extend(entry.blob().map(|digest| (digest.into(), bytes)));
        Ok(entry)
    }

    pub fn entry(&mut self, real: &str) -> Result<Entry> {
        self.known(real).cloned().map_or_else(|| self.observe(real), Ok)
    }

    pub fn text(&self, path: &str) -> Result<Option<String>> {
        let real = self.real(path, true)?;
        let bytes = match self.known(&real).map(Entry::blob) {
            Some(None) => return Ok(None),
            Some(Some(digest)) => {
                self.blobs.get(digest).cloned().map_or_else(|| self.store.blob(digest), Ok)?
            }
            // A masked unit.
            None if real == "/dev/null" => return Ok(None),
            None => match self.store.root.read(&real)? {
                (Entry::File(_), bytes) => bytes,
                _ => return Ok(None),
            },
        };
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The real paths of what a folder holds.
    pub fn list(&self, folder: &str) -> Result<BTreeSet<String>> {
        let folder = self.real(folder, true)?;
        let on_disk = self.store.root.list(&folder)?.into_iter().map(|name| format!("{folder}/{name}"));
        let known = self.applied.paths.keys().chain(self.paths.keys()).filter(|path| split(path).0 == folder);
        Ok(on_disk.chain(known.cloned()).filter(|path| self.known(path) != Some(&Entry::Absent)).collect())
    }

    /// Lays an entry down, with the folders above it. A link at the path itself is replaced, not followed.
    pub fn set(&mut self, path: &str, entry: Entry) -> Result<()> {
        let real = self.real(path, false)?;
        let mut reserved = stanchion_machine_config::RESERVED.into_iter().chain([self.store.home.as_str()]);
        if let Some(folder) = reserved.find(|folder| format!("{real}/").starts_with(folder)) {
            bail!("{path} leads into {folder}, where the agent writes no config");
        }
        for folder in real.match_indices('/').skip(1).map(|(end, _)| &real[..end]) {
            match self.entry(folder)? {
                Entry::Folder => {}
                Entry::Absent => self.record(folder, folder, Entry::Folder)?,
                _ => bail!("{folder} is a file, so it cannot hold {path}"),
            }
        }
        ensure!(self.entry(&real)? != Entry::Folder, "{path} is a folder");
        // Such as /bin, without which nothing would run again.
        if let Some(target) = self.real(path, true).ok().filter(|target| self.known(target).is_none()) {
            ensure!(self.store.root.folder(&target)?.is_none(), "{path} is a link to a folder");
        }
        self.record(&real, path, entry)
    }

    fn record(&mut self, real: &str, name: &str, written: Entry) -> Result<()> {
        let (original, original_is_packaged) = match self.paths.get(real).or(self.applied.paths.get(real)) {
            Some(known) => (known.original.clone(), known.original_is_packaged),
            None => (self.observe(real)?, false),
        };
        self.paths
            .insert(real.into(), Managed { name: name.into(), original, original_is_packaged, written });
        Ok(())
    }

    pub fn set_text(&mut self, path: &str, text: &str) -> Result<()> {
        self.blobs.insert(sha256(text.as_bytes()), text.into());
        self.set(path, own_file(text.as_bytes(), 0o644))
    }

    pub fn set_file(&mut self, path: &str, file: &File) -> Result<()> {
        let (uid, gid) = own_ids();
        let owner = |owner, database, root| self.id(owner, database, root).with_context(|| path.to_owned());
        let entry = Entry::File(Stored {
            sha256: sha256(&file.contents),
            mode: file.mode,
            uid: owner(&file.user, "/etc/passwd", uid)?,
            gid: owner(&file.group, "/etc/group", gid)?,
            attributes: BTreeMap::new(),
            modified: None,
            hard_links: Vec::new(),
        });
        let real = self.real(path, false)?;
        let present = self.entry(&real)?;
        if let Some(other) = self.paths.get(&real) {
            let same = present.difference(&entry).is_none();
            ensure!(
                same,
                "{path} and {} are one file on this node, and the config has them differ",
                other.name
            );
        }
        let replaces = present != Entry::Absent && present.blob() != entry.blob();
        ensure!(file.overwrite || !replaces, "{path} exists, and the config has `overwrite: false`");
        self.blobs.extend(entry.blob().map(|digest| (digest.into(), file.contents.clone())));
        self.set(path, entry)
    }

    fn id(&self, owner: &Owner, database: &str, root: u32) -> Result<u32> {
        let name = match owner {
            Owner::Id(id) => return Ok(if *id == 0 { root } else { *id }),
            Owner::Name(name) => name,
        };
        // Image-based systems keep their own accounts in /usr/lib.
        for file in [database.into(), database.replace("/etc", "/usr/lib")] {
            let text = self.text(&file)?.unwrap_or_default();
            let mut rests = text.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
            if let Some(id) = rests.find_map(|rest| rest.split(':').nth(1)?.parse().ok()) {
                return Ok(id);
            }
        }
        bail!("its owner {name} is not in the node's {database}")
    }
}

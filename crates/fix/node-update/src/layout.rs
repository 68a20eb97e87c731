//! Computes the node's files under a config, by laying the config's paths over the originals.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use stanchion_machine_config::{File, Owner, RESERVED};

use crate::entry::{Entry, FileEntry, sha256, split};
use crate::root::resolve;
use crate::store::{Applied, ManagedPath, Store, root_ids, root_owned_file};

pub struct Layout<'a> {
    pub store: &'a Store<'a>,
    pub applied: &'a Applied,
    /// The entries that the config writes, by real path.
    pub paths: BTreeMap<String, ManagedPath>,
    /// The contents of every file that has been read or added, by digest.
    pub blobs: BTreeMap<String, Vec<u8>>,
}

impl Layout<'_> {
    /// Returns the config's entry for a real path, or else its original. `None` means that the disk decides.
    fn known(&self, real: &str) -> Option<&Entry> {
        let original = || self.applied.paths.get(real).map(|path| &path.original);
        self.paths.get(real).map(|path| &path.written).or_else(original)
    }

    pub fn link_target(&self, real: &str) -> Result<Option<String>> {
        match self.known(real) {
            Some(Entry::Link { target, .. }) => Ok(Some(target.clone())),
            Some(_) => Ok(None),
            None => self.store.root.link_target(real),
        }
    }

    pub fn resolve(&self, path: &str, follow: bool) -> Result<String> {
        resolve(path, follow, |step| self.link_target(step))
    }

    /// Reads the entry that is on the disk now, and remembers its contents.
    pub fn read_from_disk(&mut self, real: &str) -> Result<Entry> {
        let (entry, bytes) = self.store.root.read(real)?;
        self.blobs.extend(entry.digest().map(|digest| (digest.into(), bytes)));
        Ok(entry)
    }

    pub fn entry(&mut self, real: &str) -> Result<Entry> {
        self.known(real).cloned().map_or_else(|| self.read_from_disk(real), Ok)
    }

    pub fn read_text(&self, path: &str) -> Result<Option<String>> {
        let real = self.resolve(path, true)?;
        let bytes = match self.known(&real).map(Entry::digest) {
            Some(None) => return Ok(None),
            Some(Some(digest)) => {
                self.blobs.get(digest).cloned().map_or_else(|| self.store.blob(digest), Ok)?
            }
            // This is a masked unit.
            None if real == "/dev/null" => return Ok(None),
            None => match self.store.root.read(&real)? {
                (Entry::File(_), bytes) => bytes,
                _ => return Ok(None),
            },
        };
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Lists the real paths of a folder's entries under the config.
    pub fn list(&self, folder: &str) -> Result<BTreeSet<String>> {
        let folder = self.resolve(folder, true)?;
        let on_disk = self.store.root.list(&folder)?.into_iter().map(|name| format!("{folder}/{name}"));
        let known = self.applied.paths.keys().chain(self.paths.keys()).filter(|path| split(path).0 == folder);
        Ok(on_disk.chain(known.cloned()).filter(|path| self.known(path) != Some(&Entry::Absent)).collect())
    }

    /// Adds an entry and any missing parent folders. A link at the path itself is replaced, not followed.
    pub fn set(&mut self, path: &str, entry: Entry) -> Result<()> {
        let real = self.resolve(path, false)?;
        let mut reserved = RESERVED.into_iter().chain([self.store.home.as_str()]);
        if let Some(folder) = reserved.find(|folder| format!("{real}/").starts_with(folder)) {
            bail!("{path} leads into {folder}, where the agent writes no config");
        }
        for folder in real.match_indices('/').skip(1).map(|(end, _)| &real[..end]) {
            match self.entry(folder)? {
                Entry::Folder => {}
                Entry::Absent => self.manage(folder, folder, Entry::Folder)?,
                _ => bail!("{folder} is a file, so it cannot hold {path}"),
            }
        }
        ensure!(self.entry(&real)? != Entry::Folder, "{path} is a folder");
        // Replacing a link to a folder, such as /bin, could leave the node unable to run anything.
        if let Some(target) = self.resolve(path, true).ok().filter(|target| self.known(target).is_none()) {
            ensure!(self.store.root.open_folder(&target)?.is_none(), "{path} is a link to a folder");
        }
        self.manage(&real, path, entry)
    }

    /// Records that the config writes `written` at a real path, together with the path's original.
    fn manage(&mut self, real: &str, name: &str, written: Entry) -> Result<()> {
        let (original, original_is_packaged) = match self.paths.get(real).or(self.applied.paths.get(real)) {
            Some(known) => (known.original.clone(), known.original_is_packaged),
            None => (self.read_from_disk(real)?, false),
        };
        let managed = ManagedPath { name: name.into(), original, original_is_packaged, written };
        self.paths.insert(real.into(), managed);
        Ok(())
    }

    pub fn set_text(&mut self, path: &str, text: &str) -> Result<()> {
        self.blobs.insert(sha256(text.as_bytes()), text.into());
        self.set(path, root_owned_file(text.as_bytes(), 0o644))
    }

    /// Adds one of the config's files, checking its owners and its `overwrite` flag against the node.
    pub fn set_file(&mut self, path: &str, file: &File) -> Result<()> {
        let (uid, gid) = root_ids();
        let owner =
            |owner, database, root| self.owner_id(owner, database, root).with_context(|| path.to_owned());
        let entry = Entry::File(FileEntry {
            sha256: sha256(&file.contents),
            mode: file.mode,
            uid: owner(&file.user, "/etc/passwd", uid)?,
            gid: owner(&file.group, "/etc/group", gid)?,
            ..FileEntry::default()
        });
        let real = self.resolve(path, false)?;
        let present = self.entry(&real)?;
        if let Some(other) = self.paths.get(&real).filter(|_| present.difference(&entry).is_some()) {
            bail!("{path} and {} are one file on this node, and the config has them differ", other.name);
        }
        let replaces = present != Entry::Absent && present.digest() != entry.digest();
        ensure!(file.overwrite || !replaces, "{path} exists, and the config has `overwrite: false`");
        self.blobs.extend(entry.digest().map(|digest| (digest.into(), file.contents.clone())));
        self.set(path, entry)
    }

    /// Looks an owner up in the node's account `database`. The id 0 is replaced by `root`.
    fn owner_id(&self, owner: &Owner, database: &str, root: u32) -> Result<u32> {
        let name = match owner {
            Owner::Id(id) => return Ok(if *id == 0 { root } else { *id }),
            Owner::Name(name) => name,
        };
        // Image-based systems keep their own accounts in /usr/lib.
        for file in [database.into(), database.replace("/etc", "/usr/lib")] {
            let text = self.read_text(&file)?.unwrap_or_default();
            let mut rests = text.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
            if let Some(id) = rests.find_map(|rest| rest.split(':').nth(1)?.parse().ok()) {
                return Ok(id);
            }
        }
        bail!("its owner {name} is not in the node's {database}")
    }
}

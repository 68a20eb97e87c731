//! A replaced file's other names. They keep the old contents, since the config does not name them, and the file
//! joins them again when it is restored.

use std::collections::VecDeque;

use anyhow::Result;
use rustix::fs::{self, AtFlags, FileType};

use crate::entry::{Entry, Stored, split};
use crate::root::Root;
use crate::store::Change;

/// Nothing lists a file's names, so they are searched for. This bounds the search on a large disk.
const MAX_VISITS: usize = 500_000;
/// These hold the kernel's files and pods' volumes, where even a look can hang.
const SKIPPED: [&str; 5] = ["/dev", "/proc", "/run", "/sys", "/var/lib/kubelet"];

/// Records the other names of each file that the change replaces.
pub fn record(root: &Root, change: &mut Change) -> Result<()> {
    for (path, edit) in &mut change.edits {
        let Entry::File(before) = &mut edit.before else { continue };
        before.hard_links = other_names(root, path)?;
        if let Some(Entry::File(original)) = change.next.paths.get_mut(path).map(|path| &mut path.original)
            && original.sha256 == before.sha256
            && !before.hard_links.is_empty()
        {
            original.hard_links.clone_from(&before.hard_links);
        }
    }
    Ok(())
}

/// Makes `path` one more name of a former link that is still what `file` was. Says whether it did.
pub fn rejoin(root: &Root, path: &str, file: &Stored) -> bool {
    let wanted = Entry::File(file.clone());
    let is_unchanged = |name: &str| root.read(name).is_ok_and(|found| found.0.difference(&wanted).is_none());
    file.hard_links.iter().any(|name| is_unchanged(name) && root.put_hard_link(path, name).is_ok())
}

/// Searches the file's own file system, from its folder outwards.
fn other_names(root: &Root, path: &str) -> Result<Vec<String>> {
    let (mut names, mut visits) = (Vec::new(), 0);
    let Some((home, file)) = root.find(path)?.filter(|(_, file)| file.st_nlink > 1) else { return Ok(names) };
    let device = fs::fstat(home)?.st_dev;
    let mut missing = file.st_nlink - 1;
    // Each folder comes with the neighbour that led to it.
    let mut ahead = VecDeque::from([(split(path).0.to_owned(), None)]);
    while missing > 0
        && visits < MAX_VISITS
        && let Some((folder, from)) = ahead.pop_front()
    {
        // A folder that cannot be read is no reason to hold an update up.
        let Ok(Some(opened)) = root.folder(&folder) else { continue };
        if fs::fstat(&opened)?.st_dev != device {
            continue;
        }
        let mut neighbours = Vec::from_iter((!folder.is_empty()).then(|| split(&folder).0.to_owned()));
        for name in root.list(&folder).unwrap_or_default() {
            visits += 1;
            let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
            let Ok(status) = fs::statat(&opened, &name, flags) else { continue };
            let found = format!("{folder}/{name}");
            if FileType::from_raw_mode(status.st_mode) == FileType::Directory {
                neighbours.extend((status.st_dev == device).then_some(found));
            } else if (status.st_dev, status.st_ino) == (file.st_dev, file.st_ino) && found != path {
                names.push(found);
                missing = missing.saturating_sub(1);
            }
        }
        neighbours.retain(|next| Some(next) != from.as_ref() && !SKIPPED.contains(&next.as_str()));
        ahead.extend(neighbours.into_iter().map(|next| (next, Some(folder.clone()))));
    }
    Ok(names)
}

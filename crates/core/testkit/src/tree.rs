//! Takes and compares snapshots of a node's files.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The folders that a snapshot skips: running state, logs and the agent's journal.
const LEFT_OUT: [&str; 4] = ["/proc", "/run", "/var/lib/stanchion", "/var/log"];

/// Returns each path below a node's root, with its type, mode, owner and bytes or link target.
pub fn tree(root: &Path) -> BTreeMap<String, String> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![String::new()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(format!("{}{folder}", root.display())).expect("a readable folder").flatten()
        {
            let path = format!("{folder}/{}", entry.file_name().display());
            if LEFT_OUT.contains(&path.as_str()) {
                continue;
            }
            let status = entry.metadata().expect("a file that stays");
            let body = if status.is_symlink() {
                fs::read_link(entry.path()).expect("a link").display().to_string()
            } else if status.is_file() {
                fs::read(entry.path()).expect("a readable file").escape_ascii().to_string()
            } else {
                pending.extend(status.is_dir().then(|| path.clone()));
                String::new()
            };
            found.insert(path, format!("{:o} {}:{} {body}", status.mode(), status.uid(), status.gid()));
        }
    }
    found
}

/// Returns the paths at which two snapshots differ.
pub fn differences(a: &BTreeMap<String, String>, b: &BTreeMap<String, String>) -> Vec<String> {
    let only_in_b = b.keys().filter(|path| !a.contains_key(*path));
    a.keys().filter(|path| a.get(*path) != b.get(*path)).chain(only_in_b).cloned().collect()
}

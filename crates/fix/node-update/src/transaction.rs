//! Applies or undoes a change's edits. Both directions are idempotent.

use anyhow::Result;

use crate::entry::{Entry, SELINUX_LABEL};
use crate::hard_links;
use crate::host::Host;
use crate::kept_copies::CopyBatch;
use crate::store::{Applied, Change, Edit, Store};

/// Writes the change's files, runs its commands and reloads its units. `applied` is the node's previous config.
pub fn write(store: &Store, host: &Host, applied: &Applied, change: &Change) -> Result<()> {
    // An unmanaged path needs no copy: its entry becomes the original, or is a boot entry edited in place.
    let expected = |path: &str, edit: &Edit| {
        applied.paths.get(path).map_or(&edit.before, |known| &known.written).clone()
    };
    put_all(store, host, change, |edit| &edit.after, expected)?;
    for command in change.finish.iter().chain(&change.validators) {
        host.run(command)?;
    }
    change.reload.iter().try_for_each(|unit| host.reload(unit))
}

/// Restores the files, then runs the change's commands again and reloads or restarts its units.
pub fn undo(store: &Store, host: &Host, change: &Change) -> Result<()> {
    put_all(store, host, change, |edit| &edit.before, |_, edit| edit.after.clone())?;
    // A command that failed during the update may fail again. Only log that, and let the health check decide.
    let finished = change.finish.iter().map(|command| host.run(command));
    let reloaded = change.reload.iter().map(|unit| match host.is_broken(unit) {
        true if change.units.contains(unit) => host.restart(unit),
        _ => host.reload(unit),
    });
    for error in finished.chain(reloaded).filter_map(Result::err) {
        tracing::warn!("while rolling back: {error:#}");
    }
    Ok(())
}

/// Writes the chosen `side` of each edit. Anything at a path other than the `expected` entry was written by
/// someone else, and is copied first.
///
/// It continues after an error, so that one bad path does not keep the others from being restored.
fn put_all(
    store: &Store,
    host: &Host,
    change: &Change,
    side: fn(&Edit) -> &Entry,
    expected: impl Fn(&str, &Edit) -> Entry,
) -> Result<()> {
    let root = store.root;
    let mut copies = CopyBatch::new(root);
    let mut keep_if_foreign = |path: &str, edit: &Edit, found: &Entry, bytes: &[u8]| {
        let is_foreign = found.difference(&expected(path, edit)).is_some();
        if is_foreign { copies.keep(path, found, bytes) } else { Ok(()) }
    };
    let mut outcome = Ok(());

    let mut remove_if_in_the_way = |path: &str, edit: &Edit| {
        root.remove_scratch(path)?;
        let (wanted, (found, bytes)) = (side(edit), root.read(path)?);
        let is_in_the_way =
            *wanted == Entry::Absent || (found == Entry::Folder) != (*wanted == Entry::Folder);
        if !is_in_the_way || found == Entry::Absent {
            return Ok(());
        }
        keep_if_foreign(path, edit, &found, &bytes)?;
        root.put(path, &Entry::Absent, &[])
    };
    // Remove the deepest paths first, so that each folder is empty when it is reached.
    for (path, edit) in change.edits.iter().rev() {
        outcome = outcome.and(remove_if_in_the_way(path, edit));
    }

    let mut write_if_different = |path: &str, edit: &Edit| {
        let wanted = side(edit);
        if *wanted == Entry::Absent {
            return Ok(());
        }
        let (found, bytes) = root.read(path)?;
        if found.difference(wanted).is_none() {
            return Ok(());
        }
        keep_if_foreign(path, edit, &found, &bytes)?;
        match wanted {
            Entry::File(file) if hard_links::relink(root, path, file) => Ok(()),
            Entry::File(file) => root.put(path, wanted, &store.blob(&file.sha256)?),
            _ => root.put(path, wanted, &[]),
        }
    };
    for (path, edit) in &change.edits {
        outcome = outcome.and(write_if_different(path, edit));
    }

    // A new entry inherits its folder's SELinux label, but the policy may have another for its name.
    let unlabelled = change.edits.iter().filter(|(_, edit)| match side(edit) {
        Entry::File(file) => !file.attributes.contains_key(SELINUX_LABEL),
        other => *other != Entry::Absent,
    });
    let paths: Vec<_> = unlabelled.map(|(path, _)| path.clone()).collect();
    if host.settings.live && root.exists("/sys/fs/selinux/enforce") && root.exists("/sbin/restorecon") {
        for batch in paths.chunks(100) {
            outcome = outcome.and(host.run(&[&["/sbin/restorecon".into(), "-i".into()], batch].concat()));
        }
    }
    outcome
}

//! Makes a change's edits, in either direction. Doing so twice is the same as doing so once.

use anyhow::Result;

use crate::entry::{Entry, SELINUX_LABEL};
use crate::hard_links;
use crate::host::Host;
use crate::kept::Keeper;
use crate::store::{Applied, Change, Edit, Store};

/// `applied` is the config that the node is leaving.
pub fn write(store: &Store, host: &Host, applied: &Applied, change: &Change) -> Result<()> {
    // What a path held before its first config becomes its original. In a boot entry it stays in the file.
    let expected = |path: &str, edit: &Edit| {
        applied.paths.get(path).map_or(&edit.before, |known| &known.written).clone()
    };
    put_all(store, host, change, |edit| &edit.after, expected)?;
    for command in change.finish.iter().chain(&change.validators) {
        host.run(command)?;
    }
    change.reload.iter().try_for_each(|unit| host.reload(unit))
}

pub fn undo(store: &Store, host: &Host, change: &Change) -> Result<()> {
    put_all(store, host, change, |edit| &edit.before, |_, edit| edit.after.clone())?;
    // What failed on the way in may fail again. The files are back, and the health check has the last word.
    let finished = change.finish.iter().map(|command| host.run(command));
    let revived = change.reload.iter().map(|unit| match host.is_broken(unit) {
        true if change.units.contains(unit) => host.restart(unit),
        _ => host.reload(unit),
    });
    for error in finished.chain(revived).filter_map(Result::err) {
        tracing::warn!("while rolling back: {error:#}");
    }
    Ok(())
}

/// Gives each path its `side` of the edit. Anything there but the `expected` entry is somebody else's, and is
/// replaced only once it has been copied.
///
/// Goes on past an error, so that one stuck path does not keep the others from being restored.
fn put_all(
    store: &Store,
    host: &Host,
    change: &Change,
    side: fn(&Edit) -> &Entry,
    expected: impl Fn(&str, &Edit) -> Entry,
) -> Result<()> {
    let root = store.root;
    let mut keeper = Keeper::new(root);
    let mut keep_if_foreign = |path: &str, edit: &Edit, found: &Entry, bytes: &[u8]| {
        let is_foreign = found.difference(&expected(path, edit)).is_some();
        if is_foreign { keeper.keep(path, found, bytes) } else { Ok(()) }
    };
    let mut outcome = Ok(());

    let mut clear = |path: &str, edit: &Edit| {
        root.sweep(path)?;
        let (wanted, (found, bytes)) = (side(edit), root.read(path)?);
        let is_in_the_way =
            *wanted == Entry::Absent || (found == Entry::Folder) != (*wanted == Entry::Folder);
        if !is_in_the_way || found == Entry::Absent {
            return Ok(());
        }
        keep_if_foreign(path, edit, &found, &bytes)?;
        root.put(path, &Entry::Absent, &[])
    };
    // Deepest first, so that a folder is empty by its turn.
    for (path, edit) in change.edits.iter().rev() {
        outcome = outcome.and(clear(path, edit));
    }

    let mut fill = |path: &str, edit: &Edit| {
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
            Entry::File(file) if hard_links::rejoin(root, path, file) => Ok(()),
            Entry::File(file) => root.put(path, wanted, &store.blob(&file.sha256)?),
            _ => root.put(path, wanted, &[]),
        }
    };
    for (path, edit) in &change.edits {
        outcome = outcome.and(fill(path, edit));
    }

    // A new entry has its folder's label, where the policy may have one for its name.
    let unlabelled = change.edits.iter().filter(|(_, edit)| match side(edit) {
        Entry::File(file) => !file.attributes.contains_key(SELINUX_LABEL),
        other => *other != Entry::Absent,
    });
    let paths: Vec<_> = unlabelled.map(|(path, _)| path.clone()).collect();
    if host.settings.live && root.has("/sys/fs/selinux/enforce") && root.has("/sbin/restorecon") {
        for some in paths.chunks(100) {
            outcome = outcome.and(host.run(&[&["/sbin/restorecon".into(), "-i".into()], some].concat()));
        }
    }
    outcome
}

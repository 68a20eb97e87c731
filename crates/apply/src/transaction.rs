//! Makes a change's edits, in either direction. Doing so twice is the same as doing so once.

use anyhow::Result;

use crate::entry::{Entry, SELINUX_LABEL};
use crate::host::Host;
use crate::store::{Change, Edit, Store};

pub fn write(store: &Store, host: &Host, change: &Change) -> Result<()> {
    put_all(store, host, change, |edit| &edit.after)?;
    for command in change.finish.iter().chain(&change.validators) {
        host.run(command)?;
    }
    change.reload.iter().try_for_each(|unit| host.reload(unit))
}

pub fn undo(store: &Store, host: &Host, change: &Change) -> Result<()> {
    put_all(store, host, change, |edit| &edit.before)?;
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

/// Goes on past an error, so that one stuck path does not keep the others from being restored.
fn put_all(store: &Store, host: &Host, change: &Change, side: fn(&Edit) -> &Entry) -> Result<()> {
    let root = store.root;
    // Deepest first, so that a folder is empty by its turn.
    let clear = |path: &str, wanted: &Entry| {
        root.sweep(path)?;
        let found = root.read(path)?.0;
        let is_in_the_way =
            *wanted == Entry::Absent || (found == Entry::Folder) != (*wanted == Entry::Folder);
        if is_in_the_way && found != Entry::Absent { root.put(path, &Entry::Absent, &[]) } else { Ok(()) }
    };
    let fill = |path: &str, wanted: &Entry| {
        if *wanted == Entry::Absent || root.read(path)?.0.difference(wanted).is_none() {
            return Ok(());
        }
        root.put(
            path,
            wanted,
            &wanted.blob().map(|digest| store.blob(digest)).transpose()?.unwrap_or_default(),
        )
    };
    let mut outcome = Ok(());
    for (path, edit) in change.edits.iter().rev() {
        outcome = outcome.and(clear(path, side(edit)));
    }
    for (path, edit) in &change.edits {
        outcome = outcome.and(fill(path, side(edit)));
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

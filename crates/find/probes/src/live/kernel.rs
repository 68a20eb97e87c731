use std::path::Path;

use stanchion_oval::{Item, Matcher, Problem, Query, Sink, Vocabulary};

use super::only_if_running;
use crate::Probes;
use crate::files::Root;
use crate::probes::{Answer, select};
use crate::secrets::{Access, Screen};

const MAX_SYSCTL_DEPTH: usize = 8;

pub(crate) fn family(_: &Probes, _: &Query, sink: &mut Sink) -> Answer {
    sink.push(Item::default().with("family", "unix"));
    Ok(())
}

pub(crate) fn uname(probes: &Probes, _: &Query, sink: &mut Sink) -> Answer {
    only_if_running(probes)?;
    let kernel = rustix::system::uname();
    let parts = [
        ("machine_class", kernel.machine()),
        ("node_name", kernel.nodename()),
        ("os_name", kernel.sysname()),
        ("os_release", kernel.release()),
        ("os_version", kernel.version()),
        ("processor_type", kernel.machine()),
    ];
    sink.push(
        parts.into_iter().fold(Item::default(), |item, (name, part)| item.with(name, part.to_string_lossy())),
    );
    Ok(())
}

pub(crate) fn sysctl(probes: &Probes, query: &Query, sink: &mut Sink) -> Answer {
    Ok(sysctls_in(&probes.system.root, Path::new("/proc/sys"), "", query.required("name")?, sink)?)
}

/// Dots in a name stand for slashes, but interfaces have dots of their own, so names are found by
/// listing unless the plain path is there.
fn sysctls_in(
    root: &Root,
    folder: &Path,
    prefix: &str,
    wanted: &Matcher,
    sink: &mut Sink,
) -> Result<(), Problem> {
    let literals: Option<Vec<_>> = wanted.literals().map(|all| all.iter().map(|name| name.text()).collect());
    if let Some([name]) = literals.as_deref().filter(|_| prefix.is_empty())
        && read_sysctl(root, &folder.join(name.replace('.', "/").trim_start_matches('/')), name, sink)?
    {
        return Ok(());
    }
    for entry in root.list(folder)? {
        let (path, name) = (folder.join(&entry), format!("{prefix}{entry}"));
        if literals.as_ref().is_some_and(|all| !all.iter().any(|literal| literal.starts_with(&name))) {
            continue;
        }
        if root.find(&path, false)?.is_some_and(|found| found.status.is_directory()) {
            if path.components().count() < MAX_SYSCTL_DEPTH + 3 {
                sysctls_in(root, &path, &format!("{name}."), wanted, sink)?;
            }
        } else if wanted.accepts_text(&name)? {
            read_sysctl(root, &path, &name, sink)?;
        }
    }
    Ok(())
}

/// Says whether the file is there.
fn read_sysctl(root: &Root, path: &Path, name: &str, sink: &mut Sink) -> Result<bool, Problem> {
    let Some(found) = root.find(path, true)? else { return Ok(false) };
    // Some can only be written, and IPv6's secrets fail to read until they are set.
    if found.status.mode & 0o400 != 0 && !name.ends_with(".stable_secret") {
        let text = root.read_text(path)?.filter(|text| !text.is_empty());
        // Of those that only root can read, some are keys.
        let screen = Screen { vocabulary: &Vocabulary::default(), access: Access::Private };
        let value =
            |line: &str| if found.status.mode & 0o004 == 0 { screen.setting("", line) } else { line.into() };
        text.iter().for_each(|text| {
            sink.push(Item::default().with("name", name).with_each("value", text.lines().map(value)))
        });
    }
    Ok(true)
}

pub(crate) fn selinux_boolean(probes: &Probes, query: &Query, sink: &mut Sink) -> Answer {
    const FOLDER: &str = "/sys/fs/selinux/booleans";
    let (root, wanted) = (&probes.system.root, query.required("name")?);
    let names = match wanted.literals() {
        Some(names) => names.iter().map(|name| name.text().into_owned()).collect(),
        None => root.list(FOLDER)?,
    };
    for name in names {
        if let Some(text) = root.read_text(format!("{FOLDER}/{name}"))? {
            let [current, pending] = text.split_whitespace().collect::<Vec<_>>()[..] else {
                return Err(format!("{FOLDER}/{name} does not hold two values").into());
            };
            let item = Item::default().with("name", name).with("current_status", current == "1");
            select(query, sink, [item.with("pending_status", pending == "1")])?;
        }
    }
    Ok(())
}

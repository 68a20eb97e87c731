//! Finding files. Every query that names files becomes a [`Selection`], and all the selections of a
//! batch share one walk.

mod entry;
pub(crate) mod glob;
mod root;
mod selection;
mod trust;
mod walk;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stanchion_oval::{Collection, Item, Problem, Query, Sink};

pub(crate) use entry::{Entry, Status, security_context};
pub(crate) use root::{Found, Root, cannot_read};
pub(crate) use selection::Selection;
use selection::Wanted;

use crate::probes::Answer;
use crate::{Probes, System, content};

/// Files that one query wants the content of. More than this is a mistake in the content.
const MAX_TO_READ: usize = 100_000;

/// What one thread has found for one selection.
struct Harvest<'q, 'd> {
    sink: Sink<'q, 'd>,
    to_read: Vec<Arc<Path>>,
}

impl<'q, 'd> Harvest<'q, 'd> {
    fn new(selection: &Selection<'q, 'd>) -> Self {
        Self { sink: selection.query.sink(), to_read: Vec::new() }
    }

    fn take(&mut self, selection: &Selection, entry: &Entry) {
        match selection.wanted {
            Wanted::Content(_) if self.to_read.len() == MAX_TO_READ => {
                self.sink.fail(format!("more than {MAX_TO_READ} files would have to be read"));
            }
            Wanted::Content(_) => self.to_read.push(entry.path.into()),
            Wanted::Status => match entry.status() {
                Ok(Some(_)) => self.sink.offer(entry, || entry.item()),
                Ok(None) => {}
                Err(problem) => self.sink.fail(problem),
            },
            Wanted::SecurityContext => match entry.security_context() {
                Ok(item) => item.into_iter().for_each(|item| self.sink.push(item)),
                Err(problem) => self.sink.fail(problem),
            },
        }
    }

    /// Adds the supplied files to what the walk found, and puts everything in order.
    fn complete(&mut self, system: &System, selection: &Selection) {
        for (path, supplied) in &system.supplied {
            if self.or_fail(selection.includes(path)) {
                let size = self.or_fail(supplied.as_ref().map(String::len).map_err(Clone::clone));
                self.take(selection, &Entry::supplied(Path::new(path), size));
            }
        }
        self.sink.sort();
        self.to_read.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        self.to_read.dedup();
    }

    /// `result`, or the default after noting the problem.
    fn or_fail<T: Default>(&mut self, result: Result<T, Problem>) -> T {
        result.unwrap_or_else(|problem| {
            self.sink.fail(problem);
            T::default()
        })
    }
}

pub(crate) fn collect(probes: &Probes, selections: &[Selection]) -> Vec<Collection> {
    // Hundreds of rules read the same files, which only the first of them need look for.
    let mut first_by_spelling = HashMap::new();
    let finders = selections.iter().enumerate().map(|(index, selection)| match selection.wanted {
        Wanted::Content(_) => *first_by_spelling.entry(selection.spelling()).or_insert(index),
        Wanted::Status | Wanted::SecurityContext => index,
    });
    let finders: Vec<usize> = finders.collect();
    let mut harvests = walk::walk(probes, selections, &|index| finders[index] == index);
    for (index, selection) in selections.iter().enumerate() {
        let (earlier, rest) = harvests.split_at_mut(index);
        let harvest = &mut rest[0];
        match earlier.get(finders[index]) {
            Some(finder) => {
                harvest.to_read.clone_from(&finder.to_read);
                finder.sink.problem().into_iter().for_each(|problem| harvest.sink.fail(problem.clone()));
            }
            None => harvest.complete(probes.system, selection),
        }
    }
    let finish = |(selection, mut harvest): (&Selection, Harvest)| {
        if let Wanted::Content(format) = selection.wanted {
            let read = content::read(probes, format, selection.query, &harvest.to_read, &mut harvest.sink);
            harvest.or_fail(read);
        }
        harvest.sink.finish()
    };
    selections.iter().zip(harvests).map(finish).collect()
}

pub(crate) fn supplied<'s>(system: &'s System, path: &Path) -> Option<&'s Result<String, String>> {
    if system.supplied.is_empty() {
        return None;
    }
    // Content joins its paths from variables, with stray slashes.
    system.supplied.get(path.components().collect::<PathBuf>().to_str()?)
}

/// The entities with which every item about a file begins.
pub(crate) fn located(path: &Path) -> Item {
    let filepath = path.to_string_lossy();
    let (folder, name) = split(&filepath);
    Item::default().with("filepath", &*filepath).with("path", folder).with("filename", name)
}

fn split(filepath: &str) -> (&str, &str) {
    match filepath.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
        None => ("", filepath),
    }
}

pub(crate) fn symlink(probes: &Probes, query: &Query, sink: &mut Sink) -> Answer {
    let root = &probes.system.root;
    let only_equals = || "symlink_test supports only the operation \"equals\" on its filepath".to_owned();
    for stated in query.required("filepath")?.literals().ok_or_else(only_equals)? {
        let filepath = stated.text();
        let path = Path::new(&*filepath);
        if root.find(path, false)?.is_some_and(|found| found.status.is_link()) {
            let target = root.destination(path)?.ok_or_else(|| format!("{filepath} is a loop of links"))?;
            sink.push(
                Item::default().with("filepath", &*filepath).with("canonical_path", target.to_string_lossy()),
            );
        }
    }
    Ok(())
}

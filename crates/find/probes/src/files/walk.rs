//! One walk for many selections.
//!
//! A directory is visited with a cursor for each selection that is interested in it. Selections
//! that start further down wait in `starts`, and join when the walk gets there. So a directory is
//! listed once, and a file's status taken once, however many rules ask.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use rustix::fs::{FileType, RawDir};
use stanchion_oval::Problem;

use super::root::{is_absence, open_directory};
use super::selection::{FileSystems, Names};
use super::{Entry, Found, Harvest, Selection, cannot_read, supplied, trust};
use crate::{Probes, System};

/// A scan shares its node with the workloads.
const MAX_THREADS: usize = 4;
/// Each level holds a descriptor open.
const MAX_DEPTH: usize = 200;
/// Links between directories can make the number of paths exponential.
const MAX_ENTRIES_BY_LINK: u8 = 8;

#[derive(Clone, Copy)]
struct Cursor {
    selection: usize,
    /// Levels below the place, or `None` while still looking for the place.
    depth: Option<usize>,
    /// Where it started; `None` until it has.
    device: Option<u64>,
}

struct Visit {
    /// As the selections spell it, through any links.
    path: PathBuf,
    directory: Found,
    cursors: Vec<Cursor>,
    above: Option<Arc<Ancestor>>,
}

struct Ancestor {
    identity: (u64, u64),
    depth: usize,
    above: Option<Arc<Ancestor>>,
}

#[derive(Default)]
struct Work {
    /// Keyed by exact spelling, in which order a directory comes before those inside it.
    starts: BTreeMap<OsString, Vec<Cursor>>,
    visits: Vec<Visit>,
    busy: usize,
    entries_by_link: HashMap<(usize, u64, u64), u8>,
}

struct Walk<'a, 'q, 'd> {
    system: &'a System,
    selections: &'a [Selection<'q, 'd>],
    not_local: HashSet<PathBuf>,
    /// With no mount table to give each file system a walk of its own, one walk has to cover all.
    one_file_system: bool,
    work: Mutex<Work>,
    changed: Condvar,
}

pub(super) fn walk<'q, 'd>(
    probes: &Probes,
    selections: &[Selection<'q, 'd>],
    takes_part: &dyn Fn(usize) -> bool,
) -> Vec<Harvest<'q, 'd>> {
    let limited = selections.iter().any(|selection| selection.file_systems != FileSystems::All);
    let mounts = limited.then(|| probes.mount_table().ok()).flatten();
    let walk = Walk {
        system: probes.system,
        selections,
        not_local: mounts.map(|mounts| mounts.not_local.clone()).unwrap_or_default(),
        one_file_system: mounts.is_some_and(|mounts| mounts.is_assumed),
        work: Mutex::default(),
        changed: Condvar::new(),
    };
    let mut first = Walker::new(&walk);
    for index in (0..selections.len()).filter(|&index| takes_part(index)) {
        let planted = first.plant(index);
        first.harvests[index].or_fail(planted);
    }
    let deep = selections.iter().any(|selection| selection.levels_down > 1);
    let threads =
        if deep { std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) } else { 1 };
    std::thread::scope(|scope| {
        // If a thread cannot be had, the others do its share.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, || Walker::new(&walk).run()).ok();
        let others: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut harvests = first.run();
        for other in others {
            let found = other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            for (all, more) in harvests.iter_mut().zip(found) {
                all.sink.merge(more.sink);
                all.to_read.extend(more.to_read);
            }
        }
        harvests
    })
}

impl Walk<'_, '_, '_> {
    fn work(&self) -> MutexGuard<'_, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Marks a thread as idle again, even if it panics, so that the others do not wait for ever.
struct Busy<'w>(&'w Mutex<Work>, &'w Condvar);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        let mut work = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        work.busy -= 1;
        if work.busy == 0 && work.visits.is_empty() {
            self.1.notify_all();
        }
    }
}

struct Walker<'w, 'q, 'd> {
    walk: &'w Walk<'w, 'q, 'd>,
    harvests: Vec<Harvest<'q, 'd>>,
}

impl<'w, 'q, 'd> Walker<'w, 'q, 'd> {
    fn new(walk: &'w Walk<'w, 'q, 'd>) -> Self {
        Self { walk, harvests: walk.selections.iter().map(Harvest::new).collect() }
    }

    /// Looks up what a selection spells out, and leaves cursors for the rest.
    fn plant(&mut self, index: usize) -> Result<(), Problem> {
        let selection = &self.walk.selections[index];
        let Some(places) = selection.place.literals() else {
            selection.search_starts().into_iter().for_each(|start| self.start_at(&start, index, None));
            return Ok(());
        };
        for place in places {
            if !selection.place.accepts(place)? {
                continue;
            }
            let mut place = PathBuf::from(&*place.text());
            if selection.levels_up > 0 && place.is_relative() {
                place = self.walk.system.root.absolute(&place);
            }
            for place in place.ancestors().take(selection.levels_up.saturating_add(1)) {
                match selection.names {
                    Names::InPlace => self.look_up(index, place, true)?,
                    Names::Directories if selection.levels_down == 0 => {
                        self.look_up_directory(index, place)?
                    }
                    Names::Matching(names) if selection.levels_down == 0 && names.literals().is_some() => {
                        for name in names.values() {
                            if names.accepts(name)? && !name.text().contains('/') {
                                self.look_up(index, &place.join(&*name.text()), false)?;
                            }
                        }
                    }
                    _ => self.start_at(place, index, Some(0)),
                }
            }
        }
        Ok(())
    }

    fn start_at(&self, path: &Path, selection: usize, depth: Option<usize>) {
        self.walk.work().starts.entry(path.into()).or_default().push(Cursor {
            selection,
            depth,
            device: None,
        });
    }

    /// A file is whatever is not a directory; as a `filepath`, nor a link to one.
    fn look_up(&mut self, index: usize, path: &Path, as_filepath: bool) -> Result<(), Problem> {
        let root = &self.walk.system.root;
        let Some(found) = root.find(path, false)? else { return Ok(()) };
        let leads_to_directory = as_filepath
            && found.status.is_link()
            && root.find(path, true)?.is_some_and(|target| target.status.is_directory());
        if !found.status.is_directory() && !leads_to_directory {
            self.take(index, &Entry::found(path, &found));
        }
        Ok(())
    }

    fn look_up_directory(&mut self, index: usize, path: &Path) -> Result<(), Problem> {
        let root = &self.walk.system.root;
        if root.find(path, true)?.is_some_and(|target| target.status.is_directory())
            && let Some(found) = root.find(path, false)?
        {
            self.take(index, &Entry::found(path, &found).into_directory());
        }
        Ok(())
    }

    fn take(&mut self, index: usize, entry: &Entry) {
        if supplied(self.walk.system, entry.path).is_none() {
            let selection = &self.walk.selections[index];
            match trust::refuse_planted(&self.walk.system.root, selection, entry.path) {
                Ok(()) => self.harvests[index].take(selection, entry),
                Err(problem) => self.harvests[index].sink.fail(problem),
            }
        }
    }

    fn fail(&mut self, cursors: &[Cursor], problem: &Problem) {
        cursors.iter().for_each(|cursor| self.harvests[cursor.selection].sink.fail(problem.clone()));
    }

    fn run(mut self) -> Vec<Harvest<'q, 'd>> {
        let walk = self.walk;
        let mut buffer = vec![MaybeUninit::uninit(); 32 << 10];
        loop {
            let waiting = |work: &mut Work| work.visits.is_empty() && work.busy > 0;
            let mut work =
                walk.changed.wait_while(walk.work(), waiting).unwrap_or_else(PoisonError::into_inner);
            let visit = work.visits.pop();
            let start = if visit.is_none() { work.starts.pop_first() } else { None };
            if visit.is_none() && start.is_none() {
                return self.harvests;
            }
            work.busy += 1;
            drop(work);
            let _busy = Busy(&walk.work, &walk.changed);
            if let Some(visit) =
                visit.or_else(|| start.and_then(|(path, cursors)| self.begin(path.into(), cursors)))
            {
                self.visit(visit, &mut buffer);
            }
        }
    }

    fn begin(&mut self, path: PathBuf, mut cursors: Vec<Cursor>) -> Option<Visit> {
        let found =
            self.walk.system.root.find(&path, true).inspect_err(|problem| self.fail(&cursors, problem));
        let directory = found.ok()?.filter(|found| found.status.is_directory())?;
        if directory.real.ancestors().any(|mount| self.walk.not_local.contains(mount)) {
            cursors
                .retain(|cursor| self.walk.selections[cursor.selection].file_systems != FileSystems::Local);
        }
        Some(Visit { path, directory, cursors, above: None })
    }

    fn visit(&mut self, mut visit: Visit, buffer: &mut [MaybeUninit<u8>]) {
        let cursors = std::mem::take(&mut visit.cursors);
        for cursor in cursors {
            let entered = self.enter(&mut visit, cursor);
            self.harvests[cursor.selection].or_fail(entered);
        }
        let status = visit.directory.status;
        let depth = visit.above.as_ref().map_or(0, |above| above.depth + 1);
        if visit.cursors.is_empty() {
            return;
        }
        if depth > MAX_DEPTH {
            let problem =
                format!("directories are nested more than {MAX_DEPTH} deep at {}", visit.path.display());
            return self.fail(&visit.cursors, &problem);
        }
        visit.above =
            Some(Arc::new(Ancestor { identity: (status.device, status.inode), depth, above: visit.above }));
        match self.list(&visit, buffer) {
            Err(error) if !is_absence(error) => self.fail(&visit.cursors, &cannot_read(&visit.path, error)),
            _ => {}
        }
    }

    /// Deals with the directory itself, and puts the cursors that need its entries in `visit`.
    fn enter(&mut self, visit: &mut Visit, cursor: Cursor) -> Result<(), Problem> {
        let selection = &self.walk.selections[cursor.selection];
        let device = visit.directory.status.device;
        let cursor = Cursor { device: cursor.device.or(Some(device)), ..cursor };
        let stays = selection.file_systems == FileSystems::Defined && !self.walk.one_file_system;
        let may_list = !stays || cursor.device == Some(device);
        let depth = match (cursor.depth, selection.names) {
            (Some(depth), _) => depth,
            (None, names) => {
                visit.cursors.extend(may_list.then_some(cursor));
                if matches!(names, Names::InPlace)
                    || !selection.place.accepts_text(&visit.path.to_string_lossy())?
                {
                    return Ok(());
                }
                0
            }
        };
        let only_directories = matches!(selection.names, Names::Directories);
        if may_list && (!only_directories || depth < selection.levels_down) {
            visit.cursors.push(Cursor { depth: Some(depth), ..cursor });
        }
        if only_directories && visit.path == visit.directory.real {
            self.take(cursor.selection, &Entry::found(&visit.path, &visit.directory).into_directory());
        } else if only_directories {
            self.look_up_directory(cursor.selection, &visit.path)?;
        }
        Ok(())
    }

    fn list(&mut self, visit: &Visit, buffer: &mut [MaybeUninit<u8>]) -> Result<(), rustix::io::Errno> {
        let directory = Arc::new(open_directory(visit.directory.parent.as_fd(), &visit.directory.name)?);
        let mut entries = RawDir::new(&directory, buffer);
        let mut path = visit.path.join("").into_os_string().into_encoded_bytes();
        let (prefix, mut count) = (path.len(), 0);
        while let Some(listed) = entries.next() {
            let listed = listed?;
            let name = OsStr::from_bytes(listed.file_name().to_bytes());
            if name != "." && name != ".." {
                path.truncate(prefix);
                path.extend_from_slice(name.as_bytes());
                let entry = Entry::new(Path::new(OsStr::from_bytes(&path)), directory.as_fd(), name);
                let met = self.meet(visit, &directory, name, &entry, listed.file_type());
                met.unwrap_or_else(|problem| self.fail(&visit.cursors, &problem));
                count += 1;
            }
        }
        self.walk.system.progress.add(count);
        Ok(())
    }

    fn meet(
        &mut self,
        visit: &Visit,
        directory: &Arc<OwnedFd>,
        name: &OsStr,
        entry: &Entry,
        listed_as: FileType,
    ) -> Result<(), Problem> {
        let file_type = match listed_as {
            FileType::Unknown => entry.status()?.map_or(FileType::Unknown, |status| status.file_type()),
            known => known,
        };
        let name_text = name.to_string_lossy();
        let mut onward = Vec::new();
        for cursor in &visit.cursors {
            let step = self.step(*cursor, entry, &name_text, file_type);
            onward.extend(self.harvests[cursor.selection].or_fail(step));
        }
        if onward.is_empty() {
            return Ok(());
        }
        let inner = if file_type == FileType::Symlink {
            let target = self.walk.system.root.find(entry.path, true).inspect_err(|p| self.fail(&onward, p));
            target.ok().flatten()
        } else {
            let real = visit.directory.real.join(name);
            // Before its status is asked for, which would hang on a dead network mount.
            self.keep_to_local(&real, &mut onward);
            let status = if onward.is_empty() { None } else { entry.status()? };
            status.map(|&status| Found { parent: directory.clone(), name: name.to_owned(), status, real })
        };
        if let Some(inner) = inner.filter(|inner| inner.status.is_directory()) {
            let visit = Visit {
                path: entry.path.to_owned(),
                directory: inner,
                cursors: onward,
                above: visit.above.clone(),
            };
            self.queue(visit, file_type == FileType::Symlink);
        }
        Ok(())
    }

    /// Takes the entry if the cursor's selection wants it, and says whether to go on into it.
    fn step(
        &mut self,
        cursor: Cursor,
        entry: &Entry,
        name: &str,
        kind: FileType,
    ) -> Result<Option<Cursor>, Problem> {
        let selection = &self.walk.selections[cursor.selection];
        let (is_directory, is_link) = (kind == FileType::Directory, kind == FileType::Symlink);
        let Some(depth) = cursor.depth else {
            let path = entry.path.to_string_lossy();
            if !is_directory
                && matches!(selection.names, Names::InPlace)
                && selection.place.accepts_text(&path)?
            {
                match is_link {
                    true => self.look_up(cursor.selection, entry.path, true)?,
                    false => self.take(cursor.selection, entry),
                }
            }
            return Ok(((is_directory || is_link) && selection.can_be_within(&path)?).then_some(cursor));
        };
        if let Names::Matching(names) = selection.names
            && !is_directory
            && names.accepts_text(name)?
        {
            self.take(cursor.selection, entry);
        }
        let enters = (is_directory && selection.enters_directories) || (is_link && selection.enters_links);
        Ok((enters && depth < selection.levels_down).then_some(Cursor { depth: Some(depth + 1), ..cursor }))
    }

    fn keep_to_local(&self, mount: &Path, cursors: &mut Vec<Cursor>) {
        if self.walk.not_local.contains(mount) {
            cursors.retain(|cursor| self.walk.selections[cursor.selection].file_systems == FileSystems::All);
        }
    }

    fn queue(&self, mut visit: Visit, by_link: bool) {
        let (device, inode) = (visit.directory.status.device, visit.directory.status.inode);
        let mut above = std::iter::successors(visit.above.as_deref(), |ancestor| ancestor.above.as_deref());
        if above.any(|ancestor| ancestor.identity == (device, inode)) {
            return;
        }
        let mut work = self.walk.work();
        if by_link {
            visit.directory.real.ancestors().for_each(|mount| self.keep_to_local(mount, &mut visit.cursors));
            visit.cursors.retain(|cursor| {
                let entries = work.entries_by_link.entry((cursor.selection, device, inode)).or_default();
                *entries = entries.saturating_add(1);
                *entries <= MAX_ENTRIES_BY_LINK
            });
        }
        if !visit.cursors.is_empty() {
            visit.cursors.extend(work.starts.remove(visit.path.as_os_str()).unwrap_or_default());
            work.visits.push(visit);
            self.walk.changed.notify_one();
        }
    }
}

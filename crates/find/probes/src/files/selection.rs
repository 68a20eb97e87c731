//! Which files a query means: OVAL's `filepath`, or `path` and `filename` with their behaviors.

use std::path::{Path, PathBuf};

use stanchion_oval::{Matcher, Pattern, Problem, Query};

use super::split;
use crate::content::Format;

#[derive(Clone, Copy)]
pub(crate) enum Wanted {
    Status,
    SecurityContext,
    Content(Format),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileSystems {
    All,
    Local,
    /// The one on which the walk starts.
    Defined,
}

#[derive(Clone, Copy)]
pub(super) enum Names<'q> {
    /// The place is a whole file path.
    InPlace,
    /// The directories themselves are wanted.
    Directories,
    Matching(&'q Matcher),
}

pub(crate) struct Selection<'q, 'd> {
    pub(super) query: &'q Query<'d>,
    pub(super) wanted: Wanted,
    pub(super) place: &'q Matcher,
    pub(super) names: Names<'q>,
    pub(super) levels_down: usize,
    pub(super) levels_up: usize,
    pub(super) enters_directories: bool,
    pub(super) enters_links: bool,
    pub(super) file_systems: FileSystems,
    /// Those of the place, if they say where it can be.
    patterns: Option<Vec<&'q Pattern>>,
}

impl<'q, 'd> Selection<'q, 'd> {
    /// `None` for a query that is not about files.
    pub fn new(query: &'q Query<'d>) -> Option<Result<Self, Problem>> {
        let wanted = match (query.family(), query.kind()) {
            ("unix", "file") if !crate::layout::is_asked_by(query) => Wanted::Status,
            ("linux", "selinuxsecuritycontext") if query.entity("pid").is_none() => Wanted::SecurityContext,
            ("independent", "textfilecontent54") => Wanted::Content(Format::Text),
            ("independent", "xmlfilecontent") => Wanted::Content(Format::Xml),
            ("independent", "yamlfilecontent") if query.entity("content").is_none() => {
                Wanted::Content(Format::Yaml)
            }
            ("independent", "filehash58") => Wanted::Content(Format::Hash),
            _ => return None,
        };
        Some(Self::of(query, wanted))
    }

    fn of(query: &'q Query<'d>, wanted: Wanted) -> Result<Self, Problem> {
        let (place, names) = match query.entity("filepath") {
            Some(filepath) => (filepath, Names::InPlace),
            None => (
                query.required("path")?,
                query.entity("filename").map_or(Names::Directories, Names::Matching),
            ),
        };
        let unknown = |name, value| format!("the behavior {name}=\"{value}\" is not one of OVAL's");
        let levels = match query.behavior("max_depth").unwrap_or("-1").trim() {
            "-1" => usize::MAX,
            depth => depth.parse().map_err(|_| unknown("max_depth", depth))?,
        };
        let (levels_down, levels_up) = match (names, query.behavior("recurse_direction").unwrap_or("none")) {
            (Names::InPlace, _) | (_, "none") => (0, 0),
            (_, "down") => (levels, 0),
            (_, "up") => (0, levels),
            (_, other) => return Err(unknown("recurse_direction", other)),
        };
        let file_systems = match query.behavior("recurse_file_system").unwrap_or("all") {
            "all" => FileSystems::All,
            "local" => FileSystems::Local,
            "defined" => FileSystems::Defined,
            other => return Err(unknown("recurse_file_system", other)),
        };
        let enters = query.behavior("recurse").unwrap_or("symlinks and directories");
        if !enters.split(" and ").all(|kind| matches!(kind, "none" | "files" | "directories" | "symlinks")) {
            return Err(unknown("recurse", enters));
        }
        let (enters_directories, enters_links) =
            (enters.contains("directories"), enters.contains("symlinks"));
        let patterns = place.literals().is_none().then(|| place.patterns()).flatten();
        let patterns = patterns.filter(|all| all.iter().all(|pattern| starts_at_the_root(pattern.as_str())));
        Ok(Self {
            query,
            wanted,
            place,
            names,
            levels_down,
            levels_up,
            enters_directories,
            enters_links,
            file_systems,
            patterns,
        })
    }

    pub(super) fn spelling(&self) -> Vec<&'d str> {
        self.query.spelling(&["behaviors", "filepath", "path", "filename"])
    }

    /// The directories in which to start looking for a place that is not spelled out.
    pub(super) fn search_starts(&self) -> Vec<PathBuf> {
        let start = |pattern: &&Pattern| PathBuf::from(fixed_directory(pattern.as_str()));
        let mut starts: Vec<_> =
            self.patterns.as_ref().map_or(vec!["/".into()], |all| all.iter().map(start).collect());
        starts.sort();
        starts.dedup();
        starts
    }

    /// Whether the place can be this directory, or lie below it.
    pub(super) fn can_be_within(&self, directory: &str) -> Result<bool, Problem> {
        let Some(patterns) = &self.patterns else { return Ok(true) };
        for pattern in patterns {
            if pattern.can_begin_with(&format!("{directory}/"))? {
                return Ok(true);
            }
        }
        Ok(!matches!(self.names, Names::InPlace) && self.place.accepts_text(directory)?)
    }

    /// Whether a file that is not on any disk is one of those selected.
    pub(super) fn includes(&self, filepath: &str) -> Result<bool, Problem> {
        let is_place = |path: &str| match self.place.literals() {
            Some(stated) => Ok(stated.iter().any(|stated| Path::new(&*stated.text()) == Path::new(path))),
            None => self.place.accepts_text(path),
        };
        let (folder, name) = split(filepath);
        match self.names {
            Names::InPlace => is_place(filepath),
            Names::Matching(names) if names.accepts_text(name)? => {
                let mut folders = Path::new(folder).ancestors().take(self.levels_down.saturating_add(1));
                folders.try_fold(false, |found, folder| Ok(found || is_place(&folder.to_string_lossy())?))
            }
            _ => Ok(false),
        }
    }
}

/// Content leaves out the `^` of `^/etc/...`, and means it all the same.
fn starts_at_the_root(pattern: &str) -> bool {
    pattern.starts_with('^') || pattern.trim_start_matches(['(', '?', ':', '\\']).starts_with('/')
}

/// The deepest directory that every match of `pattern` must begin with.
fn fixed_directory(pattern: &str) -> String {
    let mut literal = String::new();
    let mut rest = pattern.strip_prefix('^').unwrap_or(pattern).chars();
    while let Some(character) = rest.next() {
        match character {
            '\\' => match rest.next() {
                Some(escaped) if escaped.is_ascii_punctuation() => literal.push(escaped),
                _ => break,
            },
            // As OpenSCAP reads `^/etc/rules.d/`; taking the dot as a wildcard would list all of /etc.
            '.' if rest.as_str().starts_with(|next: char| next.is_ascii_alphanumeric()) => literal.push('.'),
            '?' | '*' | '{' => {
                literal.pop();
                break;
            }
            '.' | '[' | '(' | '+' | '$' | '|' | '^' => break,
            plain => literal.push(plain),
        }
    }
    match literal.rsplit_once('/') {
        Some((directory, _)) if directory.starts_with('/') && !has_top_level_choice(pattern) => {
            directory.to_owned()
        }
        _ => "/".to_owned(),
    }
}

fn has_top_level_choice(pattern: &str) -> bool {
    let (mut depth, mut in_class) = (0, false);
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        match character {
            '\\' => drop(rest.next()),
            '[' | ']' => in_class = character == '[',
            '(' if !in_class => depth += 1,
            ')' if !in_class => depth -= 1,
            '|' if !in_class && depth <= 0 => return true,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::fixed_directory;

    #[test]
    fn starts_where_every_match_must() {
        for (pattern, directory) in [
            (r"^/etc/audit/rules\.d/.*\.rules$", "/etc/audit/rules.d"),
            (r"^\/etc\/ssh\/(a|b)", "/etc/ssh"),
            ("/etc/sysctl.d/x", "/etc/sysctl.d"),
            ("^/etc/cron/?x", "/etc"),
            ("^/etc/a/b|^/usr/c", "/"),
            ("^(/usr)?/lib/x", "/"),
            (r"^/var/\w+/x", "/var"),
        ] {
            assert_eq!(fixed_directory(pattern), directory, "{pattern}");
        }
    }
}

//! Settings that are spread over files whose order decides, which OVAL cannot express. Each is worked
//! out into one file that exists only for a scan, with a line `NAME VALUE  # FILE:LINE` for each setting.

use std::collections::{BTreeMap, BTreeSet};

use stanchion_oval::Problem;

use crate::files::Root;

/// In lower case. What a `Match` block sets has `match` in front. Empty without an sshd.
pub const SSHD_SETTINGS: &str = "/run/stanchion/sshd-settings";
/// The kernel settings that the next boot will apply.
pub const BOOT_SETTINGS: &str = "/run/stanchion/boot-settings";

/// Above any real configuration, and ends a file that includes itself.
const MAX_SSHD_FILES: usize = 256;
/// A file hides those of its name in the folders before it.
const SYSCTL_FOLDERS: [&str; 5] =
    ["/lib/sysctl.d", "/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/run/sysctl.d", "/etc/sysctl.d"];

pub(crate) fn file(root: &Root, path: &str) -> Option<Result<String, Problem>> {
    match path {
        SSHD_SETTINGS => Some(sshd(root)),
        BOOT_SETTINGS => Some(sysctl(root)),
        _ => None,
    }
}

fn sshd(root: &Root) -> Result<String, Problem> {
    for path in ["/etc/ssh/sshd_config", "/usr/etc/ssh/sshd_config"] {
        if root.find(path.as_ref(), true)?.is_some() {
            let mut sshd = Sshd { root, files: 0, set: BTreeSet::new(), lines: format!("# from {path}\n") };
            return sshd.read(path, false).map(|()| sshd.lines);
        }
    }
    Ok(String::new())
}

struct Sshd<'a> {
    root: &'a Root,
    files: usize,
    /// Outside a `Match` block, a keyword's first value holds.
    set: BTreeSet<String>,
    lines: String,
}

impl Sshd<'_> {
    fn read(&mut self, path: &str, mut in_match: bool) -> Result<(), Problem> {
        self.files += 1;
        if self.files > MAX_SSHD_FILES {
            return Err(format!("sshd's configuration includes more than {MAX_SSHD_FILES} files"));
        }
        for (line, number) in self.root.read_text(path)?.unwrap_or_default().lines().zip(1..) {
            let words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
            let mut words = words.take_while(|word| !word.starts_with('#'));
            let keyword = current_name(words.next().unwrap_or_default().to_lowercase());
            match keyword.as_str() {
                "" => {}
                "match" => in_match = true,
                "include" => words.try_for_each(|pattern| self.include(pattern, in_match))?,
                _ if in_match || self.set.insert(keyword.clone()) => {
                    let scope = if in_match { "match " } else { "" };
                    let value = words.collect::<Vec<_>>().join(" ").to_lowercase();
                    self.lines += &format!("{scope}{keyword} {value}  # {path}:{number}\n");
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn include(&mut self, pattern: &str, in_match: bool) -> Result<(), Problem> {
        let pattern =
            if pattern.starts_with('/') { pattern.to_owned() } else { format!("/etc/ssh/{pattern}") };
        let (start, end) = pattern.split_once('*').unwrap_or((&pattern, ""));
        if pattern.contains(['?', '[']) || end.contains(['*', '/']) {
            return Err(format!(
                "cannot follow sshd's Include {pattern}: only one * in a file's name is known"
            ));
        }
        let Some((folder, start)) = start.rsplit_once('/').filter(|_| pattern.contains('*')) else {
            return self.read(&pattern, in_match);
        };
        let is_meant = |name: &String| {
            !name.starts_with('.') && name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
        };
        let mut names = self.root.list(folder)?.into_iter().filter(is_meant);
        names.try_for_each(|name| self.read(&format!("{folder}/{name}"), in_match))
    }
}

/// sshd takes the older names of a keyword for the same setting.
fn current_name(keyword: String) -> String {
    match keyword.as_str() {
        "challengeresponseauthentication" | "skeyauthentication" => "kbdinteractiveauthentication".to_owned(),
        _ => keyword,
    }
}

fn sysctl(root: &Root) -> Result<String, Problem> {
    // Distributions that still read this file link to it under this name.
    let mut files = BTreeMap::from([("99-sysctl.conf".to_owned(), "/etc/sysctl.conf".to_owned())]);
    for folder in SYSCTL_FOLDERS {
        let names = root.list(folder)?.into_iter().filter(|name| name.ends_with(".conf"));
        files.extend(names.map(|name| (name.clone(), format!("{folder}/{name}"))));
    }
    let mut settings = BTreeMap::new();
    for path in files.values() {
        for (line, number) in root.read_text(path)?.unwrap_or_default().lines().zip(1..) {
            if let Some((name, value)) =
                line.trim().split_once('=').filter(|it| !it.0.starts_with(['#', ';']))
            {
                let name = name.trim().trim_start_matches('-').replace('/', ".");
                settings.insert(name.clone(), format!("{name} {}  # {path}:{number}\n", value.trim()));
            }
        }
    }
    Ok(settings.into_values().collect())
}

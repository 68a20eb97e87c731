//! The value that systemd-sysctl gives a kernel setting at boot.

use std::collections::HashMap;

use itertools::Itertools;

use super::{setting_line, standard_folders};
use crate::error::Result;
use crate::files::{Root, drop_ins, glob};

const OLD_FILE: &str = "/etc/sysctl.conf";
const SYSTEMD: [&str; 4] = [
    "/usr/lib/systemd/systemd-sysctl",
    "/lib/systemd/systemd-sysctl",
    "/usr/lib/systemd/systemd",
    "/lib/systemd/systemd",
];
const PROCPS: [&str; 2] = ["/sbin/sysctl", "/usr/sbin/sysctl"];
const MAX_ALTERNATIVES: usize = 1024;

struct Assignment {
    /// `None` for a line `-KEY`, which keeps globs from setting the key.
    value: Option<String>,
    source: String,
    order: usize,
}

/// Returns the line with the value that the next boot gives a kernel setting, or nothing if it is not set.
pub(super) fn setting(root: &Root, name: &str) -> Result<String> {
    let (mut assignments, mut order) = (HashMap::<String, Assignment>::new(), 0);
    for path in files_in_boot_order(root)? {
        for (text, number) in root.read_or_empty(&path)?.lines().zip(1..) {
            for (key, value) in text.split(['\r', '\0']).filter_map(parse_assignment) {
                // A line that repeats a key's value leaves it at its earlier place in the order.
                if assignments.get(&key).is_none_or(|earlier| earlier.value != value) {
                    order += 1;
                    assignments.insert(key, Assignment { value, source: format!("{path}:{number}"), order });
                }
            }
        }
    }
    let wanted = as_path(name);
    let last_glob = || {
        let globs = assignments.iter().filter(|(key, set)| set.value.is_some() && glob_covers(key, &wanted));
        globs.map(|(_, assignment)| assignment).max_by_key(|assignment| assignment.order)
    };
    Ok(match assignments.get(&wanted).or_else(last_glob) {
        Some(Assignment { value: Some(value), source, .. }) => {
            setting_line(name, &normalize_number(value), source)
        }
        _ => String::new(),
    })
}

fn files_in_boot_order(root: &Root) -> Result<Vec<String>> {
    let mut files = drop_ins(root, &standard_folders("sysctl.d"))?;
    if root.first_existing(&SYSTEMD, true)?.is_some() {
        // systemd reads the old file only through a link in one of the folders.
        return Ok(files.into_values().collect());
    }
    if root.first_existing(&PROCPS, true)?.is_some() {
        return Ok(files.into_values().chain([OLD_FILE.to_owned()]).collect());
    }
    // Without either program, assume the link to the old file that distributions usually install.
    files.entry("99-sysctl.conf".to_owned()).or_insert_with(|| OLD_FILE.to_owned());
    Ok(files.into_values().collect())
}

fn parse_assignment(line: &str) -> Option<(String, Option<String>)> {
    let line = line.trim_ascii();
    if line.starts_with(['#', ';']) {
        return None;
    }
    match line.split_once('=') {
        Some((key, value)) => {
            Some((as_path(key.strip_prefix('-').unwrap_or(key)), Some(value.trim_ascii().to_owned())))
        }
        None => Some((as_path(line.strip_prefix('-')?), None)),
    }
}

/// Returns a key as a path below `/proc/sys`. If its first separator is a dot, dots and slashes change
/// places.
fn as_path(key: &str) -> String {
    let key = key.trim_ascii();
    let is_dotted = key.chars().find(|character| matches!(character, '.' | '/')) == Some('.');
    let swap = |character| match character {
        '.' if is_dotted => '/',
        '/' if is_dotted => '.',
        other => other,
    };
    let path: String = key.chars().map(swap).collect();
    path.split('/').filter(|part| !matches!(*part, "" | ".")).join("/")
}

/// Whether `key` is a glob that matches the setting at `path`.
fn glob_covers(key: &str, path: &str) -> bool {
    let covers = |pattern: &String| {
        pattern.split('/').count() == path.split('/').count()
            && pattern.split('/').zip(path.split('/')).all(|(part, name)| glob::matches_file_name(part, name))
    };
    key.contains(['*', '?', '[']) && expand_braces(key).iter().any(covers)
}

/// Returns the patterns that `{a,b}` stands for.
fn expand_braces(pattern: &str) -> Vec<String> {
    let (mut done, mut pending) = (Vec::new(), vec![pattern.to_owned()]);
    for _ in 0..MAX_ALTERNATIVES {
        let Some(pattern) = pending.pop() else { break };
        let innermost = pattern.split_once('}').and_then(|(head, end)| Some((head.rsplit_once('{')?, end)));
        match innermost {
            Some(((start, choices), end)) => pending.extend(
                choices.split(',').take(MAX_ALTERNATIVES).map(|choice| format!("{start}{choice}{end}")),
            ),
            None => done.push(pattern),
        }
    }
    done
}

/// Rewrites a number in decimal as the kernel reads it: in any of C's bases, and up to a comment.
fn normalize_number(value: &str) -> String {
    let mut words = value.split_ascii_whitespace();
    let first = words.next().filter(|first| first.starts_with(|digit: char| digit.is_ascii_digit()));
    let number = first.and_then(|first| match first.strip_prefix("0x").or(first.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(first, if first.starts_with('0') { 8 } else { 10 }).ok(),
    });
    let number = number.filter(|_| words.next().is_none_or(|next| next.starts_with(['#', ';'])));
    number.map_or_else(|| value.to_owned(), |number| number.to_string())
}

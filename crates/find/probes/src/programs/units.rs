//! The commands that systemd's services start, read from their files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;

use super::{Program, file_name, kubernetes_program, substitute, words};
use crate::error::Result;
use crate::files::{Root, drop_ins, glob};

/// The folders of unit files, highest precedence first.
const FOLDERS: &str = "/etc/systemd/system /run/systemd/system /run/systemd/generator \
    /usr/local/lib/systemd/system /usr/lib/systemd/system /lib/systemd/system";

/// Returns the services that start one of Kubernetes' programs, under whatever name.
pub(super) fn kubernetes(root: &Root) -> Result<Vec<Program>> {
    let mut names = BTreeSet::new();
    for folder in FOLDERS.split(' ') {
        for entry in root.list(folder)? {
            names.extend(entry.trim_end_matches(".d").strip_suffix(".service").map(str::to_owned));
        }
    }
    let mut programs = Vec::new();
    for unit in names {
        let Some(mut service) = read_service(root, &unit)? else { continue };
        // The program may follow a wrapper, but a later word can also be a mere mention, as in `systemctl
        // stop kubelet`.
        let started = service.arguments.iter().enumerate().find_map(|(index, word)| {
            let name = kubernetes_program(word).filter(|_| file_name(word) != "docker")?;
            let is_started = index == 0 || kubernetes_program(&unit) == Some(name);
            (is_started || is_program_file(root, word)).then_some((name, index + 1))
        });
        if let Some((name, skipped)) = started.or_else(|| Some((kubernetes_program(&unit)?, 0))) {
            service.arguments.drain(..skipped);
            programs.push(Program { name, ..service });
        }
    }
    Ok(programs)
}

fn is_program_file(root: &Root, word: &str) -> bool {
    let found = root.find(word, true).ok().flatten().filter(|_| word.starts_with('/'));
    found.is_some_and(|found| found.status.is_regular() && found.status.mode & 0o100 != 0)
}

/// Returns how sshd's unit starts it, if there is such a unit.
pub(crate) fn sshd(root: &Root) -> Result<Option<Program>> {
    for unit in ["sshd", "ssh"] {
        let Some(mut service) = read_service(root, unit)? else { continue };
        service.problem.take().map_or(Ok(()), Err)?;
        if let Some(index) = service.arguments.iter().position(|word| file_name(word) == "sshd") {
            service.arguments.drain(..=index);
            return Ok(Some(service));
        }
    }
    Ok(None)
}

/// Returns a service with its whole command as the arguments. `None` if there is none, or it is masked.
fn read_service(root: &Root, name: &str) -> Result<Option<Program>> {
    let mut service = Program::default();
    let in_each_folder =
        |end| FOLDERS.split(' ').map(|folder| format!("{folder}/{name}.{end}")).collect_vec();
    let paths = in_each_folder("service");
    if let Some(path) = root.first_existing(&paths.iter().map(String::as_str).collect_vec(), false)? {
        if root.destination(path)?.as_deref() == Some(Path::new("/dev/null")) {
            return Ok(None);
        }
        service.unit_files.push(path.to_owned());
    }
    match drop_ins(root, &in_each_folder("service.d")) {
        Ok(files) => service.unit_files.extend(files.into_values()),
        Err(problem) => service.problem = Some(problem),
    }
    if service.unit_files.is_empty() && service.problem.is_none() {
        return Ok(None);
    }
    // A file that cannot be read matters only if the service turns out to be wanted.
    let mut read = |path: &str| {
        root.read_or_empty(path).map_err(|error| service.problem = Some(error)).unwrap_or_default()
    };
    let mut settings = BTreeMap::<String, Vec<String>>::new();
    for path in &service.unit_files {
        for (key, value) in parse_service_section(&read(path)) {
            let values = settings.entry(key).or_default();
            if value.is_empty() { values.clear() } else { values.push(value) }
        }
    }
    let all = |key: &str| settings.get(key).map_or(&[][..], Vec::as_slice);
    for assignment in all("Environment").iter().flat_map(|line| words(line)) {
        let pair = assignment.split_once('=');
        service.environment.extend(pair.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
    for pattern in all("EnvironmentFile") {
        let pattern = pattern.trim_start_matches('-').replace("%N", name).replace("%p", name);
        // Reading the pattern as a path repeats the error of a folder that cannot be entered.
        for path in glob::expand(root, &pattern).unwrap_or_else(|_| vec![pattern.clone()]) {
            service.environment.extend(parse_environment_file(&read(&path)));
            service.option_files.push(path);
        }
    }
    if let Some(directory) = all("WorkingDirectory").last() {
        directory.trim_start_matches('-').clone_into(&mut service.directory);
    }
    let command =
        all("ExecStart").last().map_or("", |line| line.trim_start_matches(['-', '@', ':', '+', '!']));
    service.arguments = command_words(command, &service.environment);
    Ok(Some(service))
}

/// Splits an `ExecStart` command into words and expands its variables, looking inside `sh -c`.
fn command_words(command: &str, environment: &BTreeMap<String, String>) -> Vec<String> {
    let written = words(command);
    if let [shell, option, script, ..] = &written[..]
        && matches!(file_name(shell), "sh" | "bash")
        && option.ends_with('c')
    {
        return words(&substitute(script, environment));
    }
    // `$NAME` alone is split into words, and `${NAME}` is not.
    let expand = |word: &String| {
        let value = substitute(word, environment);
        if word.starts_with('$') && !word.starts_with("${") { words(&value) } else { vec![value] }
    };
    written.iter().flat_map(expand).collect()
}

/// Returns the lines without comments, joined where one ends in a backslash.
fn logical_lines(text: &str) -> Vec<String> {
    let (mut lines, mut current) = (Vec::new(), String::new());
    let trimmed = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    for line in trimmed.filter(|line| !line.starts_with(['#', ';'])) {
        match line.strip_suffix('\\') {
            Some(start) => current.extend([start, " "]),
            None => lines.push(std::mem::take(&mut current) + line),
        }
    }
    lines.push(current);
    lines
}

fn parse_service_section(text: &str) -> Vec<(String, String)> {
    let (mut settings, mut in_service) = (Vec::new(), false);
    for line in logical_lines(text) {
        if line.starts_with('[') {
            in_service = line == "[Service]";
        } else if let Some((key, value)) = line.split_once('=').filter(|_| in_service) {
            settings.push((key.trim().to_owned(), value.trim().to_owned()));
        }
    }
    settings
}

fn parse_environment_file(text: &str) -> Vec<(String, String)> {
    let (mut variables, mut lines) = (Vec::new(), logical_lines(text).into_iter());
    while let Some(line) = lines.next() {
        let Some((name, value)) = line.split_once('=') else { continue };
        let mut value = value.trim().to_owned();
        if let Some(quote) = value.chars().next().filter(|first| matches!(first, '"' | '\'')) {
            // A quoted value goes on over lines until its quote is closed.
            let mut is_closed = value[1..].contains(quote);
            while !is_closed && let Some(next) = lines.next() {
                is_closed = next.contains(quote);
                value.extend([" ", next.as_str()]);
            }
            value = words(&value).join(" ");
        }
        variables.push((name.trim().to_owned(), value));
    }
    variables
}

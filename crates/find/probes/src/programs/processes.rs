//! Kubernetes' programs among the running processes.

use super::{Program, file_name, kubernetes_program};
use crate::error::Result;
use crate::files::Root;

pub(super) fn running(root: &Root) -> Result<Vec<Program>> {
    Ok(root.process_ids()?.iter().filter_map(|id| process(root, &format!("/proc/{id}"))).collect())
}

/// Describes the process in a folder of `/proc` if it is one of Kubernetes' programs, run by root on the
/// host.
fn process(root: &Root, folder: &str) -> Option<Program> {
    let command_line = root.read_text(format!("{folder}/cmdline")).ok()??;
    let mut words: Vec<_> = command_line.trim_end_matches(['\0', '\n']).split('\0').collect();
    if let [title] = words[..] {
        // k3s replaces its arguments with one line of text.
        words = title.split_whitespace().collect();
    }
    if file_name(words.first()?) == "hyperkube" {
        words.remove(0);
    }
    let name = kubernetes_program(words.first()?)?;

    let status = root.read_text(format!("{folder}/status")).ok()?.unwrap_or_default();
    let field =
        |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::split_whitespace);
    let link = |name: &str| {
        let found = root.find(format!("{folder}/{name}"), false).ok()??;
        found.link_target().ok()?.into_string().ok()
    };
    // Any user can start a process under any name, and a set-user-ID program such as sudo makes it root's.
    let is_run_by_root = match field("Uid:") {
        Some(mut ids) => ids.all(|id| id == "0"),
        None => root.find(folder, false).ok()??.status.user == 0,
    };
    let is_genuine = link("exe").is_none_or(|program| {
        [name, "kube", "k3s", "rke2", "k0s"].iter().any(|known| file_name(&program).contains(known))
    });
    // The paths of a process in a container, such as a node of kind, are not this system's.
    let is_in_container = field("NSpid:").is_some_and(|ids| ids.count() > 1);
    (is_run_by_root && is_genuine && !is_in_container).then(|| Program {
        name,
        arguments: words[1..].iter().map(|word| (*word).to_owned()).collect(),
        directory: link("cwd").unwrap_or_default(),
        ..Program::default()
    })
}

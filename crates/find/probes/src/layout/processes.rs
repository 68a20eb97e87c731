//! Kubernetes' programs among the running processes.

use stanchion_oval::Problem;

use super::Program;
use super::program::{file_name, kubernetes_program};
use crate::files::Root;

pub(super) fn running(root: &Root) -> Result<Vec<Program>, Problem> {
    let ids = root.list("/proc")?.into_iter().filter(|name| name.parse::<u32>().is_ok());
    Ok(ids.filter_map(|id| process(root, &format!("/proc/{id}"))).collect())
}

/// `None` for another program, and for a process that has ended or is hidden from this user.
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
        let found = root.find(format!("{folder}/{name}").as_ref(), false).ok()??;
        found.link_target().ok()?.into_string().ok()
    };
    // Any user can start a process under any name, and a set-user-ID program such as sudo makes it root's.
    let is_roots = match field("Uid:") {
        Some(mut ids) => ids.all(|id| id == "0"),
        None => root.find(folder.as_ref(), false).ok()??.status.user == 0,
    };
    let is_genuine = link("exe").is_none_or(|program| {
        [name, "kube", "k3s", "rke2", "k0s"].iter().any(|known| file_name(&program).contains(known))
    });
    // The paths of a process in a container, such as a node of kind, are not this system's.
    let is_in_container = field("NSpid:").is_some_and(|ids| ids.count() > 1);
    (is_roots && is_genuine && !is_in_container).then(|| Program {
        name,
        arguments: words[1..].iter().map(|word| (*word).to_owned()).collect(),
        directory: link("cwd").unwrap_or_default(),
        ..Program::default()
    })
}

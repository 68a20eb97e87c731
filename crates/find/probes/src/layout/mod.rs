//! The files that a node rule means: its paths with their wildcards, places and links worked out.

mod kubernetes;
mod processes;
mod program;
pub(crate) mod units;

use std::path::Path;

use rustix::fs::FileType;
use stanchion_model::node_rule::NODE_RULE_ID;
use stanchion_oval::{Problem, Query, Sink};

use self::kubernetes::Node;
pub(crate) use self::program::Program;
use crate::Probes;
use crate::effective::sshd;
use crate::files::{Entry, Root, glob};
use crate::probes::Answer;

/// Gives wildcard patterns.
type Finder = fn(&Node) -> Result<Vec<String>, Problem>;

const PLACES: [(&str, Finder); 19] = [
    ("$kubelet-config", |node| node.kubelet_config()),
    ("$kubelet-kubeconfig", |node| node.kubelet_kubeconfig()),
    ("$kubelet-keys", |node| node.kubelet_keys()),
    ("$kubelet-certificates", |node| node.kubelet_certificates()),
    ("$kubelet-folders", |node| node.kubelet_folders()),
    ("$static-pods", |node| node.static_pods()),
    ("$service-files", |node| Ok(node.service_files())),
    ("$control-plane-kubeconfigs", |node| node.control_plane_kubeconfigs()),
    ("$control-plane-keys", |node| node.control_plane_keys()),
    ("$control-plane-certificates", |node| node.control_plane_certificates()),
    ("$etcd-data", |node| node.etcd_data()),
    ("$rancher-data", |node| node.rancher_data()),
    ("$k0s-data", |node| node.k0s_data()),
    ("$runtime-config", |node| node.runtime_config()),
    ("$runtime-socket", |node| node.runtime_socket()),
    ("$cni-config", |node| node.cni_config()),
    ("$sshd-config", |node| {
        Ok(sshd::Config::read(node.root)?.files.iter().map(|path| glob::escape(path)).collect())
    }),
    ("$sshd-folders", |node| Ok(folders_of(&sshd::Config::read(node.root)?.files))),
    ("$sshd-host-keys", |node| {
        Ok(sshd::Config::read(node.root)?.host_keys().map(|path| glob::escape(path)).collect())
    }),
];

pub(crate) fn is_asked_by(query: &Query) -> bool {
    query.id().strip_prefix(NODE_RULE_ID).is_some_and(|rest| rest.starts_with(':'))
}

pub(crate) fn files(probes: &Probes, query: &Query, sink: &mut Sink) -> Answer {
    let root = &probes.system.root;
    for stated in query.required("filepath")?.values() {
        let stated = stated.text();
        let (place, rest) = stated.split_at(stated.find('/').unwrap_or(stated.len()));
        let starts = match PLACES.iter().find(|(name, _)| *name == place) {
            Some((_, find)) => {
                let programs = probes.programs.get_or_init(|| programs(root));
                find(&Node { root, programs: programs.as_ref().map_err(Clone::clone)? })?
            }
            None => vec![place.to_owned()],
        };
        for start in starts {
            for path in glob::expand_for_rule(root, &format!("{start}{rest}"))? {
                let Some(found) = root.find(path.as_ref(), true)? else {
                    root.refuse_a_trap(path.as_ref())?;
                    continue;
                };
                let is_wanted = rest.is_empty() || rest.ends_with('/') == found.status.is_directory();
                // A link to /dev/null masks a file, and that device's mode says nothing.
                if is_wanted && found.status.file_type() != FileType::CharacterDevice {
                    sink.push(Entry::found(&found.real, &found).item());
                }
            }
        }
    }
    sink.sort();
    Ok(())
}

/// What runs now, and what the next boot will start.
fn programs(root: &Root) -> Result<Vec<Program>, Problem> {
    Ok(processes::running(root)?.into_iter().chain(units::kubernetes(root)?).collect())
}

fn folders_of(paths: &[String]) -> Vec<String> {
    paths.iter().filter_map(|path| Path::new(path).parent()?.to_str()).map(glob::escape).collect()
}

#[test]
fn every_place_that_a_rule_may_name_has_a_finder() {
    assert_eq!(PLACES.map(|(name, _)| name), stanchion_model::node_rule::PLACES);
}

//! Probes of a running system: its kernel, mounts, processes, network and service manager.

mod kernel;
mod mounts;
mod network;
mod processes;
mod systemd;

pub(crate) use kernel::{family, selinux_boolean, sysctl, uname};
pub(crate) use mounts::{MountTable, partition};
pub(crate) use network::{interface, listening_servers};
pub(crate) use processes::{environment, process, process_context};
pub(crate) use systemd::{Bus, unit_dependency, unit_property};

use crate::Probes;
use crate::probes::{Answer, Unanswered};
use crate::system::Kind;

fn only_if_running(probes: &Probes) -> Answer {
    match probes.system.kind {
        Kind::Root => Err(Unanswered::not_applicable("only a running system can show this")),
        Kind::Host | Kind::Node => Ok(()),
    }
}

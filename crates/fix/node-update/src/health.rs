//! Whether a node is well. What was broken before an update is not held against it.

use anyhow::{Result, bail, ensure};
use stanchion_machine_config::Config;
use stanchion_machine_config::protocol::Order;

use crate::host::Host;
use crate::store::Change;

/// Watched through every reboot.
const UNITS: [&str; 7] = [
    "auditd.service",
    "chronyd.service",
    "containerd.service",
    "crio.service",
    "kubelet.service",
    "ssh.service",
    "sshd.service",
];
/// A mistake in these files locks the administrator out, and no unit need fail over it.
const VALIDATORS: [(&str, &[&str]); 2] =
    [("/etc/ssh/sshd_config", &["sshd", "-t"]), ("/etc/sudoers", &["visudo", "-c"])];

/// Notes in the change what is in order now.
pub fn take_baseline(host: &Host, config: &Config, change: &mut Change) {
    let mut units = change.reload.clone();
    if change.reboot {
        units.extend(UNITS.map(String::from));
        units.extend(config.units.keys().cloned());
    }
    units.sort();
    units.dedup();
    units.retain(|unit| !host.is_broken(unit));
    change.units = units;

    for (start, words) in VALIDATORS {
        let command: Vec<_> = words.iter().map(|&word| word.to_owned()).collect();
        let applies = host.settings.live && change.edits.keys().any(|path| path.starts_with(start));
        if applies && host.run(&command).is_ok() {
            change.validators.push(command);
        }
    }
}

pub fn check(host: &Host, change: &Change, order: &Order, boot: &str) -> Result<()> {
    // A node stays Ready in the API through a quick reboot, whether or not its kubelet comes back.
    ensure!(
        order.boot_id.is_empty() || order.boot_id == boot,
        "the kubelet has not reported since the reboot"
    );
    ensure!(order.ready, "the node is not Ready");
    ensure!(order.trouble.is_empty(), "{}", order.trouble);
    if let Some(unit) = change.units.iter().find(|unit| host.is_broken(unit)) {
        bail!("{unit} does not start");
    }
    host.check_health()
}

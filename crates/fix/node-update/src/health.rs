//! Checks a node's health after an update. Whatever was already broken before it is ignored.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use stanchion_machine_config::Config;
use stanchion_machine_config::protocol::Order;

use crate::host::Host;
use crate::store::Change;

/// The units that are checked after every reboot.
const UNITS: &str = "auditd.service chronyd.service containerd.service crio.service kubelet.service \
    ssh.service sshd.service";
/// Commands that validate files in which a mistake locks the administrator out without failing any unit.
const VALIDATORS: [(&str, &[&str]); 2] =
    [("/etc/ssh/sshd_config", &["sshd", "-t"]), ("/etc/sudoers", &["visudo", "-c"])];

/// Records in `change` the units and validators that work now, and so must still work after the update.
pub fn record_baseline(host: &Host, config: &Config, change: &mut Change) {
    let after_reboot = UNITS.split(' ').map(String::from).chain(config.units.keys().cloned());
    let units = after_reboot.filter(|_| change.reboot).chain(change.reload.clone());
    change.units = units.sorted().dedup().filter(|unit| !host.is_broken(unit)).collect();

    for (prefix, words) in VALIDATORS {
        let command: Vec<_> = words.iter().map(|&word| word.to_owned()).collect();
        let applies = host.settings.live && change.edits.keys().any(|path| path.starts_with(prefix));
        if applies && host.run(&command).is_ok() {
            change.validators.push(command);
        }
    }
}

/// Fails, with the reason, if the node is unhealthy in the boot with the id `boot`.
pub fn check(host: &Host, change: &Change, order: &Order, boot: &str) -> Result<()> {
    // A node stays Ready in the API through a quick reboot, whether or not its kubelet comes back.
    let has_reported = order.boot_id.is_empty() || order.boot_id == boot;
    ensure!(has_reported, "the kubelet has not reported since the reboot");
    ensure!(order.ready, "the node is not Ready");
    ensure!(order.health_problem.is_empty(), "{}", order.health_problem);
    if let Some(unit) = change.units.iter().find(|unit| host.is_broken(unit)) {
        bail!("{unit} does not start");
    }
    host.check_health()
}

//! A rollback that does not depend on the agent.
//!
//! The agent is a pod, so a config that breaks the kubelet, the runtime or the network keeps it from coming
//! back. For the length of an update that reboots, the node therefore has a unit that runs a copy of it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::entry::Entry;
use crate::host::{OWN_BINARY, Settings};
use crate::machine::Machine;
use crate::root::Root;
use crate::store::{HOME, Phase, Store, own_file, own_link};
use crate::units::UNITS;

/// The hidden subcommand that calls [`rescue`].
pub const RESCUE_COMMAND: &str = "agent-rescue";
const UNIT: &str = "stanchion-rescue.service";
const WANTS: &str = "multi-user.target.wants";
const BINARY: &str = "rescue";
const SETTINGS: &str = "rescue.json";

/// It waits for nothing but its disk. SELinux lets `env`, though not systemd, run a file in `/var/lib`.
fn unit() -> String {
    format!(
        "[Unit]\n\
         Description=Roll back a Stanchion update if the node does not rejoin its cluster\n\
         DefaultDependencies=no\n\
         IgnoreOnIsolate=yes\n\
         RequiresMountsFor={HOME}\n\
         After=systemd-remount-fs.service\n\
         Conflicts=shutdown.target\n\
         Before=shutdown.target\n\n\
         [Service]\n\
         ExecStart=/usr/bin/env {HOME}/{BINARY} {RESCUE_COMMAND} /\n\
         Restart=on-failure\n\
         RestartSec=30\n"
    )
}

pub fn arm(store: &Store, settings: &Settings) -> Result<()> {
    let root = store.root;
    if !(settings.live && root.has("/run/systemd/system") && root.has(&format!("{UNITS}/{WANTS}"))) {
        return Ok(());
    }
    store.write(BINARY, &std::fs::read(OWN_BINARY).context("cannot read the agent's program")?, 0o700)?;
    store.write(SETTINGS, &serde_json::to_vec(settings)?, 0o600)?;
    let (text, [link, file]) = (unit(), paths(root)?);
    root.put(&file, &own_file(text.as_bytes(), 0o644), text.as_bytes())?;
    root.put(&link, &own_link(&format!("{UNITS}/{UNIT}")), &[])
}

fn paths(root: &Root) -> Result<[String; 2]> {
    let (wants, units) = (root.real(&format!("{UNITS}/{WANTS}"))?, root.real(UNITS)?);
    Ok([format!("{wants}/{UNIT}"), format!("{units}/{UNIT}")])
}

pub fn disarm(store: &Store) -> Result<()> {
    let [settings, binary] = [SETTINGS, BINARY].map(|name| format!("{}/{name}", store.home));
    // The binary is the first to come and the last to go.
    if store.root.has(&binary) {
        for path in paths(store.root)?.into_iter().chain([settings, binary]) {
            store.root.put(&path, &Entry::Absent, &[])?;
        }
    }
    Ok(())
}

/// Runs from the boot until the update is over. With no operator to ask, it finds the node unhealthy, so it
/// rolls back unless the agent is quicker.
pub fn rescue(folder: &Path) -> Result<()> {
    let root = Root::open(folder)?;
    let (_, bytes) = root.read(&root.real(&format!("{HOME}/{SETTINGS}"))?)?;
    if bytes.is_empty() {
        return Ok(());
    }
    let settings: Settings = serde_json::from_slice(&bytes)?;
    // The agent's own clock starts later, and its verdict says more.
    let health_timeout = settings.health_timeout * 3 / 2;
    let mut machine = Machine::new(Settings { root: folder.into(), health_timeout, ..settings })?;
    loop {
        let phase = Store::open(&root)?.load()?.change.map(|change| change.phase);
        let progress = match phase {
            None => return Ok(()),
            // Whether the old config is healthy is for the agent to say.
            Some(Phase::Rechecking { leave, .. }) if leave != Some(machine.boot()?) => return Ok(()),
            Some(_) => machine.step(None, None),
        };
        if progress.wants_reboot {
            machine.reboot();
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

//! A rollback that does not depend on the agent.
//!
//! The agent is a pod, so a config that breaks the kubelet, the runtime or the network keeps it from coming
//! back. For the length of an update that reboots, the node therefore has a unit that runs a copy of it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::entry::{Entry, split};
use crate::host::{OWN_BINARY, Settings};
use crate::machine::Machine;
use crate::root::Root;
use crate::store::{HOME, Phase, Store, own_file, own_link};
use crate::units::UNITS;

/// The hidden subcommand that calls [`rescue`].
pub const RESCUE_COMMAND: &str = "agent-rescue";
const UNIT: &str = "stanchion-rescue.service";
const WANTS: &str = "multi-user.target.wants";
/// Where the copy of the agent may go, best first. Hardened nodes mount `/var` with `noexec`, and the update
/// itself may do so. `/usr/lib` holds the shared libraries, so it allows programs, but it may be read-only.
const BINARIES: [&str; 3] =
    ["/usr/lib/stanchion-rescue", "/etc/stanchion-rescue", "/var/lib/stanchion/pools/rescue"];
const SETTINGS: &str = "rescue.json";

/// It waits for nothing but its disks. SELinux lets `env`, though not systemd, run a file in those folders.
fn unit(binary: &str) -> String {
    format!(
        "[Unit]\n\
         Description=Roll back a Stanchion update if the node does not rejoin its cluster\n\
         DefaultDependencies=no\n\
         IgnoreOnIsolate=yes\n\
         RequiresMountsFor={HOME} {binary}\n\
         After=systemd-remount-fs.service\n\
         Conflicts=shutdown.target\n\
         Before=shutdown.target\n\n\
         [Service]\n\
         ExecStart=/usr/bin/env {binary} {RESCUE_COMMAND} /\n\
         Restart=on-failure\n\
         RestartSec=30\n"
    )
}

pub fn arm(store: &Store, settings: &Settings) -> Result<()> {
    let root = store.root;
    if !(settings.live && root.has("/run/systemd/system") && root.has(&format!("{UNITS}/{WANTS}"))) {
        return Ok(());
    }
    store.write(SETTINGS, &serde_json::to_vec(settings)?, 0o600)?;
    let binary = install(root, &std::fs::read(OWN_BINARY).context("cannot read the agent's program")?)?;
    let (text, [link, file]) = (unit(binary), paths(root)?);
    root.put(&file, &own_file(text.as_bytes(), 0o644), text.as_bytes())?;
    root.put(&link, &own_link(&format!("{UNITS}/{UNIT}")), &[])
}

/// Puts the program in the first place that takes it and lets it run.
fn install(root: &Root, program: &[u8]) -> Result<&'static str> {
    let mut failure = anyhow!("its folders are all mounted noexec");
    for binary in BINARIES {
        let real = root.real(binary)?;
        if root.allows_programs(split(&real).0) {
            match root.put(&real, &own_file(program, 0o700), program) {
                Ok(()) => return Ok(binary),
                Err(error) => failure = error,
            }
            root.sweep(&real)?;
        }
    }
    Err(failure.context(format!("cannot install the rescue program as any of {}", BINARIES.join(", "))))
}

fn paths(root: &Root) -> Result<[String; 2]> {
    let (wants, units) = (root.real(&format!("{UNITS}/{WANTS}"))?, root.real(UNITS)?);
    Ok([format!("{wants}/{UNIT}"), format!("{units}/{UNIT}")])
}

pub fn disarm(store: &Store) -> Result<()> {
    let (root, settings) = (store.root, format!("{}/{SETTINGS}", store.home));
    // The settings are the first to come and the last to go.
    if !root.has(&settings) && !BINARIES.iter().any(|binary| root.has(binary)) {
        return Ok(());
    }
    let binaries = BINARIES.iter().map(|binary| root.real(binary)).collect::<Result<Vec<_>>>()?;
    for path in paths(root)?.into_iter().chain(binaries).chain([settings]) {
        root.sweep(&path)?;
        // A read-only file system refuses to remove even what it does not have.
        if root.find(&path)?.is_some() {
            root.put(&path, &Entry::Absent, &[])?;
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
        let store = Store::open(&root)?;
        let is_over = match store.load()?.change.map(|change| change.phase) {
            None => true,
            // Whether the old config is healthy is for the agent to say.
            Some(Phase::Rechecking { leave, .. }) => leave != Some(machine.boot()?),
            Some(_) => false,
        };
        if is_over {
            // The agent may never return to do this, as after an uninstall.
            return disarm(&store);
        }
        drop(store);
        let progress = machine.step(None, None);
        if progress.wants_reboot {
            machine.reboot();
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::{Command, Stdio};

    use stanchion_testkit::{tree, wait_until};

    use super::*;

    fn node() -> tempfile::TempDir {
        let node = tempfile::tempdir().unwrap();
        for folder in
            ["run/systemd/system", "etc/systemd/system/multi-user.target.wants", "usr/lib", "var/lib"]
        {
            fs::create_dir_all(node.path().join(folder)).unwrap();
        }
        node
    }

    /// Returns the program that the unit starts, having seen that disarming leaves nothing behind.
    fn arm_and_disarm(folder: &Path) -> String {
        let (root, before) = (Root::open(folder).unwrap(), tree(folder));
        let store = Store::open(&root).unwrap();
        let settings = Settings {
            root: folder.into(),
            live: true,
            reboot_command: None,
            unit_command: None,
            health_command: None,
            health_timeout: Duration::ZERO,
        };
        arm(&store, &settings).unwrap();
        let unit = fs::read_to_string(folder.join("etc/systemd/system").join(UNIT)).unwrap();
        let start = unit.lines().find(|line| line.starts_with("ExecStart=")).unwrap();
        let program = start.split(' ').nth(1).unwrap();
        let copy = folder.join(&program[1..]);
        assert_eq!(rustix::fs::access(&copy, rustix::fs::Access::EXEC_OK), Ok(()));
        disarm(&store).unwrap();
        assert_eq!(tree(folder), before);
        assert_eq!(root.list(HOME).unwrap(), ["blobs"]);
        program.into()
    }

    #[test]
    fn the_rescue_program_stays_out_of_var() {
        assert_eq!(arm_and_disarm(node().path()), "/usr/lib/stanchion-rescue");
    }

    mod as_root {
        use super::*;

        #[test]
        #[ignore = "needs root"]
        fn the_rescue_program_avoids_read_only_and_noexec_mounts() {
            for options in ["ro", "noexec"] {
                let node = node();
                let script = format!(
                    "mount -t tmpfs -o {options} tmpfs usr/lib; mount -t tmpfs -o noexec tmpfs var/lib; : >run/ready; cat"
                );
                let mut unshare = Command::new("unshare");
                unshare.args(["--mount", "sh", "-ec", &script]).current_dir(node.path());
                let mut holder = unshare.stdin(Stdio::piped()).spawn().unwrap();
                wait_until("the mounts are made", || node.path().join("run/ready").exists());
                let inside = format!("/proc/{}/root{}", holder.id(), node.path().display());
                assert_eq!(arm_and_disarm(Path::new(&inside)), "/etc/stanchion-rescue");
                holder.wait().unwrap();
            }
        }
    }
}

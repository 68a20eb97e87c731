//! The programs that the agent runs for a node.

use std::convert::Infallible;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};

/// The hidden subcommand that calls [`become_command`].
pub const ENTER_COMMAND: &str = "agent-enter";
/// Unlike the program's path, this survives an upgrade of the file.
pub const OWN_BINARY: &str = "/proc/self/exe";
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Enough for `update-grub` to probe slow disks.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_OUTPUT_BYTES: u64 = 600;

/// Each command is a line for `sh`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub root: PathBuf,
    /// Whether `root` is the running host's. Commands then run inside it, and otherwise only from it.
    pub live: bool,
    pub reboot_command: Option<String>,
    /// Takes `systemctl`'s arguments.
    pub unit_command: Option<String>,
    pub health_command: Option<String>,
    /// How long the node may take to go down for a reboot, and then again to become healthy.
    pub health_timeout: Duration,
}

pub struct Host {
    pub settings: Settings,
}

impl Host {
    pub fn reboot(&self) -> Result<()> {
        let line = self.settings.reboot_command.as_ref().context("the agent has no reboot command")?;
        self.run(&shell(line, &[])).context("the reboot command failed")
    }

    pub fn check_health(&self) -> Result<()> {
        let Some(line) = &self.settings.health_command else { return Ok(()) };
        self.run(&shell(line, &[])).context("the health command failed")
    }

    /// Leaves a unit alone that is not running, or that the node does not have.
    pub fn reload(&self, unit: &str) -> Result<()> {
        match self.unit_state(unit).as_str() {
            "active" | "reloading" => {}
            "inactive" | "failed" | "activating" | "deactivating" | "unknown" => return Ok(()),
            other => anyhow::bail!("cannot learn whether {unit} runs; the unit command said {other:?}"),
        }
        self.run(&self.systemctl("try-reload-or-restart", unit)?)
            .with_context(|| format!("cannot reload {unit}"))
    }

    pub fn restart(&self, unit: &str) -> Result<()> {
        self.run(&self.systemctl("restart", unit)?).with_context(|| format!("cannot restart {unit}"))
    }

    /// A unit that keeps being restarted never counts as failed, but as activating.
    pub fn is_broken(&self, unit: &str) -> bool {
        ["failed", "activating"].contains(&self.unit_state(unit).as_str())
    }

    fn unit_state(&self, unit: &str) -> String {
        let asked = self.systemctl("is-active", unit).and_then(|command| self.ask(&command));
        asked.map(|(_, output)| output.lines().last().unwrap_or_default().into()).unwrap_or_default()
    }

    fn systemctl(&self, verb: &str, unit: &str) -> Result<Vec<String>> {
        let line = self.settings.unit_command.as_ref().context("the agent has no unit command")?;
        Ok(shell(&format!("{} \"$@\"", line.trim_end()), &[verb, unit]))
    }

    pub fn run(&self, command: &[String]) -> Result<()> {
        let (status, output) = self.ask(command)?;
        ensure!(
            status.success(),
            "{} ended with {status}{}{output}",
            command[0],
            if output.is_empty() { "" } else { ": " }
        );
        Ok(())
    }

    fn ask(&self, words: &[String]) -> Result<(std::process::ExitStatus, String)> {
        let (program, arguments) = words.split_first().context("an empty command")?;
        let mut command = Command::new(if self.settings.live { OWN_BINARY } else { program });
        if self.settings.live {
            command.arg(ENTER_COMMAND).arg(&self.settings.root).args(["--", program]);
        }
        // Unlike a pipe, this is not held open by a daemon that the command leaves behind.
        let mut output =
            std::fs::File::from(rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC)?);
        command.args(arguments).current_dir(&self.settings.root).process_group(0);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        let began = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if began.elapsed() > PATIENCE {
                kill_process_group(Pid::from_child(&child), Signal::KILL)?;
                child.wait()?;
                bail!("{program} did not end within {PATIENCE:?}");
            }
            std::thread::sleep(Duration::from_millis(10));
        };
        let (length, mut tail) = (output.metadata()?.len(), Vec::new());
        output.seek(std::io::SeekFrom::Start(length.saturating_sub(MAX_OUTPUT_BYTES)))?;
        output.take(MAX_OUTPUT_BYTES).read_to_end(&mut tail)?;
        Ok((status, String::from_utf8_lossy(&tail).trim().into()))
    }
}

fn shell(line: &str, arguments: &[&str]) -> Vec<String> {
    ["/bin/sh", "-c", line, "sh"].iter().chain(arguments).map(|&word| word.into()).collect()
}

/// Replaces this process with one of the node's own programs.
pub fn become_command(root: &Path, words: &[String]) -> Result<Infallible> {
    let (program, arguments) = words.split_first().context("an empty command")?;
    std::os::unix::fs::chroot(root).context("cannot enter the node's root")?;
    std::env::set_current_dir("/")?;
    // Without the variable, systemctl does nothing in a chroot, and calls that success.
    let environment = [("PATH", PATH), ("SYSTEMD_IGNORE_CHROOT", "1")];
    Err(Command::new(program).args(arguments).env_clear().envs(environment).exec())
        .with_context(|| format!("cannot run {program}"))
}

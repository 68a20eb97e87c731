//! Newer content checks sshd's effective configuration, which only the node's own sshd can work out.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use crate::Node;

/// The hidden subcommand that calls [`become_sshd`].
pub const SSHD_COMMAND: &str = "agent-sshd";
/// Where content looks. Anyone on the node can write there, so the node's own file is never read.
pub const EFFECTIVE_CONFIG: &str = "/tmp/runtime/sshd_effective_config";

/// What `sshd -T` prints, in lower case.
pub fn effective_config(node: &Node) -> anyhow::Result<String> {
    ensure!(node.live, "sshd's effective configuration can be had only from a running node");
    let output = Command::new(stanchion_node_update::OWN_BINARY)
        .arg(SSHD_COMMAND)
        .arg(&node.root)
        .stdin(Stdio::null())
        .output()?;
    ensure!(output.status.success(), "`sshd -T` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).to_lowercase())
}

/// Replaces this process with `sshd -T` inside `root`. That prints the configuration and starts nothing.
pub fn become_sshd(root: &Path) -> anyhow::Result<Infallible> {
    std::os::unix::fs::chroot(root).context("cannot enter the node's root")?;
    std::env::set_current_dir("/")?;
    let error = Command::new("sshd").arg("-T").env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin").exec();
    Err(error).context("cannot run sshd")
}

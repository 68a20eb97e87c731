use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Ran, repository, run, run_with_input};

/// A real control plane on loopback, stopped when dropped.
pub struct Cluster {
    scratch: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let cluster = Self { scratch: TempDir::new().expect("a scratch folder") };
        run(&mut cluster.control("up")).ok();
        cluster
    }

    /// Holds `kubeconfig`, `pki` and `logs`.
    pub fn directory(&self) -> PathBuf {
        self.scratch.path().join("cluster")
    }

    /// An administrator's credentials.
    pub fn kubeconfig(&self) -> PathBuf {
        self.directory().join("kubeconfig")
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> Ran {
        run(self.kubectl_command().args(arguments))
    }

    #[track_caller]
    pub fn kubectl_with_input(&self, arguments: &[&str], input: &str) -> Ran {
        run_with_input(self.kubectl_command().args(arguments), input)
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) {
        self.kubectl_with_input(&["apply", "--filename", "-"], &object.to_string()).ok();
    }

    fn kubectl_command(&self) -> Command {
        let mut command = Command::new("kubectl");
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.directory().join("cache"));
        command
    }

    fn control(&self, verb: &str) -> Command {
        let mut command = Command::new(repository("tools/local-cluster"));
        command.arg(verb).arg(self.directory());
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        run(&mut self.control("down"));
    }
}

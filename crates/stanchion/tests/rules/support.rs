use std::process::Command;

use serde_json::Value;
use stanchion_testkit::{Ran, run};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_stanchion");
pub const PRIVILEGED: &str = "pod-baseline-privileged";

/// Passes every built-in rule.
pub const CLEAN: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: app
          image: example.org/web:1.0
          resources: {limits: {cpu: 1, memory: 1Gi}}
          securityContext:
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
";

/// Fails only [`PRIVILEGED`], on line 16.
pub fn privileged() -> String {
    CLEAN.replace("privileged: false", "privileged: true")
}

/// A working directory for the command.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.save(name, text));
        folder
    }

    pub fn save(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.current_dir(self.0.path()).args(arguments.split(' '));
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &str, code: i32) -> Ran {
        run(&mut self.command(arguments)).exits(code)
    }

    #[track_caller]
    pub fn scan(&self, arguments: &str, code: i32) -> Value {
        serde_json::from_str(&self.run(&format!("scan -o json {arguments}"), code).stdout).unwrap()
    }
}

pub fn all(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[track_caller]
pub fn finding<'r>(report: &'r Value, id: &str) -> &'r Value {
    all(&report["findings"]).iter().find(|finding| text(&finding["id"]).ends_with(id)).unwrap()
}

/// Each as `KIND NAME FIELD`.
#[track_caller]
pub fn failing(report: &Value, id: &str) -> Vec<String> {
    let line = |object: &Value| ["kind", "name", "field"].map(|key| text(&object[key])).join(" ");
    all(&finding(report, id)["objects"]).iter().map(line).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

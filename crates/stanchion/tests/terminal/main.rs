//! Snapshots of what the commands print for a person.
//!
//! After a change that is meant, run `INSTA_UPDATE=always cargo test --test terminal`, and read the diff.

// Lets the helpers unwrap, as the tests may.
#![cfg(test)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use insta::assert_snapshot;
use stanchion_testkit::{Ran, run};
use tempfile::TempDir;

const RULES: &str = "\
id: own-registry
title: Images come from our registry
severity: high
remedy: Mirror the image to registry.example.
forEach:
  resources: [workloads]
  checks:
    - field: container.image
      expression: value.startsWith('registry.example/')
      messageExpression: \"'runs ' + value\"
examples:
  pass: [container: {image: registry.example/app:1}]
  fail: [container: {image: nginx}]
";

const POD: &str = "\
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop}
spec:
  containers:
    - name: app
      image: nginx
";

const EXCEPTION: &str = "\
apiVersion: stanchion.dev/v1alpha1
kind: RuleException
metadata: {name: kiosk}
spec: {rule: no_guest, nodes: [web-1], reason: This machine is a kiosk., expires: 2099-12-31}
";

const SCAN: &str = "scan --root web-1 --content sample-ds.xml --profile server";

/// The commands run in here, so that the paths that they print are the same on every machine.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("sample-ds.xml", include_str!("../fixtures/sample-ds.xml"));
        folder.write("web-1/etc/issue", "Authorized use only\n");
        folder.write("web-1/etc/passwd", "guest:x:1000:1000::/home/guest:/bin/sh\n");
        folder.write("web-1/etc/security/pwquality.conf", "minlen = 8\n");
        folder.write("rules.yaml", RULES);
        folder.write("pod.yaml", POD);
        folder.write("exception.yaml", EXCEPTION);
        folder
    }

    /// Evidence depends on who may read a file, so the modes must not depend on the umask.
    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        for entry in path.ancestors().take_while(|entry| *entry != self.0.path()) {
            let mode = if entry.is_dir() { 0o755 } else { 0o644 };
            fs::set_permissions(entry, fs::Permissions::from_mode(mode)).unwrap();
        }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stanchion"));
        command.env_clear().current_dir(self.0.path()).args(line.split(' '));
        command
    }

    fn transcript(&self, line: &str) -> String {
        transcript(line, run(&mut self.command(line)))
    }

    fn save_scan(&self, name: &str) {
        self.write(name, &run(self.command(SCAN).args(["-o", "json"])).exits(2).stdout);
    }
}

fn transcript(line: &str, ran: Ran) -> String {
    let stderr: String = ran.stderr.lines().map(|line| format!("[stderr] {line}\n")).collect();
    format!("$ stanchion {line}\n{}{stderr}[exit {}]", ran.stdout, ran.code.unwrap())
}

#[test]
fn scan_of_a_root() {
    assert_snapshot!(Folder::new().transcript(SCAN));
}

#[test]
fn scan_with_an_exception() {
    assert_snapshot!(Folder::new().transcript(&format!("{SCAN} --exceptions exception.yaml")));
}

#[test]
fn scan_that_passes() {
    assert_snapshot!(Folder::new().transcript("scan --root web-1 --content sample-ds.xml --profile minimal"));
}

#[test]
fn scan_of_manifests() {
    assert_snapshot!(Folder::new().transcript("scan --manifests pod.yaml --content rules.yaml"));
}

#[test]
fn xccdf_eval() {
    let (folder, line) = (Folder::new(), "xccdf eval --profile server sample-ds.xml");
    assert_snapshot!(transcript(line, run(folder.command(line).env("OSCAP_PROBE_ROOT", "web-1"))));
}

#[test]
fn diff_of_two_runs() {
    let folder = Folder::new();
    folder.save_scan("before.json");
    folder.write("web-1/etc/security/pwquality.conf", "minlen = 14\n");
    folder.write("web-1/etc/issue", "Welcome\n");
    folder.save_scan("after.json");
    assert_snapshot!(folder.transcript("diff before.json after.json"));
}

#[test]
fn diff_of_two_data_streams() {
    let folder = Folder::new();
    let newer =
        include_str!("../fixtures/sample-ds.xml").replace("%2014", "%2016").replace("no_guest", "no_visitor");
    folder.write("newer-ds.xml", &newer);
    assert_snapshot!(folder.transcript("diff sample-ds.xml newer-ds.xml"));
}

#[test]
fn info() {
    assert_snapshot!(Folder::new().transcript("info sample-ds.xml"));
}

/// The command knows only built-in rules, whose wording is free to change. So this holds its outline.
#[test]
fn rule_show() {
    let (folder, line) = (Folder::new(), "rule show pod-baseline-privileged");
    let mut ran = run(&mut folder.command(line));
    let outline = |line: &str| match line.split_once(':') {
        _ if line.starts_with(' ') => None,
        Some((key, _)) if key != "id" => Some(format!("{key}: ...\n")),
        _ => Some(format!("{line}\n")),
    };
    ran.stdout = ran.stdout.lines().filter_map(outline).collect();
    assert_snapshot!(transcript(line, ran));
}

#[test]
fn rule_show_of_an_unknown_rule() {
    assert_snapshot!(Folder::new().transcript("rule show zzzz"));
}

#[test]
fn rule_test() {
    assert_snapshot!(Folder::new().transcript("rule test rules.yaml"));
}

#[test]
fn rule_test_with_a_wrong_verdict() {
    assert_snapshot!(Folder::new().transcript("rule test rules.yaml --pass pod.yaml"));
}

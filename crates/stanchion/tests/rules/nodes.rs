//! The built-in rules on a root.

use crate::exceptions::exception;
use crate::support::*;

fn verdict(rule: &str, files: &[(&str, &str)]) -> String {
    let ran = stanchion_testkit::run(
        &mut Folder::with(files).command(&format!("scan --root . --rule {rule} -o json")),
    );
    text(&serde_json::from_str::<serde_json::Value>(&ran.stdout).unwrap()["findings"][0]["result"]).to_owned()
}

#[test]
fn sshd_is_judged_by_the_value_that_it_would_use() {
    const INCLUDE: &str = "Include /etc/ssh/sshd_config.d/*.conf\n";
    for (main, drop_in, expected) in [
        (format!("{INCLUDE}PasswordAuthentication yes"), "passwordauthentication=no", "pass"),
        (format!("{INCLUDE}PasswordAuthentication no"), "PasswordAuthentication yes", "fail"),
        (format!("PasswordAuthentication no\n{INCLUDE}"), "PasswordAuthentication yes", "pass"),
        ("#PasswordAuthentication no".to_owned(), "PasswordAuthentication no", "fail"),
        (format!("{INCLUDE}Match User a\n PasswordAuthentication yes"), "PasswordAuthentication no", "fail"),
        (format!("{INCLUDE}PasswordAuthentication no"), "Match User a\nPasswordAuthentication no", "pass"),
        ("Match User a\nPasswordAuthentication no".to_owned(), "", "fail"),
        (INCLUDE.to_owned(), INCLUDE, "error"),
    ] {
        let files = [("etc/ssh/sshd_config", main.as_str()), ("etc/ssh/sshd_config.d/50-a.conf", drop_in)];
        assert_eq!(verdict("node-ssh-passwords", &files), expected, "{files:?}");
    }
    assert_eq!(verdict("node-ssh-passwords", &[]), "notapplicable");
}

#[test]
fn a_kernel_setting_is_judged_by_the_last_file_that_sets_it() {
    let (good, bad) = ("kernel/kptr_restrict=2", "-kernel.kptr_restrict = 0");
    for (files, expected) in [
        ([("usr/lib/sysctl.d/90-a.conf", bad), ("etc/sysctl.d/10-a.conf", good)], "fail"),
        ([("usr/lib/sysctl.d/90-a.conf", bad), ("etc/sysctl.d/90-a.conf", good)], "pass"),
        ([("proc/sys/kernel/kptr_restrict", "1"), ("etc/sysctl.conf", bad)], "fail"),
        ([("proc/sys/kernel/ostype", "Linux"), ("etc/sysctl.conf", "")], "notapplicable"),
    ] {
        assert_eq!(verdict("node-kernel-pointers", &files), expected, "{files:?}");
    }
}

#[test]
fn a_root_needs_no_content_and_can_have_exceptions() {
    let folder = Folder::with(&[("node-1/etc/passwd", "toor:x:0:0::/:/bin/sh\n")]);
    let printed = folder.run("scan --root node-1", 2).stdout;
    assert_contains(&printed, "/etc/passwd: toor:x:0");
    assert_contains(&printed, "Give the account another id");
    for (node, code) in [("node-1", 0), ("node-2", 2)] {
        folder.save("e.yaml", exception("node-accounts-one-root", &format!("nodes: [{node}]"), "2999-01-01"));
        folder.run("scan --root node-1 --rule node-accounts-one-root --exceptions e.yaml", code);
    }
    assert_contains(&folder.run("scan --root node-1 --profile pod-baseline", 1).stderr, "--manifests");
}

//! The built-in rules on a root.

use crate::exceptions::exception;
use crate::support::*;

fn verdict(rule: &str, files: &[(&str, &str)]) -> String {
    result(&Folder::with(files), rule)
}

pub fn result(root: &Folder, rule: &str) -> String {
    let ran = stanchion_testkit::run(&mut root.command(&format!("scan --root . --rule {rule} -o json")));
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
fn sshds_command_line_and_age_count() {
    const MAIN: &str = "etc/ssh/sshd_config";
    let unit = "[Service]\nEnvironmentFile=-/etc/default/ssh\nExecStart=/usr/sbin/sshd -D $SSHD_OPTS";
    for (options, expected) in [
        ("", "pass"),
        ("-oPasswordAuthentication=yes", "fail"),
        ("-ef /srv/other", "fail"),
        ("-f /gone", "error"),
    ] {
        let options = format!("SSHD_OPTS='{options}'");
        let files = [
            ("lib/systemd/system/ssh.service", unit),
            ("etc/default/ssh", &options),
            ("srv/other", ""),
            (MAIN, "PasswordAuthentication no"),
        ];
        assert_eq!(verdict("node-ssh-passwords", &files), expected, "{options}");
    }
    for (release, config, expected) in [
        ("9.2p1", "KbdInteractiveAuthentication no", "pass"),
        ("8.0p1", "KbdInteractiveAuthentication no", "fail"),
        ("8.0p1", "ChallengeResponseAuthentication no", "pass"),
        ("8.0p1", "ChallengeResponseAuthentication no\nKbdInteractiveAuthentication yes", "fail"),
        ("9.2p1", "\u{feff}KbdInteractiveAuthentication no", "error"),
    ] {
        let program = format!("OpenSSH_7.4*\0OpenSSH_{release}\0");
        let files = [("usr/sbin/sshd", program.as_str()), (MAIN, config)];
        assert_eq!(verdict("node-ssh-password-prompts", &files), expected, "{files:?}");
    }
}

#[test]
fn the_drop_ins_are_first_if_no_setting_is_read_before_them() {
    for (config, expected) in [
        ("include='sshd_config.d/*.conf'\nUsePAM yes", "pass"),
        ("Include missing /etc/ssh//sshd_config.d/*", "pass"),
        ("Include site sshd_config.d/*.conf", "fail"),
        ("Include sshd_config.d/5*.conf", "fail"),
        ("Match User ana\nInclude sshd_config.d/*.conf", "fail"),
    ] {
        let files = [("usr/etc/ssh/sshd_config", config), ("etc/ssh/site", "X11Forwarding yes")];
        assert_eq!(verdict("node-ssh-drop-ins", &files), expected, "{config}");
    }
}

#[test]
fn sysctl_conf_counts_as_the_program_of_the_boot_reads_it() {
    let settings = [
        ("etc/sysctl.conf", "kernel.kptr_restrict = 0x1 # why"),
        ("etc/sysctl.d/z.conf", "kernel.kptr_restrict = 0"),
    ];
    for (program, expected) in [("lib/systemd/systemd-sysctl", "fail"), ("sbin/sysctl", "pass")] {
        assert_eq!(
            verdict("node-kernel-pointers", &[settings[0], settings[1], (program, "")]),
            expected,
            "{program}"
        );
    }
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

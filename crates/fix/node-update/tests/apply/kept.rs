//! What somebody else wrote is never replaced without a copy that the report names.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;
use std::time::Duration;

use stanchion_machine_config::protocol::Report;
use stanchion_machine_config::rollout::State;
use stanchion_testkit::run_with_input;

use crate::support::*;

const KEPT: &str = "/var/lib/stanchion/pools/kept";
const MOTD: &str = "/etc/motd";

/// The contents of the copies that the report names, newest first.
fn copies(node: &Node, report: &Report) -> Vec<String> {
    report.kept_copies.iter().map(|path| node.read(path)).collect()
}

#[test]
fn an_edit_is_kept_through_a_retry_a_newer_config_and_an_un_apply() {
    for original in [&[(MOTD, "original")][..], &[]] {
        let (mut node, config) = (Node::with(original), files(&[(MOTD, "one")]));
        let report = node.attempt(&config);
        assert_eq!((report.kept_copies.len(), report.replaced.len()), (0, original.len()));
        for (edit, next) in [("a", config), ("b", files(&[(MOTD, "two")])), ("c", files(&[]))] {
            node.write(MOTD, edit);
            let report = node.attempt(&next);
            assert_eq!((report.state, &*copies(&node, &report)[0]), (State::Done, edit));
        }
        assert_eq!(node.tree().contains_key(MOTD), !original.is_empty());
        let report = node.finish(&files(&[]));
        assert_eq!(report.kept_copies, [3, 2, 1].map(|number| format!("{KEPT}/{number}{MOTD}")));
        assert_eq!(copies(&node, &report), ["c", "b", "a"]);

        fs::remove_dir_all(node.path(KEPT)).unwrap();
        assert!(node.finish(&files(&[])).kept_copies.is_empty());
    }
}

#[test]
fn our_own_files_are_not_kept() {
    let mut node = Node::with(&[(MOTD, "original")]);
    node.apply(&files(&[(MOTD, "one"), ("/etc/new/a", "a")]));
    node.apply(&files(&[(MOTD, "two")]));
    node.fails(&files(&[(MOTD, "three"), ("/etc/unhealthy", "")]), State::Degraded, "rolled back");
    node.apply(&files(&[]));
    assert!(!node.path(KEPT).exists());
}

#[test]
fn an_edit_during_the_health_check_is_kept_by_the_rollback() {
    let mut node = Node::with(&[(MOTD, "original")]);
    let config = files(&[(MOTD, "new"), ("/etc/issue", "new")]);
    (node.settings.health_timeout, node.order.ready) = (Duration::from_secs(3600), false);
    node.start();
    node.step(&mut node.updater(), &config);
    node.write(MOTD, "mended by hand");
    node.write("/etc/issue", "this too");

    node.settings.health_timeout = Duration::ZERO;
    let report = node.finish(&config);
    assert_eq!((report.state, &*node.read(MOTD)), (State::Degraded, "original"));
    assert_eq!(copies(&node, &report), ["this too", "mended by hand"]);
}

#[test]
fn a_link_is_kept_and_a_copy_has_no_dangerous_mode() {
    let mut node = Node::with(&[]);
    node.apply(&files(&[("/etc/a", "a"), ("/etc/b", "b")]));
    fs::remove_file(node.path("/etc/a")).unwrap();
    node.write("/etc/a", "-> /srv/theirs");
    fs::set_permissions(node.path("/etc/b"), Permissions::from_mode(0o4777)).unwrap();
    let kept = node.attempt(&files(&[])).kept_copies;
    assert_eq!(fs::read_link(node.path(&kept[0])).unwrap().to_str(), Some("/srv/theirs"));
    assert_eq!(fs::metadata(node.path(&kept[1])).unwrap().mode(), 0o100_775);
}

#[test]
fn an_edit_that_cannot_be_copied_stays() {
    let mut node = Node::with(&[(MOTD, "original"), ("/var/lib/stanchion/pools/kept/1/etc/motd", "")]);
    node.apply(&files(&[(MOTD, "ours")]));
    node.write(MOTD, "theirs");
    let earlier = node.path(&format!("{KEPT}/1{MOTD}"));
    fs::remove_file(&earlier).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &earlier, rustix::fs::Mode::RUSR).unwrap();
    node.fails(&files(&[]), State::Degraded, "cannot keep a copy of /etc/motd");
}

fn md5(contents: &str) -> String {
    run_with_input(&mut Command::new("md5sum"), contents).ok()[..32].into()
}

/// Records in dpkg's database that the installed package ships this configuration file.
fn install_package(node: &Node, contents: &str) {
    let entry = format!("Package: a\nStatus: install ok installed\nConffiles:\n {MOTD} {}\n", md5(contents));
    node.write("/var/lib/dpkg/status", &entry);
}

#[test]
fn a_file_that_a_package_wrote_over_ours_is_the_new_original() {
    let records =
        [("/var/lib/dpkg/info/a.md5sums", "etc/motd", false), ("/var/lib/ucf/hashfile", MOTD, true)];
    for (record, spelling, retries) in records {
        let (mut node, config) = (Node::with(&[(MOTD, "version 1")]), files(&[(MOTD, "ours")]));
        node.apply(&config);
        node.write("/var/lib/dpkg/status", "Package: a\n");
        node.write(record, &format!("{}  {spelling}\n", md5("version 2")));
        node.write(MOTD, "version 2");
        if retries {
            node.apply(&config);
            assert_eq!(node.read(MOTD), "ours");
        }
        let report = node.attempt(&files(&[]));
        assert_eq!(node.read(MOTD), "version 2");
        assert!(copies(&node, &report).contains(&"version 1".into()));
    }
}

#[test]
fn a_version_that_a_package_put_beside_ours_replaces_only_an_unedited_original() {
    for (original, beside, restored) in [
        ("version 1", "version 2", "version 2"),
        ("the site's own", "version 2", "the site's own"),
        ("version 1", "left by an earlier update", "version 1"),
    ] {
        let mut node = Node::with(&[(MOTD, original)]);
        install_package(&node, "version 1");
        node.apply(&files(&[(MOTD, "ours")]));
        install_package(&node, "version 2");
        node.write("/etc/motd.dpkg-dist", beside);
        node.apply(&files(&[]));
        assert_eq!(node.read(MOTD), restored);
    }
}

#[test]
fn a_restored_file_has_its_hard_links_again() {
    const NAMES: [&str; 3] = ["/etc/a", "/etc/b", "/srv/deep/c"];
    let mut node = Node::with(&[("/etc/a", "original"), ("/srv/deep/other", "original")]);
    NAMES[1..].iter().for_each(|name| fs::hard_link(node.path("/etc/a"), node.path(name)).unwrap());
    let inodes = |node: &Node| NAMES.map(|name| fs::metadata(node.path(name)).unwrap().ino());
    let linked = inodes(&node);

    node.fails(&files(&[("/etc/a", "bad"), ("/etc/unhealthy", "")]), State::Degraded, "rolled back");
    assert_eq!(inodes(&node), linked);
    node.apply(&files(&[("/etc/a", "one"), ("/etc/b", "two")]));
    assert_eq!(NAMES.map(|name| node.read(name)), ["one", "two", "original"]);
    node.apply(&files(&[]));
    assert_eq!(inodes(&node), linked);

    // A name that has been edited meanwhile is no longer the same file.
    node.apply(&files(&[("/etc/a", "one")]));
    node.write("/etc/b", "edited");
    node.apply(&files(&[]));
    assert_eq!(NAMES.map(|name| node.read(name)), ["original", "edited", "edited"]);
}

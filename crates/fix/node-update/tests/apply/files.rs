use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use proptest::prelude::*;
use serde_json::{Value, json};
use stanchion_machine_config::rollout::State;

use crate::support::*;

#[test]
fn a_dropped_file_is_restored_and_the_folders_made_for_it_go() {
    let mut node = Node::with(&[("/etc/a", "original"), ("/etc/link", "-> a")]);
    fs::set_permissions(node.path("/etc/a"), Permissions::from_mode(0o4751)).unwrap();
    let modified = |node: &Node| fs::metadata(node.path("/etc/a")).unwrap().modified().unwrap();
    let (original, time) = (node.tree(), modified(&node));

    node.apply(&files(&[("/etc/a", "one"), ("/etc/link", "two"), ("/etc/new/deep/b", "three")]));
    assert_eq!(
        ["/etc/a", "/etc/link", "/etc/new/deep/b"].map(|path| node.read(path)),
        ["one", "two", "three"]
    );
    assert_eq!(fs::metadata(node.path("/etc/a")).unwrap().mode(), 0o100_640);
    node.apply(&files(&[("/etc/a", "four"), ("/etc/new", "a file where the folder was")]));
    node.apply(&files(&[]));
    node.assert_is(&original);
    assert_eq!(modified(&node), time);
    assert_eq!(fs::read_dir(node.path("/var/lib/stanchion/pools/blobs")).unwrap().count(), 0);
}

#[test]
fn a_folder_that_someone_else_has_used_stays() {
    let mut node = Node::with(&[]);
    node.apply(&files(&[("/etc/new/ours", "")]));
    node.write("/etc/new/theirs", "kept");
    node.apply(&files(&[]));
    assert_eq!(node.read("/etc/new/theirs"), "kept");
    assert!(!node.path("/etc/new/ours").exists());
}

#[test]
fn links_lead_nowhere_but_into_the_root() {
    let mut node = Node::with(&[("/etc/up", "-> ../../../outside")]);
    let outside = node.path("/../outside");
    fs::create_dir(&outside).unwrap();
    let outside = outside.canonicalize().unwrap().display().to_string();
    node.write("/etc/absolute", &format!("-> {outside}"));
    node.write("/etc/last", &format!("-> {outside}/c"));
    node.apply(&files(&[("/etc/up/a", "a"), ("/etc/absolute/b", "b"), ("/etc/last", "c")]));
    assert_eq!(
        ["/outside/a", &format!("{outside}/b"), "/etc/last"].map(|path| node.read(path)),
        ["a", "b", "c"]
    );
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[test]
fn what_cannot_be_applied_is_refused_before_anything_is_touched() {
    let links = [("/etc/loop", "-> loop"), ("/etc/same", "-> ."), ("/etc/kernel", "-> /proc/sys")];
    let mut node = Node::with(&[&links[..], &[("/etc/plain", "x"), ("/etc/folder/a", "")]].concat());
    let changed = |field: &str, value: Value| {
        let mut file = file("/etc/plain", "y");
        file[field] = value;
        file
    };
    for (file, reason) in [
        (file("/etc/folder", ""), "/etc/folder is a folder"),
        (file("/etc/same", ""), "is a link to a folder"),
        (file("/etc/plain/below", ""), "/etc/plain is a file"),
        (file("/etc/loop/a", ""), "loop of links"),
        (file("/etc/same/fine", "other"), "are one file"),
        (file("/etc/kernel/a", ""), "leads into /proc/"),
        (file("/var/lib/stanchion/pools/journal.json", ""), "writes no config"),
        (changed("user", json!({"name": "nobody-here"})), "nobody-here is not in the node's /etc/passwd"),
        (changed("overwrite", json!(false)), "overwrite: false"),
    ] {
        let both = config(json!([self::file("/etc/fine", "fine"), file]), Value::Null);
        assert!(!node.fails(&both, State::Unreconcilable, reason).wants_drain);
    }
    node.settings.reboot_command = None;
    node.fails(&files(&[("/etc/fine", "")]), State::Unreconcilable, "no reboot command");
    assert_eq!(node.commands(), "");
}

#[test]
fn a_node_reboots_only_for_a_change_that_needs_it() {
    let mut node = Node::with(&[("/etc/sysctl.d/a.conf", "same"), ("/lib/systemd/system/ssh.service", "")]);
    fs::set_permissions(node.path("/etc/sysctl.d/a.conf"), Permissions::from_mode(0o640)).unwrap();
    let mut list = Vec::new();
    for (path, commands) in [
        ("/etc/sysctl.d/a.conf", ""),
        ("/etc/pam.d/su", ""),
        ("/etc/ssh/sshd_config.d/a.conf", "try-reload-or-restart ssh.service"),
        ("/etc/sysctl.d/b.conf", "reboot"),
    ] {
        list.push((path, "same"));
        node.apply(&files(&list));
        assert_eq!(node.commands(), commands, "{path}");
    }
}

#[test]
fn drift_is_reported_and_the_next_update_mends_it() {
    let (mut node, config) = (Node::with(&[]), files(&[("/etc/a", "a"), ("/etc/b", "b"), ("/etc/c", "c")]));
    node.apply(&config);
    let applied = node.tree();
    node.write("/etc/a", "edited");
    fs::remove_file(node.path("/etc/b")).unwrap();
    fs::set_permissions(node.path("/etc/c"), Permissions::from_mode(0o666)).unwrap();
    let report = node.finish(&config);
    let expected =
        "drift from config-1: /etc/a has other contents; /etc/b is missing; /etc/c has mode 0666, not 0640";
    assert_eq!((report.state, &*report.reason), (State::Degraded, expected));
    node.apply(&config);
    node.assert_is(&applied);
}

mod as_root {
    use rustix::fs::{XattrFlags, getxattr, setxattr};

    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn the_label_stays_and_the_owner_and_attributes_come_back() {
        let mut node = Node::with(&[("/etc/a", "original"), ("/etc/passwd", "ana:x:1234:1::/:/bin/sh\n")]);
        let (path, label) = (node.path("/etc/a"), b"system_u:object_r:shadow_t:s0\0".to_vec());
        std::os::unix::fs::chown(&path, Some(7), Some(8)).unwrap();
        setxattr(&path, "security.selinux", &label, XattrFlags::empty()).unwrap();
        setxattr(&path, "user.note", b"kept", XattrFlags::empty()).unwrap();
        let attribute = |name| {
            let mut value = [0; 99];
            getxattr(&path, name, &mut value[..]).ok().map(|length| value[..length].to_vec())
        };
        let original = node.tree();

        let mut owned = file("/etc/a", "new");
        (owned["user"], owned["group"]) = (json!({"name": "ana"}), json!({"id": 99}));
        node.apply(&config(json!([owned]), Value::Null));
        assert_eq!(node.tree()["/etc/a"], "100640 1234:99 new");
        assert_eq!(attribute("security.selinux").unwrap(), label);
        node.apply(&files(&[]));
        node.assert_is(&original);
        assert_eq!(["security.selinux", "user.note"].map(attribute), [Some(label), Some(b"kept".into())]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_node_depends_on_its_config_and_not_on_the_way_there(
        history in prop::collection::vec(prop::collection::btree_map("/etc/motd\\.d(/[abl]){1,3}", "[xy]", 0..4), 1..5),
    ) {
        let start = [("/etc/motd.d/a/a", "original"), ("/etc/motd.d/l", "-> a")];
        let mut node = Node::with(&start);
        let original = node.tree();
        for entries in history {
            let config = files(&entries.iter().map(|(path, text)| (&**path, &**text)).collect::<Vec<_>>());
            let (mut fresh, before) = (Node::with(&start), node.tree());
            let state = node.attempt(&config).state;
            prop_assert_eq!(state, fresh.attempt(&config).state);
            prop_assert_ne!(state, State::Degraded);
            node.assert_is(&if state == State::Done { fresh.tree() } else { before });
        }
        node.apply(&files(&[]));
        node.assert_is(&original);
    }
}

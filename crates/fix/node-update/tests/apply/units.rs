use std::process::Command;

use serde_json::{Value, json};
use stanchion_machine_config::rollout::State;
use stanchion_testkit::run;

use crate::support::*;

const SYSTEM: &[(&str, &str)] = &[
    ("/lib", "-> usr/lib"),
    (
        "/usr/lib/systemd/system/plain.service",
        "[Install]\r\nWantedBy=a.target \\\r\n b.target\r\nAlias=other.service\r\nAlso=plain.socket\r\n",
    ),
    (
        "/usr/lib/systemd/system/plain.service.d/more.conf",
        "[Install]\n# WantedBy=no.target\nRequiredBy=c.target\n",
    ),
    (
        "/usr/lib/systemd/system/plain.socket",
        "[Install]\nWantedBy=no.target\nWantedBy=\nWantedBy=sockets.target\n",
    ),
    (
        "/usr/lib/systemd/system/tty@.service",
        "[Install]\nWantedBy=%p.target %i.target\nDefaultInstance=one\n",
    ),
    ("/usr/lib/systemd/system/monitor@.service", "[Install]\nWantedBy=box@.target\n"),
    ("/usr/lib/systemd/system/static.service", "[Service]\nExecStart=/bin/true\n"),
    ("/usr/lib/systemd/system/on.service", "[Install]\nWantedBy=d.target\nAlias=nick.service\n"),
    ("/etc/systemd/system/d.target.wants/on.service", "-> /usr/lib/systemd/system/on.service"),
    ("/etc/systemd/system/d.target.wants/stays.service", "-> /usr/lib/systemd/system/static.service"),
    ("/etc/systemd/system/nick.service", "-> /usr/lib/systemd/system/on.service"),
    ("/etc/systemd/system/hidden.service", "-> /dev/null"),
];

#[test]
#[ignore = "needs systemd"]
fn links_are_those_that_systemctl_makes() {
    for (verb, name) in [
        ("enable", "plain.service"),
        ("enable", "tty@.service"),
        ("enable", "tty@two.service"),
        ("enable", "monitor@.service"),
        ("enable", "static.service"),
        ("enable", "on.service"),
        ("disable", "on.service"),
        ("mask", "on.service"),
        ("mask", "absent.socket"),
        ("unmask", "hidden.service"),
    ] {
        let (mut ours, theirs) = (Node::with(SYSTEM), Node::with(SYSTEM));
        let original = ours.tree();
        let value = ["enable", "mask"].contains(&verb);
        let field = if verb.ends_with("mask") { "mask" } else { "enabled" };
        ours.apply(&config(Value::Null, json!([{"name": name, field: value}])));
        // With --root it only edits files, and calls no service manager.
        run(Command::new("systemctl").arg("--root").arg(&theirs.settings.root).args([verb, name])).ok();
        // Debian's systemd reaches the same files through /lib.
        let links = |node: &Node| format!("{:#?}", node.tree()).replace(" /usr/lib/", " /lib/");
        assert_eq!(links(&ours), links(&theirs), "{verb} {name}");
        ours.apply(&files(&[]));
        ours.assert_is(&original);
    }
}

#[test]
fn a_unit_comes_with_its_drop_ins_and_goes_with_its_links() {
    let mut node = Node::with(SYSTEM);
    let (original, text) = (node.tree(), "[Install]\nWantedBy=e.target\n");
    let own = json!({"name": "own.service", "enabled": true, "contents": text, "dropins": [{"name": "1.conf", "contents": "x"}]});
    node.apply(&config(Value::Null, json!([own, {"name": "absent.service", "enabled": true}])));
    assert_eq!(node.commands(), "reboot");
    assert_eq!(node.read("/etc/systemd/system/own.service.d/1.conf"), "x");
    assert!(
        node.tree()["/etc/systemd/system/e.target.wants/own.service"]
            .ends_with(" /etc/systemd/system/own.service")
    );
    node.apply(&files(&[]));
    node.assert_is(&original);

    let masked = config(Value::Null, json!([{"name": "hidden.service", "enabled": true}]));
    node.fails(&masked, State::Unreconcilable, "add `mask: false`");
    let suicide = config(Value::Null, json!([{"name": "kubelet.service", "mask": true}]));
    node.fails(&suicide, State::Unreconcilable, "cannot do without kubelet.service");
}

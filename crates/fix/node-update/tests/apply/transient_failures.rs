//! Failures that the config did not cause, and that therefore must not fail the update.

use std::time::Duration;

use stanchion_machine_config::rollout::State;

use crate::support::*;

const LONG: Duration = Duration::from_secs(3600);

#[test]
fn an_update_without_a_reboot_begins_again_after_an_outage() {
    let (mut node, config) = (Node::with(&[("/etc/motd", "original")]), files(&[("/etc/motd", "new")]));
    (node.settings.health_timeout, node.order.ready) = (LONG, false);
    node.start();
    assert_eq!(node.step(&mut node.updater(), &config).report.reason, "the node is not Ready");

    (node.settings.health_timeout, node.order.ready) = (Duration::ZERO, true);
    node.updater().step(None, None);
    assert_eq!(node.read("/etc/motd"), "original");
    assert_eq!(node.finish(&config).state, State::Done);
    assert_eq!(node.read("/etc/motd"), "new");
}

#[test]
fn an_outage_that_outlasts_the_rollback_is_not_held_against_the_config() {
    let (mut node, config) = (Node::with(&[("/a", "original")]), files(&[("/a", "new")]));
    let mut agent = node.reboot_into(&config);
    assert!(agent.step(None, None).wants_reboot);
    agent.reboot();
    agent.step(None, None);
    assert_eq!(node.read("/a"), "original");

    assert_eq!(node.finish(&config).state, State::Done);
    assert_eq!((node.read("/a"), node.commands()), ("new".into(), "reboot, reboot, reboot".into()));
}

#[test]
fn a_config_that_is_cut_off_twice_does_not_reboot_for_ever() {
    let (mut node, config) = (Node::with(&[("/a", "original")]), files(&[("/a", "cuts the network")]));
    let mut agent = node.reboot_into(&config);
    for round in 0..2 {
        assert!(agent.step(None, None).wants_reboot);
        agent.reboot();
        agent.step(None, None);
        if round == 0 {
            assert!(node.step(&mut agent, &config).wants_reboot);
            agent.reboot();
        }
    }
    assert_eq!(node.finish(&config).reason, "config-1 was rolled back: the node cannot reach the operator");
    assert_eq!(node.read("/a"), "original");
}

#[test]
fn an_outage_after_a_rollback_does_not_keep_the_node_drained() {
    let (mut node, config) = (Node::with(&[]), files(&[("/etc/unhealthy", "")]));
    let mut agent = node.reboot_into(&config);
    assert!(node.step(&mut agent, &config).wants_reboot);
    agent.reboot();
    agent.step(None, None);

    let report = node.finish(&config);
    assert!(report.reason.ends_with("/etc/unhealthy exists") && !report.wants_drain, "{report:?}");
}

mod as_root {
    use std::process::{Child, Command, Stdio};

    use stanchion_testkit::wait_until;

    use super::*;

    /// Moves the node into a mount namespace in which `/etc/full` has no room. It lasts as long as the
    /// process, which ends when its input is closed.
    fn fill_a_disk(node: &mut Node) -> Child {
        let script = "mount -t tmpfs -o size=4k tmpfs etc/full; head -c 4096 /dev/zero >etc/full/filler; : >run/full; cat";
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "sh", "-ec", script]).current_dir(&node.settings.root);
        let holder = unshare.stdin(Stdio::piped()).spawn().unwrap();
        wait_until("the disk is full", || node.path("/run/full").exists());
        node.settings.root = format!("/proc/{}/root{}", holder.id(), node.settings.root.display()).into();
        holder
    }

    #[test]
    #[ignore = "needs root"]
    fn a_full_disk_is_tried_again_until_the_time_out() {
        let mut node = Node::with(&[("/etc/a", "original"), ("/etc/full/hidden", "")]);
        let mut holder = fill_a_disk(&mut node);
        let config = files(&[("/etc/a", "new"), ("/etc/full/b", "new")]);
        node.fails(&config, State::Degraded, "was rolled back: cannot write /etc/full/b: No space left");

        node.settings.health_timeout = LONG;
        let (original, mut agent) = (node.tree(), node.updater());
        node.start();
        node.step(&mut agent, &config);
        for _ in 0..3 {
            let progress = node.step(&mut agent, &config);
            assert!(progress.busy && progress.report.state == State::Working, "{progress:?}");
            assert!(progress.report.reason.starts_with("trying again after: cannot write /etc/full/b"));
            node.assert_is(&original);
        }
        std::fs::remove_file(node.path("/etc/full/filler")).unwrap();
        assert_eq!(node.finish(&config).state, State::Done);
        assert_eq!((node.read("/etc/full/b"), node.commands()), ("new".into(), "reboot".into()));
        holder.wait().unwrap();
    }
}

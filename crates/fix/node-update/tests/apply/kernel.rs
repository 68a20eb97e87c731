use stanchion_machine_config::MachineConfigSpec;
use stanchion_machine_config::rollout::State;

use crate::support::*;

const ENTRY: &str = "/boot/loader/entries/1.conf";

fn arguments(list: &[&str]) -> MachineConfigSpec {
    MachineConfigSpec {
        kernel_arguments: list.iter().map(|&argument| argument.into()).collect(),
        ..Default::default()
    }
}

#[test]
fn arguments_come_and_go_without_disturbing_the_nodes_own() {
    let mut node = Node::with(&[
        (ENTRY, "title A\noptions $kernelopts audit=1  ro \ngrub_class a\n"),
        ("/etc/default/grub", "GRUB_CMDLINE_LINUX=\"\"\nGRUB_CMDLINE_LINUX_DEFAULT=\"quiet\"\n"),
        ("/etc/kernel/cmdline", "ro\n"),
    ]);
    let original = node.tree();
    node.apply(&arguments(&["audit=1 pti=on", "nousb"]));
    assert_eq!(
        node.read(ENTRY),
        "title A\noptions $kernelopts audit=1  ro audit=1 pti=on nousb \ngrub_class a\n"
    );
    assert!(node.read("/etc/default/grub").starts_with("GRUB_CMDLINE_LINUX=\" audit=1 pti=on nousb\"\n"));
    node.apply(&arguments(&["pti=on"]));
    assert_eq!(node.read("/etc/kernel/cmdline"), "ro pti=on\n");
    node.apply(&arguments(&[]));
    node.assert_is(&original);
    assert_eq!(node.commands(), "reboot, reboot, reboot");
}

#[test]
fn a_kernel_update_is_neither_drift_nor_undone() {
    let mut node = Node::with(&[(ENTRY, "linux /old\noptions ro\n")]);
    node.apply(&arguments(&["pti=on"]));
    node.write("/boot/loader/entries/2.conf", &node.read(ENTRY).replace("old", "new"));
    std::fs::remove_file(node.path(ENTRY)).unwrap();
    assert_eq!(node.finish(&arguments(&["pti=on"])).state, State::Done);
    node.apply(&arguments(&[]));
    assert_eq!(node.read("/boot/loader/entries/2.conf"), "linux /new\noptions ro\n");
    assert!(!node.path(ENTRY).exists());
}

#[test]
fn arguments_are_refused_where_they_would_not_be_safe() {
    let mut node = Node::with(&[(ENTRY, "options ro\n")]);
    node.fails(&arguments(&["a=$(b)"]), State::Unreconcilable, "would need quoting");
    node.write("/run/ostree-booted", "");
    assert!(
        !node
            .fails(&arguments(&["pti=on"]), State::Unreconcilable, "no known way")
            .abilities
            .kernel_arguments
    );
}

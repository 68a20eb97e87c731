//! The names that node rules use in their OVAL, and that the probes answer to.
//!
//! The paths under `/run/stanchion` are virtual files, which the probes work out for a scan. A setting is
//! a line `NAME VALUE  # FILE:LINE` in one of them.

/// The prefix of the ids in the OVAL that is made from node rules. In a file object with such an id,
/// `filepath` is a rule's path, since OVAL can neither follow a link nor ask where a program keeps its files.
pub const NODE_RULE_ID: &str = "oval:dev.stanchion";

/// sshd's settings in lower case, with `match` before those that only some connections get. It is empty
/// if there is no sshd.
pub const SSHD_SETTINGS: &str = "/run/stanchion/sshd-settings";
/// With a kernel setting's name appended, the value that the next boot gives it, if any.
pub const BOOT_SETTINGS: &str = "/run/stanchion/boot-settings/";
/// With a kernel module's name appended, `blocked` or `loadable`, if modprobe's configuration names it.
pub const MODULE_SETTINGS: &str = "/run/stanchion/module-settings/";
/// The ids of the groups that have no member but root, one to a line.
pub const EMPTY_GROUPS: &str = "/run/stanchion/empty-groups";

/// The placeholders with which a rule's path may begin, separated by spaces.
pub const PLACES: &str = "$kubelet-config $kubelet-kubeconfig $kubelet-keys $kubelet-certificates \
    $kubelet-folders $static-pods $service-files $control-plane-kubeconfigs $control-plane-keys \
    $control-plane-certificates $etcd-data $rancher-data $k0s-data $runtime-config $runtime-socket \
    $cni-config $sshd-config $sshd-folders $sshd-host-keys";

/// Spells a keyword as `sshd -T` prints it: in lower case, and by its current name.
pub fn sshd_keyword(written: &str) -> String {
    match written.to_lowercase().as_str() {
        "challengeresponseauthentication" | "skeyauthentication" => "kbdinteractiveauthentication",
        "dsaauthentication" => "pubkeyauthentication",
        "hostbasedacceptedkeytypes" => "hostbasedacceptedalgorithms",
        "hostdsakey" => "hostkey",
        "keepalive" => "tcpkeepalive",
        "pubkeyacceptedkeytypes" => "pubkeyacceptedalgorithms",
        current => current,
    }
    .to_owned()
}

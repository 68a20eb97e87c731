//! Settings that are spread over files whose order matters, which OVAL cannot express. Each kind is computed
//! into a file that exists only for a scan, with a line `NAME VALUE  # FILE:LINE` for each setting.

mod groups;
mod modprobe;
pub(crate) mod sshd;
mod sysctl;

pub use self::sshd::sshd_keyword;
use crate::error::Result;
use crate::files::Root;

/// sshd's settings in lower case, with `match` before those of only some connections. Empty without an sshd.
pub const SSHD_SETTINGS: &str = "/run/stanchion/sshd-settings";
/// Followed by a kernel setting's name: the value that the next boot gives it, if any.
pub const BOOT_SETTINGS: &str = "/run/stanchion/boot-settings/";
/// Followed by a kernel module's name: `blocked` or `loadable`, if modprobe is told anything of it.
pub const MODULE_SETTINGS: &str = "/run/stanchion/module-settings/";
/// The ids of the groups that have no member but root, one to a line.
pub const EMPTY_GROUPS: &str = "/run/stanchion/empty-groups";

/// Computes the derived file at `path`, or returns `None` if that is not the path of one.
pub(crate) fn file(root: &Root, path: &str) -> Option<Result<String>> {
    match path {
        SSHD_SETTINGS => Some(sshd::Config::read(root).map(|config| config.listing())),
        EMPTY_GROUPS => Some(groups::empty(root)),
        _ => match path.strip_prefix(BOOT_SETTINGS) {
            Some(name) => Some(sysctl::setting(root, name)),
            None => path.strip_prefix(MODULE_SETTINGS).map(|name| modprobe::setting(root, name)),
        },
    }
}

/// Formats one line of a derived file.
fn setting_line(name: &str, value: &str, source: &str) -> String {
    // Two spaces and a # end the value, so it must not hold them itself.
    format!("{name} {}  # {source}\n", value.replace("  #", " \t#"))
}

/// Returns the folders in which systemd and kmod look, highest precedence first.
fn standard_folders(name: &str) -> [String; 5] {
    ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"].map(|prefix| format!("{prefix}/{name}"))
}

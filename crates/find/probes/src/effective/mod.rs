//! Settings that are spread over files whose order decides, which OVAL cannot express. Each is worked
//! out into a file that exists only for a scan, with a line `NAME VALUE  # FILE:LINE` for each setting.

mod groups;
mod modprobe;
pub(crate) mod sshd;
mod sysctl;

use std::collections::BTreeMap;

use stanchion_model::node_rule::{BOOT_SETTINGS, EMPTY_GROUPS, MODULE_SETTINGS, SSHD_SETTINGS};
use stanchion_oval::Problem;

use crate::files::Root;

pub(crate) fn file(root: &Root, path: &str) -> Option<Result<String, Problem>> {
    match path {
        SSHD_SETTINGS => Some(sshd::Config::read(root).map(|config| config.listing())),
        EMPTY_GROUPS => Some(groups::empty(root)),
        _ => match path.strip_prefix(BOOT_SETTINGS) {
            Some(name) => Some(sysctl::setting(root, name)),
            None => path.strip_prefix(MODULE_SETTINGS).map(|name| modprobe::setting(root, name)),
        },
    }
}

fn line(name: &str, value: &str, source: &str) -> String {
    // Two spaces and a # end the value, so it must not hold them itself.
    format!("{name} {}  # {source}\n", value.replace("  #", " \t#"))
}

/// The paths of the `*.conf` files in these folders, by name. A file hides those of its name in
/// later folders, even if it is empty or a link to `/dev/null`.
pub(crate) fn drop_ins(
    root: &Root,
    folders: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<BTreeMap<String, String>, Problem> {
    let mut files = BTreeMap::new();
    for folder in folders {
        let folder = folder.as_ref();
        for name in root.list(folder)? {
            if name.ends_with(".conf") && !name.starts_with('.') {
                let path = format!("{folder}/{name}");
                files.entry(name).or_insert(path);
            }
        }
    }
    Ok(files)
}

/// The folders in which systemd and kmod look, from the one that counts most.
fn standard_folders(name: &str) -> [String; 5] {
    ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"].map(|prefix| format!("{prefix}/{name}"))
}

//! A file that any user could have left in a shared folder is no evidence.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use crate::support::*;

#[test]
#[ignore = "needs root"]
fn a_file_in_a_shared_folder_counts_only_if_root_alone_can_have_written_it() {
    for shared in ["tmp", "var/tmp"] {
        for (changed, owner, mode, expected) in [
            ("runtime/config", 0, 0o644, "pass"),
            ("runtime/config", 1000, 0o644, "error"),
            ("runtime/config", 0, 0o666, "error"),
            ("runtime", 1000, 0o755, "error"),
            ("runtime", 0, 0o1777, "error"),
            ("", 0, 0o777, "error"),
        ] {
            let rule =
                format!("id: mine\nnode: {{text: {{paths: [/{shared}/runtime/config], require: safe}}}}");
            let root = Folder::with(&[(&format!("{shared}/runtime/config"), "safe"), ("rule.yaml", &rule)]);
            let shared = root.0.path().join(shared);
            fs::set_permissions(&shared, Permissions::from_mode(0o1777)).unwrap();
            fs::set_permissions(shared.join(changed), Permissions::from_mode(mode)).unwrap();
            chown(shared.join(changed), Some(owner), None).unwrap();
            let ran = stanchion_testkit::run(&mut root.command("scan --root . --content rule.yaml -o json"));
            let report = serde_json::from_str(&ran.stdout).unwrap();
            assert_eq!(finding(&report, "mine")["result"], expected, "{changed} {owner} {mode:o}");
        }
    }
}

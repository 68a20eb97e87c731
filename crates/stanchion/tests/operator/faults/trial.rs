//! The cluster that all faults share, with the means to hold a scan, an update and a pause.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use stanchion_testkit::{installed, run};

use super::cluster::{HOME, WORKER};
use super::credentials::Tokens;
use super::protected;
use crate::support::*;

pub const SCAN: &str = "trial";
/// While a pool has this label, the API server refuses to unpause it.
pub const HELD: &str = "held";

/// A scan runs `sshd -T`, and an update runs `sshd -t` before and after it writes. This one waits while the
/// test holds that step, and leaves a mark that it does.
const SSHD: &str = r#"#!/bin/sh
hold() { while [ -e "$(cat /run/hold-$1 2>/dev/null)" ]; do : >/run/held-$1; sleep 0.3; done; }
case $1 in
-T) hold scan; cat /etc/ssh/effective ;;
-t) hold write ;;
esac"#;

const TAILORING: &str = r#"<Tailoring xmlns="http://checklists.nist.gov/xccdf/1.2" id="xccdf_test_tailoring_trial">
  <version time="2030-01-01T00:00:00">1</version>
  <Profile id="xccdf_test_profile_trial">
    <title>Two rules</title>
    <select idref="xccdf_org.ssgproject.content_rule_no_empty_passwords" selected="true"/>
    <select idref="xccdf_org.ssgproject.content_rule_sshd_disable_root_login" selected="true"/>
  </Profile>
</Tailoring>"#;

pub struct Trial {
    pub world: World,
    /// How many rounds have begun.
    pub rounds: u32,
    pub tokens: Tokens,
}

impl Trial {
    pub fn start() -> Self {
        let built = Path::new(BINARY).with_file_name("stanchion-static");
        let world = World::up(&std::env::var_os("STANCHION").map_or(built, PathBuf::from), &["--nodes", "2"]);
        for node in [HOME, WORKER] {
            let prepare = "chmod 755 /usr/sbin/sshd; : >/etc/ssh/effective; : >/etc/pam.d/password-auth";
            world.shell(node, &format!("cat >/usr/sbin/sshd <<'END'\n{SSHD}\nEND\n{prepare}"));
        }
        // A node with a zone goes first, so the other one's turn comes after the fault.
        world.kubectl(&["label", "node", WORKER, "topology.kubernetes.io/zone=first"]);
        make_pauses_holdable(&world);
        protected::create(&world);
        scan_once(&world);
        Self { tokens: Tokens::request(&world), world, rounds: 0 }
    }
}

fn make_pauses_holdable(world: &World) {
    let object = |kind, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": HELD}, "spec": spec});
    let pools = json!({"apiGroups": ["machineconfiguration.openshift.io"], "apiVersions": ["*"],
        "resources": ["machineconfigpools"], "operations": ["UPDATE"]});
    let stays_paused = "!oldObject.spec.?paused.orValue(false) || object.spec.?paused.orValue(false)";
    world.apply(&object(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": {"resourceRules": [pools]}, "validations": [{"expression": stays_paused}]}),
    ));
    world.apply(&object(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": HELD, "validationActions": ["Deny"],
            "matchResources": {"objectSelector": {"matchLabels": {HELD: ""}}}}),
    ));
}

fn scan_once(world: &World) {
    // Only newer content asks sshd. Without its platforms, it applies to these nodes.
    let whole = std::fs::read_to_string(installed(&format!("sid/content/{RHCOS4}"))).unwrap();
    let kept: String =
        whole.split_inclusive('\n').filter(|line| !line.contains(":platform idref=")).collect();
    std::fs::write(world.path(RHCOS4), kept).unwrap();
    world.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": SCAN},
        "data": {"tailoring.xml": TAILORING}}));
    let scan = json!({"contentImage": world.push("rhcos4:1", &[world.path(RHCOS4)]), "content": RHCOS4,
        "profile": "xccdf_test_profile_trial", "tailoringConfigMap": {"name": SCAN}});
    world.suite(SCAN, scan, json!({}));
    let scan = world.done(SCAN, 0);
    assert_ne!(scan["status"]["result"], "ERROR", "{scan}");
}

impl Drop for Trial {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = "tail -n 25 nodes/*/var/log/pods/*/*/*.log";
            println!(
                "{}",
                run(Command::new("sh").args(["-c", logs]).current_dir(self.world.path(""))).stdout
            );
        }
    }
}

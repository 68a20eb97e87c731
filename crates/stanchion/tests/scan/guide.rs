//! The real SCAP Security Guide, of three ages, beside OpenSCAP.

use std::path::Path;
use std::process::Command;

use stanchion_testkit::{repository, run};

use crate::support::{STANCHION, Scratch, assert_agrees, finding, json, offline, oscap, stream, verdicts};

pub fn root_for(suite: &str, product: &str) -> Scratch {
    let scratch = Scratch::new();
    let mut make = Command::new(repository("tools/scap/make-root"));
    run(make.arg("--content").arg(stream(suite, product)).args([product, "7"]).arg(scratch.root())).ok();
    scratch
}

fn assert_same_verdicts(scratch: &Scratch, root: Option<&Path>, stream: &Path, profile: &str) {
    let [ours, mut theirs] =
        [("ours.xml", Path::new(STANCHION)), ("theirs.xml", &oscap())].map(|(name, program)| {
            let mut command = offline(program, root);
            run(command
                .args(["xccdf", "eval", "--profile", profile, "--results-arf"])
                .arg(scratch.path(name))
                .arg(stream))
            .exits(2);
            verdicts(&scratch.path(name))
        });
    // OpenSCAP finds no partition on a root, and so passes these rules without looking at a file.
    let walks_partitions = |rule: &str| {
        ["world_writable", "unowned", "ungroupowned", "unauthorized_s"].iter().any(|word| rule.contains(word))
    };
    theirs.retain(|rule, verdict| !(walks_partitions(rule) && verdict == "pass" && ours[rule] == "fail"));
    assert_agrees(&ours, &theirs);
}

/// OpenSCAP reads an rpm database only after a `chroot`.
mod as_root {
    use super::*;

    #[test]
    #[ignore = "needs OpenSCAP and the SCAP Security Guide"]
    fn verdicts_equal_openscaps_on_synthetic_roots() {
        for (suite, product, profile) in [
            ("trixie", "rhel9", "stig"),
            ("trixie", "ocp4", "cis"),
            ("sid", "ubuntu2204", "cis_level2_server"),
            ("bookworm", "rhcos4", "moderate"),
        ] {
            let scratch = root_for(suite, product);
            assert_same_verdicts(&scratch, Some(&scratch.root()), &stream(suite, product), profile);
        }
    }

    #[test]
    #[ignore = "needs OpenSCAP and the SCAP Security Guide"]
    fn a_damaged_package_database_is_an_error_and_not_a_platform() {
        let scratch = root_for("trixie", "rhel9");
        let database = std::fs::OpenOptions::new()
            .write(true)
            .open(scratch.inside("/var/lib/rpm/rpmdb.sqlite"))
            .unwrap();
        database.set_len(5000).unwrap();
        let report = json(scratch.scan(&stream("trixie", "rhel9")).args(["--profile", "stig"]), 2);
        assert_eq!(report["summary"]["pass"], serde_json::Value::Null);
        let rule = finding(&report, "package_aide_installed");
        assert_eq!(rule["result"], "error");
        assert!(
            rule.to_string().contains("cannot read the rpm database /var/lib/rpm/rpmdb.sqlite"),
            "{rule}"
        );
    }
}

#[test]
#[ignore = "needs OpenSCAP and the SCAP Security Guide"]
fn openscap_validates_and_renders_our_arf() {
    let scratch = root_for("trixie", "rhcos4");
    let (arf, marker) = (scratch.path("arf.xml"), scratch.save("marker", ""));
    run(scratch.scan(&stream("trixie", "rhcos4")).args(["--profile", "moderate", "--results-arf"]).arg(&arf))
        .exits(2);
    assert_eq!(
        run(Command::new("find").arg(scratch.root()).arg("-cnewer").arg(marker)).ok(),
        "",
        "the root was written to"
    );
    run(offline(oscap(), None).args(["ds", "rds-validate"]).arg(&arf)).ok();
    let page = run(offline(oscap(), None).args(["xccdf", "generate", "report"]).arg(&arf)).ok();
    let failed = verdicts(&arf).values().filter(|verdict| *verdict == "fail").count();
    assert!(page.contains(&format!("{failed} failed")) && page.contains("<td>/etc/passwd</td>"));
}

#[test]
#[ignore = "needs the SCAP Security Guide"]
fn a_root_without_a_mount_table_is_walked_all_the_same() {
    const RULE: &str = "file_permissions_unauthorized_world_writable";
    let (scratch, content) = (root_for("trixie", "ubuntu2204"), stream("trixie", "ubuntu2204"));
    scratch.file("/srv/open", "").mode("/srv/open", 0o666);
    let report = json(scratch.scan(&content).args(["--rule", RULE]), 2);
    assert!(finding(&report, RULE)["evidence"][0]["seen"].to_string().contains("/srv/open: mode 0666"));
    let mut compatible = offline(STANCHION, Some(&scratch.root()));
    assert!(
        run(compatible.args(["xccdf", "eval", "--rule", RULE]).arg(content))
            .exits(2)
            .stderr
            .contains("no mount table")
    );
}

#[test]
#[ignore = "needs the SCAP Security Guide"]
fn a_password_change_in_the_future_fails() {
    const RULE: &str = "accounts_password_last_change_is_in_past";
    let today = jiff::Timestamp::now().as_second() / 86_400;
    for suite in ["trixie", "sid"] {
        let (scratch, content) = (root_for(suite, "ubuntu2204"), stream(suite, "ubuntu2204"));
        for (day, code) in [(today - 10, 0), (today + 10, 2)] {
            scratch.file("/etc/shadow", format!("root:$6$salt$hash:{day}:0:99999:7:::\n"));
            run(scratch.scan(&content).args(["--rule", RULE])).exits(code);
        }
    }
}

#[test]
#[ignore = "needs the SCAP Security Guide"]
fn every_rule_of_the_kubernetes_streams_can_be_planned() {
    use stanchion_scap::{Content, Plan, Request};
    for suite in ["bookworm", "trixie", "sid"] {
        for product in ["ocp4", "eks", "rhcos4"] {
            let content = Content::open(&stream(suite, product)).unwrap();
            let everything =
                Plan::new(&content, &Request { profile: Some("(all)".into()), ..Request::default() })
                    .unwrap();
            assert!(everything.rules().count() > 30, "{suite} {product}");
        }
    }
}

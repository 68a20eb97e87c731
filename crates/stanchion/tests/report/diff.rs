//! `stanchion diff`, on files. `plugin` has it on a cluster.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn only_a_new_failure_is_a_regression() {
    let folder = Folder::new();
    folder.scan("a", &["telnet"], "runs/1.json");
    folder.scan("a", &["banner"], "runs/2.json");
    folder.scan("b", &[], "clean.json");
    let worse = folder.stanchion("diff runs/1.json runs/2.json").exits(2).stdout;
    let lines: Vec<_> = worse.lines().filter_map(|line| line.trim().split("  ").next()).collect();
    assert_eq!(
        lines,
        [
            "New failures (1)",
            "banner",
            "pass -> fail, low severity, on a",
            "",
            "Fixed (1)",
            "telnet",
            "fail -> pass, high severity, on a",
            ""
        ]
    );
    assert_eq!(folder.stanchion("diff runs~1 runs").exits(2).stdout, worse);
    assert_contains(&folder.stanchion("diff runs~2 runs").exits(1).stderr, "that far back");
    assert_contains(&folder.stanchion("diff runs/2.json clean.json").ok(), "Fixed (1)");

    // An ARF beside JSON, and a rule that the earlier run did not have.
    folder
        .stanchion("scan --root a --content ds.xml --profile base --skip-rule banner --results-arf a.xml")
        .ok();
    let more: Value = serde_json::from_str(&folder.stanchion("diff a.xml runs/2.json -o json").ok()).unwrap();
    let change = &more["scans"]["small base"]["rules"][0];
    assert_eq!(
        [&more["regression"], &change["kind"], &change["after"]],
        [&json!(false), &json!("newlyChecked"), &json!("fail")]
    );
}

#[test]
fn content_shows_its_rules_and_the_fixes_that_would_be_outdated() {
    let folder = Folder::new();
    folder.save("new.xml", stream(&["telnet", "rsh"], "never"));
    let changes: Value = serde_json::from_str(&folder.stanchion("diff ds.xml new.xml -o json").ok()).unwrap();
    let ids = |list: &str| {
        Vec::from_iter(
            changes["content"][list].as_object().unwrap().keys().map(|id| stanchion_scap::short_id(id)),
        )
    };
    assert_eq!(
        [ids("addedRules"), ids("removedRules"), ids("outdatedFixes")],
        [&["rsh"][..], &["audit", "banner"], &["telnet"]]
    );

    folder.save("value.xml", folder.read("ds.xml").replace("<value>3<", "<value>4<"));
    assert_contains(
        &folder.stanchion("diff ds.xml value.xml --profile base").ok(),
        "rules removed 0, fixes changed 3",
    );
    assert_contains(&folder.stanchion("diff ds.xml ds.xml").ok(), "fixes changed 0");
    folder.scan("a", &[], "a.json");
    assert_contains(&folder.stanchion("diff ds.xml a.json").exits(1).stderr, "two of either");
}

#[test]
fn titles_cannot_steer_a_terminal_and_a_closed_pipe_is_quiet() {
    let folder = Folder::new();
    folder.scan("a", &[], "1.json");
    let mut after = folder.scan("a", &["telnet"], "2.json");
    after["findings"][0]["title"] = ESCAPE.into();
    folder.save("2.json", after.to_string());
    assert_contains(&folder.stanchion("diff 1.json 2.json").exits(2).stdout, r"\u{1b}[2J");

    for format in ["html", "json", "sarif", "junit", "csv", "oscal"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(BINARY);
        command
            .args(["report", "-o", format])
            .arg(folder.path("2.json"))
            .stdout(writer)
            .stderr(Stdio::piped());
        let ended = command.spawn().unwrap().wait_with_output().unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{format}: {ended:?}");
    }
}

#[test]
fn a_run_with_a_broken_manifest_is_no_success_in_any_output() {
    let folder = Folder::new();
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}";
    folder.save("k8s/pod.yaml", pod);
    let scan =
        |format: &str| folder.stanchion(&format!("scan --manifests k8s --profile pod-baseline -o {format}"));
    folder.save("before.json", scan("json").ok());
    folder.save("k8s/other.yaml", pod.replace("apiVersion", "apiversion"));
    folder.save("after.json", scan("json").exits(1).stdout);
    assert_contains(&folder.stanchion("diff before.json after.json").exits(1).stderr, "other.yaml");
    assert_contains(&scan("junit").exits(1).stdout, "The scan is incomplete");
    assert_contains(&scan("sarif").exits(1).stdout, r#""executionSuccessful": false"#);
}

//! Result files, read back by `report`.

use std::process::Command;

use serde_json::{Value, json};
use stanchion_testkit::run;

use crate::cluster::BINARY;
use crate::{assert_keeps, fixture, read_json};

fn report(name: &str) -> Value {
    let printed = run(Command::new(BINARY).arg("report").arg(fixture(name)).args(["-o", "json"])).ok();
    serde_json::from_str(&printed).unwrap()
}

#[test]
fn the_json_of_a_scan_opens_whole() {
    let mut old = read_json(&fixture("v1/scan.json"));
    let scan = &report("v1/scan.json")["scans"][0];
    // A report describes the rules once for all targets.
    let rules = old.as_object_mut().unwrap().remove("rules").unwrap();
    assert_keeps(scan, &json!({"rules": rules, "reports": [old]}), "scan");
}

#[test]
fn the_json_of_a_report_opens_whole() {
    assert_keeps(&report("v1/report.json"), &read_json(&fixture("v1/report.json")), "report");
}

#[test]
fn an_arf_gives_the_verdicts_and_evidence_of_the_scan_that_wrote_it() {
    let old = read_json(&fixture("v1/scan.json"));
    let finding = |old: &Value| {
        let mut kept = json!({"id": old["id"], "title": old["title"], "severity": old["severity"], "result": old["result"]});
        if old["result"] == "fail" {
            let evidence = &old["evidence"][0];
            kept["evidence"] = json!([{"subject": evidence["subject"], "expected": evidence["expected"], "seen": evidence["seen"]}]);
        }
        kept
    };
    let findings: Vec<_> = old["findings"].as_array().unwrap().iter().map(finding).collect();
    let expected = json!({"rules": old["rules"], "reports": [{
        "target": {"name": "web-1"},
        "content": {"profile": old["content"]["profile"], "version": old["content"]["version"]},
        "summary": old["summary"],
        "findings": findings,
    }]});
    assert_keeps(&report("v1/arf.xml")["scans"][0], &expected, "scan");
}

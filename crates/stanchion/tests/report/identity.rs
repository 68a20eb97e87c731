//! Which results are one target's history, and which are of different targets.

use serde_json::Value;

use crate::support::*;

/// Scans a root that has the host name `node-1` and, unless it is empty, that digit for a machine id.
fn scan(folder: &Folder, root: &str, machine: &str, arguments: &str) {
    folder.save(&format!("{root}/etc/hostname"), "node-1\n");
    folder.save(&format!("{root}/etc/machine-id"), machine.repeat(32));
    let command =
        format!("scan --root {root} --content ds.xml --profile base --results-arf {root}.xml{arguments}");
    folder.stanchion(&command).ok();
}

/// The numbers of targets and of earlier runs.
fn shape(folder: &Folder, files: &str) -> [usize; 2] {
    let report: Value =
        serde_json::from_str(&folder.stanchion(&format!("report {files} -o json")).ok()).unwrap();
    ["reports", "history"].map(|list| report["scans"][0][list].as_array().unwrap().len())
}

#[test]
fn machines_are_known_by_their_ids_and_images_by_their_places() {
    let folder = Folder::new();
    for (root, machine) in [("a", "1"), ("a-again", "1"), ("b", "2"), ("image", ""), ("other-image", "")] {
        scan(&folder, root, machine, "");
    }
    assert_eq!(shape(&folder, "a.xml a-again.xml"), [1, 1]);
    assert_eq!(shape(&folder, "a.xml b.xml"), [2, 0]);
    assert_eq!(shape(&folder, "a.xml b.xml a-again.xml"), [2, 1]);
    assert_eq!(shape(&folder, "image.xml other-image.xml"), [2, 0]);
    assert!(!folder.read("a.xml").contains(&"1".repeat(32)), "the machine id is confidential");

    let rows = folder.stanchion("report a.xml b.xml -o csv").ok();
    let labels: std::collections::BTreeSet<_> =
        rows.split(',').filter(|cell| cell.contains("node-1")).collect();
    assert_eq!(labels.len(), 2, "{rows}");
}

#[test]
fn a_given_name_makes_builds_in_different_folders_one_target() {
    let folder = Folder::new();
    for root in ["build-1", "build-2"] {
        scan(&folder, root, "", " --target-name web");
    }
    assert_eq!(shape(&folder, "build-1.xml build-2.xml"), [1, 1]);
    assert_contains(&folder.read("build-1.xml"), "<target>web</target>");
}

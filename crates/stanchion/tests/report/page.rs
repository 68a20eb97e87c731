//! The HTML report.

use crate::support::*;

#[test]
#[ignore = "needs Chromium and Playwright"]
fn the_page_works_in_chromium_and_runs_nothing_planted() {
    let folder = Folder::new();
    for node in ["a", "b", "c"] {
        folder.scan(node, &["telnet", "audit"], &format!("runs/{node}-1.json"));
    }
    for (node, failing) in [("a", &["telnet"][..]), ("b", &["telnet"]), ("c", &["telnet", "banner"])] {
        folder.scan(node, failing, &format!("runs/{node}-2.json"));
    }
    let objects = manifests(folder.scan("m", &["telnet", "banner"], "m.json"));
    folder.save("objects.json", objects.to_string());
    folder.stanchion("report runs -o nodes.html").ok();
    folder.stanchion("report objects.json --report objects.html").ok();
    folder.consumer("page.py", &["nodes.html", "objects.html", PLANTED]).ok();
}

#[test]
fn a_scan_writes_its_page_with_what_changed() {
    let folder = Folder::new();
    let before = folder.scan("a", &["banner"], "before.json");
    folder.scan("b", &["telnet"], "unused.json");
    let scan = "scan --root b --content ds.xml --profile base";
    let ran = folder.stanchion(&format!("{scan} --report page.html --previous before.json")).exits(2);
    assert_contains(&ran.stdout, "Failed, high severity");
    let page = folder.read("page.html");
    for part in ["<b>1</b>New failures", "<b>1</b>Fixed", "Allow no 3\n", text(&before["content"]["digest"])]
    {
        assert_contains(&page, part);
    }
    assert_contains(&folder.stanchion(&format!("{scan} --report ds.xml")).exits(1).stderr, "is an input");
}

#[test]
fn files_as_people_save_them_give_one_report_and_others_name_their_fault() {
    let folder = Folder::new();
    folder.scan("a", &["telnet"], "a.json");
    let (json, expected) = (folder.read("a.json"), folder.stanchion("report a.json -o csv").ok());
    folder.save("windows.json", format!("\u{feff}{}", json.replace('\n', "\r\n")));
    folder.save(
        "utf16.json",
        Vec::from_iter(format!("\u{feff}{json}").encode_utf16().flat_map(u16::to_le_bytes)),
    );
    folder.save("again.json", folder.stanchion("report a.json -o JSON").ok());
    for file in ["windows", "utf16", "again"] {
        assert_eq!(folder.stanchion(&format!("report {file}.json -o csv")).ok(), expected, "{file}");
    }

    folder.save("cut.json", &json[..json.len() / 2]);
    folder.save("newer.json", json.replace(r#""schemaVersion": 1"#, r#""schemaVersion": 2"#));
    folder.save("other.json", "{}");
    for (file, cause) in [
        ("cut.json", "EOF while parsing"),
        ("newer.json", "use a newer stanchion"),
        ("other.json", "not from `scan -o json`"),
        ("ds.xml", "no XCCDF results"),
        ("absent.xml", "No such file"),
        ("a", "holds no .xml or .json"),
    ] {
        let stderr = folder.stanchion(&format!("report {file}")).exits(1).stderr;
        assert!(stderr.contains(cause) && stderr.contains(file), "{stderr}");
    }
}

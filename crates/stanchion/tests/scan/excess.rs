//! Small inputs that stand for far more work or memory than their size.

use std::fs;

use stanchion_testkit::run;

use crate::cases::{Case, case, definition, oval, text};
use crate::support::{Scratch, finding, json};

#[track_caller]
fn assert_spoiled(scratch: &Scratch, check: Case, cause: &str) {
    let report = json(&mut scratch.scan(&scratch.save("oval.xml", oval(&[check]))), 2);
    let spoiled = finding(&report, &definition(0));
    assert_eq!(spoiled["result"], "error");
    assert!(spoiled["evidence"][0]["problem"].as_str().unwrap().contains(cause), "{spoiled}");
}

#[test]
fn copies_of_a_variable_are_limited() {
    let local = |n, body: &str| {
        format!(r##"<local_variable id="#var{n}" datatype="string">{body}</local_variable>"##)
    };
    let of = |n| format!(r##"<variable_component var_ref="#var{n}"/>"##);
    let counting = |what: String| {
        case("copies", "variable", "<var_ref>#var1</var_ref>")
            .with(local(1, &format!("<count>{what}</count>")))
            .with(local(2, &format!("<literal_component>{}</literal_component>", "a".repeat(1 << 16))))
            .with(local(3, &format!("<concat>{}</concat>", of(2).repeat(512))))
    };
    assert_spoiled(&Scratch::new(), counting(of(3).repeat(20)), "functions grew past the limit of 512 MiB");
    let counted = |n| local(n + 100, &format!("<count>{}</count>", of(n)));
    let copies = (10..50).flat_map(|n| [local(n, &of(3)), counted(n)]);
    let all = copies.fold(counting((110..150).map(of).collect()), Case::with);
    assert_spoiled(&Scratch::new(), all, "variables grew past the limit of 1024 MiB");
}

#[test]
fn a_chain_is_limited_in_whatever_order_it_is_written() {
    let scratch = Scratch::new();
    let chained = (1..300).fold(oval(&vec![text("t", "/a", "a"); 300]), |content, n| {
        let extension = format!(r#"<extend_definition definition_ref="{}"/>"#, definition(n - 1));
        content.replace(&format!(r#"<criterion test_ref="oval:t{n}:tst:10"/>"#), &extension)
    });
    let stderr = run(&mut scratch.scan(&scratch.save("oval.xml", chained))).exits(1).stderr;
    assert!(stderr.contains("chained more than 200 deep"), "{stderr}");
}

#[test]
fn what_references_add_to_a_benchmark_is_limited() {
    let (scratch, long) = (Scratch::new(), "a".repeat(1 << 16));
    let subs = format!(r#"<Rule id="r"><title>{}</title></Rule>"#, r#"<sub idref="v"/>"#.repeat(1100));
    let many = |item: &str| (0..1100).map(|n| item.replace('N', &n.to_string())).collect::<String>();
    let set = |id| format!(r#"<Profile id="p"><set-value idref="{id}">{long}</set-value></Profile>"#);
    for body in [
        format!(r#"<Value id="v"><value>{long}</value></Value>{subs}"#),
        format!(r#"<plain-text id="v">{long}</plain-text>{subs}"#),
        format!(r#"{}<Value id="v"/>{subs}"#, set("v")),
        set("c") + &many(r#"<Value id="vN" cluster-id="c"/>"#),
        format!(r#"<Rule id="r"><title>{long}</title></Rule>{}"#, many(r#"<Rule id="rN" extends="r"/>"#)),
    ] {
        let content =
            format!(r#"<Benchmark xmlns="http://checklists.nist.gov/xccdf/1.2">{body}</Benchmark>"#);
        let stderr = run(&mut scratch.scan(&scratch.save("xccdf.xml", content))).exits(1).stderr;
        assert!(stderr.contains("add more than the limit of 64 MiB"), "{stderr}");
    }
}

#[test]
fn a_search_of_a_file_is_limited() {
    let scratch = Scratch::new();
    let long = "a".repeat(1 << 20);
    scratch
        .file("/a.yaml", format!("a: &a {long}\nb: [{}]", "*a,".repeat(100)))
        .file("/long.xml", format!("<a>{long}{}</a>", "<b/>".repeat(400)))
        .file("/deep.xml", "<a>".repeat(100) + &"</a>".repeat(100));
    let yaml = case("yaml", "yamlfilecontent", "<filepath>/a.yaml</filepath><yamlpath>b</yamlpath>");
    assert_spoiled(&scratch, yaml, "aliases add");
    for (file, xpath, cause) in [
        ("/deep.xml", "(".repeat(490) + "1" + &")".repeat(490), "nested more than 32 deep"),
        ("/deep.xml", format!("//a{}{}", "[count(ancestor::a".repeat(8), ")]".repeat(8)), "steps"),
        ("/long.xml", "//b[string(/)]".to_owned(), "steps"),
    ] {
        let object = format!("<filepath>{file}</filepath><xpath>{xpath}</xpath>");
        assert_spoiled(&scratch, case("xml", "xmlfilecontent", &object), cause);
    }
}

/// An ndb file whose slots all lead to one package, which has a file in the directory with that index.
fn ndb(slots: usize, directory: u32) -> Vec<u8> {
    let data = [&directory.to_be_bytes()[..], &[b'a'; 999], b"\0"].concat();
    let index = [4, data.len() as u32, 1000, 6, 4, 1, 1116, 4, 0, 1, 1117, 8, 4, 1, 1118, 8, 4, 1];
    let header = [index.map(u32::to_be_bytes).as_flattened(), &data].concat();
    let block = |mark: &[u8], words: [u32; 3]| [mark, words.map(u32::to_le_bytes).as_flattened()].concat();
    let mut file = [block(b"RpmP", [0, 1, 1]), vec![0; 16]].concat();
    file.extend((0..254).flat_map(|n| block(b"Slot", [1, if n < slots { 256 } else { 0 }, 0])));
    [file, block(b"BlbS", [1, 1, header.len() as u32]), header].concat()
}

#[test]
fn a_package_database_gives_no_more_than_it_holds() {
    let (scratch, path) = (Scratch::new(), "/var/lib/rpm/Packages.db");
    let all =
        || case("all", "rpminfo", r#"<behaviors filepaths="true"/><name operation="not equal">b</name>"#);
    scratch.file(path, ndb(1, 0));
    assert_eq!(json(&mut scratch.scan(&scratch.save("oval.xml", oval(&[all()]))), 0)["summary"]["pass"], 1);
    assert_spoiled(scratch.file(path, ndb(200, 0)), all(), "it is damaged");
    assert_spoiled(scratch.file(path, ndb(1, 7)), all(), "damaged list of files");
    fs::File::options().write(true).open(scratch.inside(path)).unwrap().set_len(1 << 40).unwrap();
    assert_spoiled(&scratch, all(), "larger than the limit of 4 GiB");
}

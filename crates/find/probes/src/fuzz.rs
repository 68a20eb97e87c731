//! Fuzz targets; see docs/reference/fuzzing.md. Each says whether its input got past the parser.

use std::fs;

use stanchion_oval::{Bindings, Definitions, Detail, Evaluation, NAMESPACE, Outcome, Pattern, Syntax};
use stanchion_xml::{Document, Escaped};

use crate::{SuppliedFiles, System};

/// Stands between an SQLite file and its log.
const LOG_FOLLOWS: &[u8] = b"<log>";

/// A document of definitions, on a few files in memory.
pub fn oval(bytes: &[u8]) -> bool {
    let files = [
        ("/etc/a.conf", "a=1\nb=22\n#c=3\npassword=é\nday=2020-01-02\n"),
        ("/etc/passwd", "root:x:0:0:root:/root:/bin/sh\nana:x:1000:100:Ana:/home/ana:/bin/sh\n"),
        ("/etc/shadow", "root:!:19000:0:90:7:::\nana:$6$salt$hash:19000:1::7:::\n"),
        ("/a.xml", r#"<a><b n="22">c</b></a>"#),
        ("/a.yaml", "a: [{b: 1, c: x}, {b: true}]"),
    ];
    let files = files.map(|(path, text)| (path.to_owned(), Ok(text.to_owned())));
    evaluate(bytes.to_vec(), &System::of_files(files.into())).is_some()
}

/// A path, a line break, and YAML.
pub fn yamlpath(bytes: &[u8]) -> bool {
    look_inside("yamlfilecontent", "yamlpath", bytes)
}

/// An XPath, a line break, and XML.
pub fn xpath(bytes: &[u8]) -> bool {
    look_inside("xmlfilecontent", "xpath", bytes)
}

/// A regular expression, a line break, and a text. The search for its words must not hide a match.
pub fn pattern(bytes: &[u8]) -> bool {
    let input = String::from_utf8_lossy(bytes);
    let (source, text) = input.split_once('\n').unwrap_or((&input, ""));
    let pattern = Pattern::deferred(source, Syntax::default());
    let (Ok(is_match), Ok(matches)) = (pattern.is_match(text), pattern.matches(text, 100)) else {
        return false;
    };
    assert_eq!(is_match, !matches.is_empty());
    true
}

/// A package database, which is put where its first bytes say that it belongs.
pub fn packages(bytes: &[u8]) -> bool {
    let root = std::env::temp_dir().join(format!("stanchion-fuzz-{}", std::process::id()));
    let (path, kind) = match bytes {
        [b'S', ..] => ("var/lib/rpm/rpmdb.sqlite", "rpminfo"),
        [b'R', ..] => ("var/lib/rpm/Packages.db", "rpminfo"),
        [b'P', ..] => ("var/lib/dpkg/status", "dpkginfo"),
        _ => ("var/lib/rpm/Packages", "rpminfo"),
    };
    let end =
        bytes.windows(LOG_FOLLOWS.len()).position(|window| window == LOG_FOLLOWS).unwrap_or(bytes.len());
    let log = bytes.get(end + LOG_FOLLOWS.len()..).unwrap_or_default();
    let path = root.join(path);
    fs::create_dir_all(path.parent().expect("a folder")).expect("a scratch folder");
    for (path, bytes) in
        [(path.with_extension("sqlite-wal"), log), (path, &bytes[..end]), (root.join("f"), b"f")]
    {
        fs::write(path, bytes).expect("a scratch file");
    }
    let any = |name: &str| format!(r#"<{name} operation="pattern match">.*</{name}>"#);
    let system = System::root(&root).expect("a root");
    let is_read = has_item("linux", kind, &any("name"), &system);
    if is_read && kind == "rpminfo" {
        has_item("linux", kind, &format!(r#"<behaviors filepaths="true"/>{}"#, any("name")), &system);
        has_item("linux", "rpmverifyfile", &(any("name") + &any("filepath")), &system);
    }
    fs::remove_dir_all(root).expect("a scratch folder");
    is_read
}

fn look_inside(kind: &str, entity: &str, bytes: &[u8]) -> bool {
    let input = String::from_utf8_lossy(bytes);
    let (sought, text) = input.split_once('\n').unwrap_or((&input, ""));
    let system = System::of_files(SuppliedFiles::from([("/f".to_owned(), Ok(text.to_owned()))]));
    has_item(
        "independent",
        kind,
        &format!("<filepath>/f</filepath><{entity}>{}</{entity}>", Escaped(sought)),
        &system,
    )
}

/// Whether an object with these entities has an item.
fn has_item(family: &str, kind: &str, entities: &str, system: &System) -> bool {
    let document = format!(
        r#"<oval_definitions xmlns="{NAMESPACE}">
        <definitions><definition id="d"><criteria><criterion test_ref="t"/></criteria></definition></definitions>
        <tests><{kind}_test id="t"><object object_ref="o"/></{kind}_test></tests>
        <objects><{kind}_object xmlns="{NAMESPACE}#{family}" id="o">{entities}</{kind}_object></objects>
        </oval_definitions>"#
    );
    evaluate(document.into(), system).expect("sound definitions") == [Outcome::True]
}

/// Whatever is evaluated must give results that can be read again.
fn evaluate(bytes: Vec<u8>, system: &System) -> Option<Vec<Outcome>> {
    let document = Document::from_bytes("input", bytes).ok()?;
    let definitions = Definitions::new(document.root()).ok()?;
    let (all, probes) = (Vec::from_iter(definitions.all()), system.probes());
    let bindings = Bindings::from([("given".to_owned(), vec!["1".to_owned(), "22".to_owned()])]);
    let evaluation = Evaluation::run(&definitions, &all, &bindings, &probes, Default::default()).ok()?;
    let mut results = Vec::new();
    evaluation.write_results(&Default::default(), Detail::Full, &mut results).expect("room in memory");
    Document::from_bytes("results", results).expect("well-formed results");
    all.iter().for_each(|definition| drop(evaluation.evidence(definition.id, true)));
    Some(all.iter().map(|definition| evaluation.outcome(definition.id)).collect())
}

#[test]
#[ignore = "needs python3"]
fn the_seeds_get_past_the_parser() {
    stanchion_testkit::replay("oval", oval);
    stanchion_testkit::replay("yamlpath", yamlpath);
    stanchion_testkit::replay("xpath", xpath);
    stanchion_testkit::replay("pattern", pattern);
    stanchion_testkit::replay("packages", packages);
}

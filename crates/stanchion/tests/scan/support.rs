use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use stanchion_testkit::{installed, repository};
use stanchion_xml::Document;
use tempfile::TempDir;

pub const STANCHION: &str = env!("CARGO_BIN_EXE_stanchion");

pub fn stanchion() -> Command {
    Command::new(STANCHION)
}

pub fn oscap() -> PathBuf {
    installed("trixie/bin/oscap")
}

pub fn stream(suite: &str, product: &str) -> PathBuf {
    installed(&format!("{suite}/content/ssg-{product}-ds.xml"))
}

/// Runs `program`, which is us or OpenSCAP, with `OSCAP_PROBE_ROOT` set if there is a root.
pub fn offline(program: impl AsRef<Path>, root: Option<&Path>) -> Command {
    let Some(root) = root else { return Command::new(program.as_ref()) };
    let mut command = Command::new(repository("tools/scap/scan-root"));
    command.env("OSCAP", program.as_ref()).arg(root);
    command
}

/// A scratch directory with a `root` inside.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        fs::create_dir(scratch.root()).unwrap();
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn root(&self) -> PathBuf {
        self.path("root")
    }

    /// A path inside the root, whose directory then exists.
    pub fn inside(&self, path: &str) -> PathBuf {
        let full = self.root().join(path.trim_start_matches('/'));
        fs::create_dir_all(full.parent().unwrap()).unwrap();
        full
    }

    /// Writes a file beside the root.
    pub fn save(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn file(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::write(self.inside(path), bytes).unwrap();
        self.mode(path, 0o644)
    }

    pub fn mode(&self, path: &str, mode: u32) -> &Self {
        fs::set_permissions(self.inside(path), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) -> &Self {
        symlink(target, self.inside(path)).unwrap();
        self
    }

    /// `stanchion scan` on the root.
    pub fn scan(&self, content: &Path) -> Command {
        let mut command = stanchion();
        command.arg("scan").arg("--root").arg(self.root()).arg("--content").arg(content);
        command
    }
}

pub fn document(path: &Path) -> Document {
    Document::from_bytes("results", fs::read(path).unwrap()).unwrap()
}

/// The verdicts in a result file by short rule id; several of one rule are sorted and joined.
pub fn verdicts(results: &Path) -> BTreeMap<String, String> {
    let mut all: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for result in document(results).root().descendants().filter(|element| element.name() == "rule-result") {
        let id = stanchion_scap::short_id(result.attribute("idref").unwrap());
        all.entry(id.to_owned()).or_default().push(result.child("result").unwrap().text().into_owned());
    }
    all.values_mut().for_each(|several| several.sort());
    all.into_iter().map(|(id, several)| (id, several.join(","))).collect()
}

/// Where OpenSCAP could not decide, we may.
#[track_caller]
pub fn assert_agrees(ours: &BTreeMap<String, String>, theirs: &BTreeMap<String, String>) {
    let undecided = |verdict: &str| matches!(verdict, "unknown" | "error");
    let differs = |(id, theirs): &(&String, &String)| ours.get(*id) != Some(theirs) && !undecided(theirs);
    let differences: Vec<_> =
        theirs.iter().filter(differs).map(|(id, theirs)| (id, theirs, ours.get(id))).collect();
    assert!(differences.is_empty(), "rule, OpenSCAP, ours: {differences:#?}");
    assert!(
        theirs.values().any(|verdict| verdict == "pass") && theirs.values().any(|verdict| verdict == "fail")
    );
}

/// One finding of a JSON report, by the end of its id.
#[track_caller]
pub fn finding<'r>(report: &'r Value, id: &str) -> &'r Value {
    let findings = report["findings"].as_array().unwrap();
    let found =
        findings.iter().find(|finding| stanchion_scap::short_id(finding["id"].as_str().unwrap()) == id);
    found.unwrap_or_else(|| panic!("no finding {id} in {report:#}"))
}

#[track_caller]
pub fn json(command: &mut Command, code: i32) -> Value {
    serde_json::from_str(&stanchion_testkit::run(command.args(["-o", "json"])).exits(code).stdout).unwrap()
}

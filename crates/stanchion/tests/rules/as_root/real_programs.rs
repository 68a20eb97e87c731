//! The readers of sshd's, sysctl's and modprobe's files, beside those programs, on seeded random files.
//!
//! Each program runs in a chroot with nothing mounted, so its `/proc/sys` is an ordinary folder.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use stanchion_testkit::{Ran, installed, run};

use crate::support::*;

const SEEDS: u64 = 60;
const FOLDERS: [&str; 4] = ["etc", "run", "usr/local/lib", "usr/lib"];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

struct Chroot {
    folder: Folder,
    loader: String,
    /// The files of this round, to show if it fails.
    written: Vec<(String, String)>,
}

impl Chroot {
    /// Holds a copy of the program with its libraries.
    fn new(program: &Path) -> Self {
        let folder = Folder::with(&[("dev/null", ""), ("usr/lib/systemd/systemd-sysctl", "")]);
        symlink("usr/lib", folder.0.path().join("lib")).unwrap();
        let tools = folder.0.path().join("real");
        fs::create_dir(&tools).unwrap();
        fs::copy(program, tools.join("program")).unwrap();
        let unpacked =
            installed("node-programs/usr/lib").join(format!("{}-linux-gnu", std::env::consts::ARCH));
        let libraries = run(Command::new("ldd").arg(program).env("LD_LIBRARY_PATH", unpacked)).ok();
        let mut loader = String::new();
        for library in libraries.split_whitespace().filter(|word| word.starts_with('/')) {
            let name = library.rsplit('/').next().unwrap();
            fs::copy(library, tools.join(name)).unwrap();
            if name.starts_with("ld-") {
                loader = format!("/real/{name}");
            }
        }
        Self { folder, loader, written: Vec::new() }
    }

    fn path(&self, inside: &str) -> PathBuf {
        self.folder.0.path().join(inside)
    }

    fn run(&self, name: &str, arguments: &[&str]) -> Ran {
        let mut command = Command::new("chroot");
        command.arg(self.folder.0.path()).args([&self.loader, "--library-path", "/real", "--argv0", name]);
        run(command.arg("/real/program").args(arguments))
    }

    fn write(&mut self, path: &str, text: String) {
        self.folder.save(path, &text);
        self.written.push((path.to_owned(), text));
    }

    fn start_round(&mut self) {
        for (path, _) in std::mem::take(&mut self.written) {
            fs::remove_file(self.path(&path)).unwrap();
        }
    }

    /// Fills the standard folders with files that hide each other, some of which are never read.
    fn write_drop_ins(&mut self, random: &mut Random, name: &str, line: fn(&mut Random) -> String) {
        for folder in FOLDERS {
            for file in ["10-a.conf", "9-b.conf", "Z.conf", "a.conf", ".hidden.conf", "z.conf.bak"] {
                let path = format!("{folder}/{name}/{file}");
                match random.below(12) {
                    0..3 => self.write(&path, (0..random.below(4)).map(|_| line(random) + "\n").collect()),
                    3 => {
                        self.write(&path, "(a link to /dev/null)".to_owned());
                        fs::remove_file(self.path(&path)).unwrap();
                        symlink("/dev/null", self.path(&path)).unwrap();
                    }
                    _ => {}
                }
            }
        }
    }

    /// Scans with a rule for each check, and expects each to pass or fail as it says.
    #[track_caller]
    fn expect(&self, seed: u64, checks: &[(Value, bool)]) {
        let rule =
            |(index, (check, _)): (usize, &(Value, bool))| json!({"id": format!("r-{index}"), "node": check});
        let rules: Vec<_> = checks.iter().enumerate().map(rule).collect();
        self.folder.save("rules.yaml", json!({"rules": rules}).to_string());
        let ran = run(&mut self.folder.command("scan --root . --content rules.yaml -o json"));
        let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
        for (index, (check, passes)) in checks.iter().enumerate() {
            let found = finding(&report, &format!("r-{index}"));
            let expected = if *passes { "pass" } else { "fail" };
            assert_eq!(found["result"], expected, "seed {seed}: {check}\n{found:#}\n{:#?}", self.written);
        }
    }
}

/// A keyword's spellings, the values to try, and its default.
const SSHD: [(&[&str], &[&str], &str); 5] = [
    (&["PasswordAuthentication", "passwordAUTHENTICATION"], &["yes", "no", "No"], "yes"),
    (&["KbdInteractiveAuthentication", "ChallengeResponseAuthentication"], &["yes", "no"], "yes"),
    (&["ClientAliveInterval"], &["0", "0m", "300", "1h30m", "90M", "1w2d3s", "007"], "0"),
    (&["ClientAliveCountMax"], &["0", "00", "3", "+5"], "3"),
    (&["PermitUserEnvironment"], &["yes", "no"], "no"),
];

fn sshd_line(random: &mut Random, includes: &[&str]) -> String {
    let (keyword, value) = match random.below(10) {
        0 => return random.pick(&["", "# PasswordAuthentication no", "\t#Match all"]).to_owned(),
        1 | 2 => {
            return random.pick(&["Match all", "match ALL", "Match User ana", "Match Host lab"]).to_owned();
        }
        3..6 if !includes.is_empty() => (random.pick(&["Include", "INCLUDE"]), random.pick(includes)),
        _ => {
            // The last keyword is refused in most blocks, so it is rare.
            let (keywords, values, _) = SSHD[random.pick(&[0, 0, 1, 1, 2, 2, 2, 3, 3, 4])];
            (random.pick(keywords), random.pick(values))
        }
    };
    let quote = random.pick(&["", "", "\"", "'"]);
    let value = if quote.is_empty() { value.replace(' ', "\\ ") } else { format!("{quote}{value}{quote}") };
    let (indent, separator) = (random.pick(&["", "  ", "\t"]), random.pick(&[" ", "\t", "=", " = ", "= "]));
    format!("{indent}{keyword}{separator}{value}{}", random.pick(&["", "", " ", "\r", " # why"]))
}

#[test]
#[ignore = "needs root and OpenSSH"]
fn sshd_settings_are_those_that_sshd_prints() {
    const INCLUDES: [&str; 7] = [
        "d/*.conf",
        "/etc/ssh/d/?.conf",
        "d/[!a].conf",
        "/etc/ssh/*/a.conf",
        "our site/a.conf",
        "d/*",
        "missing",
    ];
    let mut chroot = Chroot::new(&installed("node-programs/usr/sbin/sshd"));
    chroot.folder.save("etc/passwd", "root:x:0:0::/:/bin/sh\nsshd:x:100:100::/run/sshd:/bin/false\n");
    chroot.folder.save("run/sshd/empty", "");
    let mut keygen = Command::new(installed("node-programs/usr/bin/ssh-keygen"));
    run(keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(chroot.path("key"))).ok();
    let mut accepted = 0;
    for seed in 0..SEEDS {
        let random = &mut Random(seed);
        chroot.start_round();
        for (file, lines, includes) in [
            ("sshd_config", 8, &INCLUDES[..]),
            ("d/a.conf", 3, &["inner"][..]),
            ("d/B.conf", 3, &["inner"][..]),
            ("d/.c.conf", 2, &[][..]),
            ("our site/a.conf", 2, &[][..]),
            ("inner", 3, &[][..]),
        ] {
            let text = (0..lines).map(|_| sshd_line(random, includes) + "\n").collect();
            chroot.write(&format!("etc/ssh/{file}"), text);
        }
        let connections = ["user=bo,host=far", "user=ana,host=far", "user=bo,host=lab", "user=ana,host=lab"];
        let printed =
            connections.map(|connection| chroot.run("/sshd", &["-T", "-h", "/key", "-C", connection]));
        if printed[0].stderr.contains("not allowed within a Match block") {
            continue;
        }
        accepted += 1;
        let printed = printed.map(Ran::ok).concat();
        let mut checks = Vec::new();
        for (keywords, _, default) in SSHD {
            let prefix = format!("{} ", keywords[0].to_lowercase());
            let values: BTreeSet<_> = printed.lines().filter_map(|line| line.strip_prefix(&prefix)).collect();
            // The rule passes if it allows every value that a connection gets, and fails without any one of them.
            for left_out in values.iter().copied().map(Some).chain([None]) {
                let allowed: Vec<_> =
                    values.iter().copied().filter(|value| Some(*value) != left_out).collect();
                let setting = json!({"name": keywords[0], "allowed": allowed.join("|"), "defaultIsAllowed": allowed.contains(&default)});
                checks.push((json!({"sshd": setting}), left_out.is_none()));
            }
        }
        chroot.expect(seed, &checks);
    }
    assert!(accepted > SEEDS / 2, "sshd accepted only {accepted} configurations");
}

const SYSCTLS: [(&str, &str); 4] = [
    ("net.demo.all.one", "net/demo/all/one"),
    ("net.demo.all.two", "net/demo/all/two"),
    ("net.demo.eth0/1.one", "net/demo/eth0.1/one"),
    ("net.demo.lo.one", "net/demo/lo/one"),
];

fn sysctl_line(random: &mut Random) -> String {
    const GLOBS: [&str; 8] = [
        "net.demo.*.one",
        "net/demo/*/one",
        "net.demo.all.*",
        "net.*.one",
        "net.demo.[a-e]*.???",
        "net.demo.{lo,all}.t*",
        "net.demo.{lo,all}.one",
        "/net//demo/lo/one",
    ];
    let (dotted, slashed) = random.pick(&SYSCTLS);
    let globs = [random.pick(&GLOBS), random.pick(&GLOBS)];
    let key = random.pick(&[dotted, slashed, globs[0], globs[1]]);
    match random.below(10) {
        0 => format!("-{key}"),
        1 => key.to_owned(),
        _ => {
            let (start, equals) =
                (random.pick(&["", "", " ", "-", "#", ";"]), random.pick(&["=", " = ", "\t="]));
            format!("{start}{key}{equals}{}{}", random.below(3), random.pick(&["", " ", "\r"]))
        }
    }
}

#[test]
#[ignore = "needs root and systemd"]
fn kernel_settings_are_those_that_systemd_sysctl_writes() {
    const UNSET: &str = "9";
    let mut chroot = Chroot::new(Path::new("/lib/systemd/systemd-sysctl"));
    let mut seen = BTreeSet::new();
    for seed in 0..SEEDS {
        let random = &mut Random(seed);
        chroot.start_round();
        chroot.write_drop_ins(random, "sysctl.d", sysctl_line);
        chroot.write("etc/sysctl.conf", sysctl_line(random));
        SYSCTLS.iter().for_each(|(_, path)| chroot.folder.save(&format!("proc/sys/{path}"), UNSET));
        // It exits with 1 after a line that is no assignment, and applies the others all the same.
        chroot.run("systemd-sysctl", &[]);
        let mut checks = Vec::new();
        for (name, path) in SYSCTLS {
            let written =
                fs::read_to_string(chroot.path(&format!("proc/sys/{path}"))).unwrap().trim().to_owned();
            for value in ["0", "1", "2"] {
                checks.push((json!({"sysctl": {"name": name, "allowed": value}}), value == written));
            }
            seen.insert(written);
        }
        fs::remove_dir_all(chroot.path("proc")).unwrap();
        chroot.expect(seed, &checks);
    }
    assert_eq!(Vec::from_iter(seen), ["0", "1", "2", UNSET]);
}

fn modprobe_line(random: &mut Random) -> String {
    let module = random.pick(&["demo-a", "demo_a", "demo_b", "demo_?", "other"]);
    let (start, space) = (random.pick(&["", "", "", " ", "#"]), random.pick(&[" ", "\t", " \\\n "]));
    match random.below(12) {
        // Some versions drop the dependencies after two spaces. A rule does not count on that.
        0 => format!("{start}softdep {module} pre: other"),
        1 => format!("{start}blacklist {module}"),
        2 => format!("{start}install {module}"),
        _ => format!(
            "{start}install {module}{space}{}",
            random.pick(&["/bin/false", "/bin/true", "/bin/load"])
        ),
    }
}

#[test]
#[ignore = "needs root and kmod"]
fn modules_are_blocked_as_modprobe_shows() {
    let mut chroot = Chroot::new(&installed("node-programs/bin/kmod"));
    let mut seen = BTreeSet::new();
    for seed in 0..SEEDS {
        chroot.start_round();
        chroot.write_drop_ins(&mut Random(seed), "modprobe.d", modprobe_line);
        let printed = chroot.run("modprobe", &["-c"]).ok();
        let checks = ["demo_a", "demo_b"].map(|module| {
            let first = |command: &str| {
                let mut lines = printed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
                lines.find(|words| {
                    words.len() > 2 && words[0] == command && [module, "demo_?"].contains(&words[1])
                })
            };
            let is_blocked =
                first("softdep").is_none() && first("install").is_some_and(|words| words[2] != "/bin/load");
            seen.insert(is_blocked);
            (json!({"blockedModule": module}), is_blocked)
        });
        chroot.expect(seed, &checks);
    }
    assert_eq!(seen.len(), 2);
}

//! Describes a node's files for the planner: which settings are the site's own, and what may be shown of them.

use std::collections::{BTreeMap, BTreeSet};

use stanchion_crds::node_files::{
    FileAnswers, FileLine, FileQuestion, FileQuestions, FileState, line_digest, line_digests, setting_on,
    short_digest,
};
use stanchion_oval::Objection;
use stanchion_probes::{ConfigFile, ConfigLine, ProbeError, Probes};
use stanchion_protocol::MAX_OBJECTED;

use crate::redact;

/// Answers the operator's questions about each file.
pub fn survey(probes: &Probes, questions: &FileQuestions) -> FileAnswers {
    let files: Vec<_> = questions.keys().map(|path| (path.as_str(), probes.config_file(path))).collect();
    let present = files.iter().filter(|(_, file)| matches!(file, Ok(Some(_))));
    let unchanged = probes.unchanged_since_shipped(&present.map(|(path, _)| *path).collect::<Vec<_>>());
    let answer = |(path, file): (&str, Result<Option<ConfigFile>, ProbeError>)| {
        let state = match file {
            Err(problem) => FileState::Unreadable(problem.to_string()),
            Ok(None) => FileState::Absent,
            Ok(Some(file)) => {
                let shipped = if unchanged.contains(path) {
                    file.lines.iter().map(|line| line_digest(&line.text)).collect()
                } else {
                    let copies = probes.shipped_copies(path);
                    copies.iter().flat_map(|copy| line_digests(copy.as_bytes())).collect()
                };
                describe_file(path, &file, &questions[path], &shipped)
            }
        };
        (path.to_owned(), state)
    };
    files.into_iter().map(answer).collect()
}

fn describe_file(
    path: &str,
    file: &ConfigFile,
    question: &FileQuestion,
    shipped: &BTreeSet<String>,
) -> FileState {
    let describe_line = |(index, line): (usize, &ConfigLine)| {
        let (digest, setting) = (line_digest(&line.text), setting_on(&line.text));
        let is_site_setting =
            setting.is_some() && !shipped.contains(&digest) && !question.configured.contains(&digest);
        let proposed = question.proposed.contains(&digest).then_some(digest);
        let mut text = redacted_text(file, line);
        if file.is_public && shipped.contains(&line_digest(&line.text)) {
            // A package's own line holds no secret of this site.
            text.clone_from(&line.screened);
        }
        // Whoever can read the fix knows this much already.
        if proposed.is_some() && text != line.text {
            text = setting.unwrap_or(&line.text).into();
        }
        FileLine { text, site_id: is_site_setting.then(|| line_id(path, file, index)), proposed }
    };
    FileState::Present { mode: file.mode, lines: file.lines.iter().enumerate().map(describe_line).collect() }
}

/// Returns the ids of the lines that made a rule fail.
pub(crate) fn objected_lines(probes: &Probes, objections: Vec<Objection>) -> Vec<String> {
    let mut by_path = BTreeMap::<String, BTreeSet<String>>::new();
    for Objection { path, text } in objections {
        by_path.entry(path).or_default().insert(text);
    }
    let mut ids = Vec::new();
    for (path, texts) in by_path {
        let Ok(Some(file)) = probes.config_file(&path) else { continue };
        let is_objected = |line: &ConfigLine| {
            setting_on(&line.text).is_some()
                && texts.iter().take(MAX_OBJECTED).any(|text| line.text.contains(text.as_str()))
        };
        let objected = file.lines.iter().enumerate().filter(|(_, line)| is_objected(line));
        ids.extend(objected.map(|(index, _)| line_id(&path, &file, index)));
    }
    ids.truncate(MAX_OBJECTED);
    ids
}

/// Makes the id of a line. A digest would let a secret be guessed, so a redacted line is identified by its number
/// and its visible text.
fn line_id(path: &str, file: &ConfigFile, index: usize) -> String {
    let line = &file.lines[index];
    let text = redacted_text(file, line);
    let number = (text != line.text).then_some(index + 1);
    short_digest(&format!("{path}\n{}\n{}", number.unwrap_or(0), line_digest(&text)))
}

fn redacted_text(file: &ConfigFile, line: &ConfigLine) -> String {
    if file.is_public { redact::public_line(&line.screened) } else { redact::private_line(&line.text) }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use stanchion_probes::System;
    use tempfile::TempDir;

    use super::*;

    const PATH: &str = "/etc/app/conf";
    /// The MD5 digest of `a 1` and a line feed.
    const DIGEST: &str = "70e6e55ab8a13e29704a6be6cd9307ed";

    fn root(files: &[(&str, &str)]) -> TempDir {
        let root = TempDir::new().unwrap();
        for (path, text) in files {
            let file = root.path().join(&path[1..]);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, text).unwrap();
            for place in file.ancestors().take_while(|place| *place != root.path()) {
                fs::set_permissions(place, Permissions::from_mode(0o755)).unwrap();
            }
        }
        root
    }

    fn site_lines(root: &TempDir, question: FileQuestion) -> Vec<String> {
        let system = System::root(root.path()).unwrap();
        match survey(&system.probes(), &[(PATH.into(), question)].into()).remove(PATH).unwrap() {
            FileState::Present { lines, .. } => {
                lines.into_iter().filter(|line| line.site_id.is_some()).map(|line| line.text).collect()
            }
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn what_a_package_or_a_config_wrote_is_not_the_sites() {
        let status = format!("Package: app\nConffiles:\n {PATH} {DIGEST}\n");
        let hashes = format!("{DIGEST}  {PATH}\n");
        for record in [("/var/lib/dpkg/status", status.as_str()), ("/var/lib/ucf/hashfile", &hashes)] {
            assert_eq!(site_lines(&root(&[(PATH, "a 1\n"), record]), FileQuestion::default()), [""; 0]);
            assert_eq!(site_lines(&root(&[(PATH, "a 2\n"), record]), FileQuestion::default()), ["a 2"]);
        }
        let edited = (PATH, "# note\r\na  1\r\n\r\nb 2\r\n");
        for copy in [
            "/usr/etc/app/conf",
            "/var/lib/ucf/cache/:etc:app:conf",
            "/etc/app/conf.rpmnew",
            "/usr/share/base-files/app/conf",
        ] {
            assert_eq!(site_lines(&root(&[edited, (copy, "a 1\n")]), FileQuestion::default()), ["b 2"]);
        }
        let configured = FileQuestion { configured: line_digests(b"b 2"), ..FileQuestion::default() };
        assert_eq!(site_lines(&root(&[edited]), configured), ["a  1"]);
    }

    #[test]
    fn a_vendors_link_to_the_edited_file_vouches_for_nothing() {
        let root = root(&[(PATH, "a 1\n"), ("/usr/etc/app/other", "")]);
        symlink(PATH, root.path().join("usr/etc/app/conf")).unwrap();
        assert_eq!(site_lines(&root, FileQuestion::default()), ["a 1"]);
    }

    #[test]
    fn a_private_file_shows_only_keywords_and_safe_values() {
        let text = "Port 2222\nUsePAM yes # hunter2\nAllowGroups ops\nadmin_pin = 1234\nhunter2\nc2VjcmV0==\nkept 1\n";
        let expected = [
            "Port 2222",
            "UsePAM yes",
            "AllowGroups [redacted]",
            "admin_pin = [redacted]",
            "[redacted]",
            "[redacted]",
            "kept 1",
        ];
        for (closed, mode) in [("etc/app/conf", 0o640), ("etc/app", 0o750)] {
            let root = root(&[(PATH, text)]);
            fs::set_permissions(root.path().join(closed), Permissions::from_mode(mode)).unwrap();
            let question = FileQuestion { proposed: line_digests(b"kept 1"), ..FileQuestion::default() };
            assert_eq!(site_lines(&root, question), expected);
        }
        let public = site_lines(&root(&[(PATH, "password = hunter2\n")]), FileQuestion::default());
        assert!(public.len() == 1 && !public[0].contains("hunter2"), "{public:?}");
    }
}

//! Keeps a fix from dropping the settings that a site added to a file, until somebody accepts the loss.
//!
//! Each loss has a code that is made from what was shown. Accepting one therefore accepts no later one.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use stanchion_crds::keys;
use stanchion_crds::node_files::{FileState, NodeFiles, line_digests, short_digest};

use super::assess::{Assessment, Cause, Hold};
use crate::machines::{Members, replaced_files, some_of};
use crate::world::{Index, name, scan_name, suite_name};

/// How many lines, and how many groups of nodes, a message names for each file.
const NAMED_LINES: usize = 20;
const NAMED_GROUPS: usize = 3;
const LINE_BYTES: usize = 120;
const MESSAGE_BYTES: usize = 8 << 10;

/// By scan, the ids of the lines that the rules of its wanted fixes object to.
///
/// Many rules' fixes write one file alike, so what one of them is meant to change is no loss by another.
pub struct Objected<'a>(BTreeMap<&'a str, BTreeSet<&'a str>>);

impl<'a> Objected<'a> {
    pub fn new(index: &Index<'a>, assessments: &[Assessment<'a>]) -> Self {
        let mut by_scan = BTreeMap::<_, BTreeSet<_>>::new();
        let is_wanted = |assessment: &&Assessment| {
            assessment.intended.spec.apply
                && assessment.hold.as_ref().is_none_or(|hold| hold.cause != Cause::Excepted)
        };
        for stored in assessments.iter().filter(is_wanted).map(|assessment| assessment.stored) {
            let ids = index.check_of(stored).and_then(|check| check.annotations.get(keys::OBJECTED_LINES));
            by_scan
                .entry(scan_name(stored))
                .or_default()
                .extend(ids.into_iter().flat_map(|ids| ids.split(',')));
        }
        Self(by_scan)
    }
}

/// The settings that one file would lose, or a doubt about them.
struct Loss {
    code: String,
    description: String,
    is_known: bool,
}

/// The hold, and the codes that would lift it.
pub fn hold(
    index: &Index,
    members: &Members,
    files: &NodeFiles,
    objected: &Objected,
    assessment: &Assessment,
) -> Option<(Hold, Vec<String>)> {
    let stored = assessment.stored;
    let mut written = BTreeMap::<String, (Vec<u8>, BTreeSet<&str>)>::new();
    for change in assessment.due() {
        for (path, contents) in replaced_files(change) {
            let (_, nodes) = written.entry(path).or_insert((contents, BTreeSet::new()));
            nodes.extend(members.reached_by(change).flat_map(|(_, nodes)| nodes));
        }
    }
    let none = BTreeSet::new();
    let objected = objected.0.get(scan_name(stored)).unwrap_or(&none);
    let (mut losses, mut silent) = (Vec::new(), BTreeSet::new());
    for (path, (contents, nodes)) in &written {
        let groups = files.groups(path);
        let answered: BTreeSet<&str> =
            groups.iter().flat_map(|group| &group.nodes).map(String::as_str).collect();
        silent.extend(nodes.difference(&answered).copied());
        losses.extend(loss_in(files, path, contents, nodes, objected));
    }
    if !silent.is_empty() {
        losses.push(Loss {
            code: code(silent.iter().copied()),
            description: format!(
                "it may drop settings on {}, where no agent has said what the files hold",
                some_of(silent.iter().copied())
            ),
            is_known: false,
        });
    }

    let suite = index.world.suites.iter().find(|suite| name(*suite) == suite_name(stored));
    let lists = [Some(stored.annotations()), suite.map(ResourceExt::annotations)];
    let lists = lists.into_iter().flatten().filter_map(|annotations| annotations.get(keys::ACCEPT_LOSS));
    let accepted: BTreeSet<_> = lists.flat_map(|list| list.split(',')).map(str::trim).collect();
    let open: Vec<_> = losses.iter().filter(|loss| !accepted.contains(loss.code.as_str())).collect();
    if open.is_empty() {
        return None;
    }
    let descriptions: Vec<_> = open.iter().map(|loss| loss.description.as_str()).collect();
    // The annotation is replaced whole, so the command repeats what is accepted already.
    let codes: Vec<_> = losses.iter().map(|loss| loss.code.clone()).collect();
    let message = format!(
        "{}. Move what you need out of the file, or accept the loss: \
         kubectl annotate --overwrite -n {} complianceremediation/{} {}={}",
        stanchion_model::clip(descriptions.join("; "), MESSAGE_BYTES),
        index.world.namespace,
        name(stored),
        keys::ACCEPT_LOSS,
        codes.join(",")
    );
    let cause = if open.iter().any(|loss| loss.is_known) { Cause::Loss } else { Cause::FilesUnread };
    Some((Hold { cause, message }, codes))
}

fn loss_in(
    files: &NodeFiles,
    path: &str,
    contents: &[u8],
    nodes: &BTreeSet<&str>,
    objected: &BTreeSet<&str>,
) -> Option<Loss> {
    let kept = line_digests(contents);
    let (mut seen, mut is_known) = (BTreeSet::from([path]), false);
    // Nodes whose files differ may still lose the same lines.
    let mut nodes_by_loss = BTreeMap::<String, BTreeSet<&str>>::new();
    for group in files.groups(path) {
        let reached: Vec<_> =
            group.nodes.iter().map(String::as_str).filter(|node| nodes.contains(node)).collect();
        let what = match &group.state {
            _ if reached.is_empty() => continue,
            FileState::Absent => continue,
            FileState::Unreadable(problem) => {
                seen.extend(&reached);
                format!("unknown lines ({problem})")
            }
            FileState::Present { lines, .. } => {
                let mut lost = Vec::new();
                for (number, line) in (1..).zip(lines) {
                    let is_kept = line.proposed.as_ref().is_some_and(|digest| kept.contains(digest));
                    if let Some(id) = line.site_id.as_deref().filter(|id| !is_kept && !objected.contains(id))
                    {
                        seen.insert(id);
                        lost.push((number, line.text.trim()));
                    }
                }
                if lost.is_empty() {
                    continue;
                }
                is_known = true;
                name_lines(&lost)
            }
        };
        nodes_by_loss.entry(what).or_default().extend(reached);
    }
    let describe = |(what, nodes): (&String, &BTreeSet<&str>)| {
        format!("on {} it would drop from {path}: {what}", some_of(nodes.iter().copied()))
    };
    let mut parts: Vec<_> = nodes_by_loss.iter().take(NAMED_GROUPS).map(describe).collect();
    if nodes_by_loss.len() > NAMED_GROUPS {
        parts.push("other nodes would lose other lines, which `stanchion plan` shows".into());
    }
    (!parts.is_empty()).then(|| Loss {
        code: code(seen.into_iter()),
        description: parts.join("; "),
        is_known,
    })
}

fn name_lines(lines: &[(usize, &str)]) -> String {
    let name_line = |&(number, text): &(usize, &str)| {
        format!("line {number} `{}`", stanchion_model::clip(text.into(), LINE_BYTES))
    };
    let mut named: Vec<_> = lines.iter().take(NAMED_LINES).map(name_line).collect();
    if lines.len() > NAMED_LINES {
        named.push(format!("and {} more, which `stanchion plan` shows", lines.len() - NAMED_LINES));
    }
    named.join(", ")
}

fn code<'t>(seen: impl Iterator<Item = &'t str>) -> String {
    short_digest(&seen.collect::<Vec<_>>().join("\n"))[..12].into()
}

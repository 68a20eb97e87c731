//! Formats the changes between runs or content versions for a terminal.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use stanchion_render::ContentChanges;
use stanchion_report::{ChangeKind, Changes, Status, some_of};
use stanchion_scap::short_id;

use crate::terminal::{BOLD, DIM, Escaped};

const NAMES_SHOWN: usize = 5;

pub fn write_run_changes(scans: &BTreeMap<String, Changes>, out: &mut dyn Write) -> io::Result<()> {
    if scans.values().all(|changes| changes.rules.is_empty()) {
        return writeln!(out, "No result changed.");
    }
    for (scan, changes) in scans {
        for group in changes.rules.chunk_by(|a, b| a.kind == b.kind) {
            let style = match group[0].kind {
                ChangeKind::NewFailure => AnsiColor::Red.on_default().bold(),
                ChangeKind::Fixed => AnsiColor::Green.on_default().bold(),
                _ => BOLD,
            };
            let place = if scans.len() > 1 { format!(" in {scan}") } else { String::new() };
            write_heading(style, &format!("{}{place}", group[0].kind.heading()), group.len(), out)?;
            for change in group {
                let [before, after] = [change.before, change.after]
                    .map(|status| status.as_ref().map_or("absent".into(), Status::to_string).to_lowercase());
                let (id, title) = (Escaped(short_id(&change.id)), Escaped(&change.title));
                writeln!(out, "  {BOLD}{id}{BOLD:#}  {title}")?;
                let targets = Escaped(some_of(&change.targets, NAMES_SHOWN));
                let severity = change.severity;
                writeln!(out, "    {DIM}{before} -> {after}, {severity} severity, on {targets}{DIM:#}")?;
                change.objects.iter().try_for_each(|object| writeln!(out, "    {}", Escaped(object)))?;
            }
            writeln!(out)?;
        }
    }
    Ok(())
}

pub fn write_content_changes(changes: &ContentChanges, out: &mut dyn Write) -> io::Result<()> {
    let named = |ids: &[String]| Vec::from_iter(ids.iter().map(|id| short_id(id).to_owned()));
    let titled = |rules: &BTreeMap<String, String>| {
        rules.iter().map(|(id, title)| format!("{}  {title}", short_id(id))).collect()
    };
    let fix_line = |(id, under): (_, &Vec<_>)| format!("{id}  under {}", some_of(&named(under), NAMES_SHOWN));
    let fixes = changes.outdated_fixes.iter().map(fix_line);
    let lists: [(_, Vec<String>); 5] = [
        ("Profiles added", named(&changes.added_profiles)),
        ("Profiles removed", named(&changes.removed_profiles)),
        ("Rules added", titled(&changes.added_rules)),
        ("Rules removed", titled(&changes.removed_rules)),
        ("Fixes that would turn Outdated where they are applied", fixes.collect()),
    ];
    for (name, lines) in lists.iter().filter(|(_, lines)| !lines.is_empty()) {
        write_heading(BOLD, name, lines.len(), out)?;
        lines.iter().try_for_each(|line| writeln!(out, "  {}", Escaped(line)))?;
        writeln!(out)?;
    }
    let [before, after] = changes.versions.each_ref().map(Escaped);
    let (added, removed) = (changes.added_rules.len(), changes.removed_rules.len());
    let outdated = changes.outdated_fixes.len();
    writeln!(
        out,
        "From {before} to {after}: rules added {added}, rules removed {removed}, fixes changed {outdated}"
    )
}

fn write_heading(style: Style, text: &str, count: usize, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{style}{} ({count}){style:#}", Escaped(text))
}

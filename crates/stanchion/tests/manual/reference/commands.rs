//! The page of commands, from the help that clap prints for each.

use std::process::Command;

use stanchion_testkit::run;

use super::{prose, table};
use crate::cluster::BINARY;

/// A flag that this many commands describe in the same words is described once.
const COMMON_FROM: usize = 5;
/// clap indents an entry by less than this, and the further lines of its description by at least this.
const DESCRIPTION_INDENT: &str = "          ";

#[derive(Default)]
struct Help {
    name: String,
    usage: String,
    paragraphs: String,
    examples: String,
    subcommands: Vec<[String; 2]>,
    flags: Vec<[String; 2]>,
}

fn parse(name: &str, text: &str) -> Help {
    let (mut help, mut section) = (Help { name: name.to_owned(), ..Help::default() }, "");
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if let Some(usage) = line.strip_prefix("Usage: ") {
            (section, help.usage) = ("Usage", usage.to_owned());
        } else if !line.starts_with(' ') {
            match line.strip_suffix(':') {
                Some(heading) => section = heading,
                // Only the summary, which comes first, lacks its full stop.
                None if section.is_empty() && help.paragraphs.is_empty() => {
                    help.paragraphs = format!("\n{}.\n", prose(line.trim_end_matches('.')));
                }
                None => help.paragraphs += &format!("{}\n", prose(line)),
            }
        } else if section == "Usage" {
            help.usage += &format!("\n{}", line.trim());
        } else if section.starts_with("Example") {
            help.examples += &format!("{}\n", line.trim());
        } else {
            let entries = if section == "Commands" { &mut help.subcommands } else { &mut help.flags };
            if line.starts_with(DESCRIPTION_INDENT) {
                let [_, description] = entries.last_mut().unwrap();
                *description = format!("{description} {}", line.trim()).trim().to_owned();
            } else {
                let (name, description) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
                entries.push([name.to_owned(), description.trim().to_owned()]);
            }
        }
    }
    help.subcommands.retain(|[name, _]| name != "help");
    help.flags.retain(|[name, _]| name != "-h, --help");
    help.flags.iter_mut().for_each(|[name, _]| *name = format!("`{name}`"));
    help
}

/// Adds a command and then, depth first, its subcommands.
fn collect(name: &str, all: &mut Vec<Help>) {
    let text = run(Command::new(BINARY).env_clear().args(name.split(' ').skip(1)).arg("--help")).ok();
    let help = parse(name, &text);
    let below: Vec<_> = help.subcommands.iter().map(|[word, _]| format!("{name} {word}")).collect();
    all.push(help);
    below.iter().for_each(|name| collect(name, all));
}

pub fn page() -> String {
    let mut all = Vec::new();
    collect("stanchion", &mut all);
    let is_common = |flag: &[String; 2]| {
        flag[0].starts_with("`-")
            && all.iter().filter(|help| help.flags.contains(flag)).count() >= COMMON_FROM
    };
    let mut common_flags = Vec::new();
    let mut page = "# Commands\n\nEvery command prints its part of this page with `--help`.\n".to_owned();
    for help in &all {
        page += &format!("\n## {}\n{}\n```text\n{}\n```\n", help.name, help.paragraphs, help.usage);
        if !help.subcommands.is_empty() {
            let link = |[word, description]: &[String; 2]| {
                [format!("[`{word}`](#{}-{word})", help.name.replace(' ', "-")), description.clone()]
            };
            page += &table(["Command", "Purpose"], &help.subcommands.iter().map(link).collect::<Vec<_>>());
        }
        let (common, own): (Vec<_>, Vec<_>) = help.flags.iter().cloned().partition(is_common);
        if !own.is_empty() {
            page += &table(["Argument", "Meaning"], &own);
        }
        if !common.is_empty() {
            let names: Vec<_> = common.iter().map(|[name, _]| name.as_str()).collect();
            page += &format!("\nIt takes the [common flags](#common-flags) {}.\n", names.join(", "));
        }
        if !help.examples.is_empty() {
            page += &format!("\n```sh\n{}```\n", help.examples);
        }
        common_flags.extend(common);
    }
    common_flags.sort();
    common_flags.dedup();
    page + "\n## Common flags\n" + &table(["Flag", "Meaning"], &common_flags)
}

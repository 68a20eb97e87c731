//! `completion`: scripts for shells, and answers for kubectl, which completes a plugin by asking it.

use clap::Command;
use clap_complete::Shell;

use crate::terminal;

// kubectl's completion directives, which say whether the shell should also offer file names.
const WITH_FILES: u8 = 0;
const WITHOUT_FILES: u8 = 4;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stanchion completion bash > /etc/bash_completion.d/stanchion")]
pub struct Args {
    #[arg(required_unless_present = "suggest", ignore_case = true)]
    shell: Option<Shell>,
    #[arg(long, hide = true)]
    suggest: bool,
    /// What has been typed; the last word is unfinished.
    #[arg(last = true, hide = true)]
    words: Vec<String>,
}

pub fn run(args: Args, mut command: Command) -> anyhow::Result<()> {
    if let Some(shell) = args.shell {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, "stanchion", &mut script);
        return terminal::print_bytes(&script);
    }
    command.build();
    let found = suggestions(&command, &args.words);
    let directive = if found.is_empty() { WITH_FILES } else { WITHOUT_FILES };
    found.into_iter().chain([format!(":{directive}")]).try_for_each(terminal::print_line)
}

/// Lists the subcommands, flags or flag values that could complete the last word.
fn suggestions(root: &Command, words: &[String]) -> Vec<String> {
    let (unfinished, typed) = words.split_last().map_or(("", words), |(last, typed)| (last.as_str(), typed));
    let command = typed.iter().fold(root, |command, word| command.find_subcommand(word).unwrap_or(command));
    let flags = || command.get_arguments().filter(|flag| !flag.is_hide_set());
    let spellings = |flag: &clap::Arg| {
        [flag.get_long().map(|long| format!("--{long}")), flag.get_short().map(|short| format!("-{short}"))]
    };
    let flag_before = flags().find(|flag| {
        flag.get_action().takes_values()
            && spellings(flag).iter().flatten().any(|spelling| Some(spelling) == typed.last())
    });
    let all: Vec<String> = match flag_before {
        Some(flag) => flag.get_possible_values().iter().map(|value| value.get_name().into()).collect(),
        None if unfinished.starts_with('-') => {
            flags().filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
        }
        None => {
            let shown = |subcommand: &&Command| {
                !subcommand.is_hide_set() && !super::NOT_FOR_A_PLUGIN.contains(&subcommand.get_name())
            };
            command.get_subcommands().filter(shown).map(|subcommand| subcommand.get_name().into()).collect()
        }
    };
    all.into_iter().filter(|word| word.starts_with(unfinished)).collect()
}

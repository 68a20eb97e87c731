//! `completion`: scripts for shells, and answers for kubectl, which completes a plugin by asking it.

use std::process::ExitCode;

use clap::Command;
use clap_complete::Shell;

use crate::terminal;

/// In the last line of an answer: whether the shell should go on to offer file names.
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

pub fn run(args: Args, mut command: Command) -> anyhow::Result<ExitCode> {
    let mut text = Vec::new();
    match args.shell {
        Some(shell) => clap_complete::generate(shell, &mut command, "stanchion", &mut text),
        None => {
            command.build();
            let found = suggestions(&command, &args.words);
            let ending = if found.is_empty() { WITH_FILES } else { WITHOUT_FILES };
            text = found
                .into_iter()
                .chain([format!(":{ending}")])
                .map(|line| line + "\n")
                .collect::<String>()
                .into();
        }
    }
    terminal::print(|out| out.write_all(&text))?;
    Ok(ExitCode::SUCCESS)
}

fn suggestions(root: &Command, words: &[String]) -> Vec<String> {
    let (unfinished, typed) = words.split_last().map_or(("", words), |(last, typed)| (last.as_str(), typed));
    let command = typed.iter().fold(root, |command, word| command.find_subcommand(word).unwrap_or(command));
    let flags = || command.get_arguments().filter(|flag| !flag.is_hide_set());
    let spellings = |flag: &clap::Arg| {
        [flag.get_long().map(|it| format!("--{it}")), flag.get_short().map(|it| format!("-{it}"))]
    };
    let awaiting = flags().find(|flag| {
        flag.get_action().takes_values()
            && spellings(flag).iter().flatten().any(|it| Some(it) == typed.last())
    });
    let all: Vec<String> = match awaiting {
        Some(flag) => flag.get_possible_values().iter().map(|value| value.get_name().into()).collect(),
        None if unfinished.starts_with('-') => {
            flags().filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
        }
        None => {
            let shown =
                |it: &&Command| !it.is_hide_set() && !super::NOT_FOR_A_PLUGIN.contains(&it.get_name());
            command.get_subcommands().filter(shown).map(|it| it.get_name().into()).collect()
        }
    };
    all.into_iter().filter(|word| word.starts_with(unfinished)).collect()
}

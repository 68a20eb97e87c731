//! What modprobe does when the kernel asks for a module.

use super::{setting_line, standard_folders};
use crate::error::Result;
use crate::files::{Root, drop_ins, glob};

/// Returns the line that says whether a module is `blocked` or `loadable`, or nothing if it is not
/// configured.
pub(super) fn setting(root: &Root, module: &str) -> Result<String> {
    let wanted = underscored(module);
    let (mut install, mut softdep) = (None, None);
    for path in drop_ins(root, &standard_folders("modprobe.d"))?.values() {
        for (number, text) in logical_lines(&root.read_or_empty(path)?) {
            let words: Vec<_> = text.split([' ', '\t']).filter(|word| !word.is_empty()).collect();
            let [command, pattern, rest @ ..] = &words[..] else { continue };
            if rest.is_empty() || !glob::matches(&underscored(pattern), &wanted) {
                continue;
            }
            // For each command, the first line about a module wins.
            let source = format!("{path}:{number}");
            match *command {
                "install" if install.is_none() => install = Some((does_nothing(rest), source)),
                "softdep" if softdep.is_none() => softdep = Some((names_a_dependency(rest), source)),
                _ => {}
            }
        }
    }
    // modprobe ignores the `install` line of a module that has soft dependencies.
    Ok(match (install, softdep) {
        (_, Some((true, source))) | (Some((false, source)), _) => setting_line(module, "loadable", &source),
        (Some((true, source)), _) => setting_line(module, "blocked", &source),
        (None, _) => String::new(),
    })
}

/// Replaces dashes with underscores as modprobe does, except inside a pattern's brackets.
fn underscored(name: &str) -> String {
    let mut in_brackets = false;
    let convert = |character| {
        in_brackets = character == '[' || (in_brackets && character != ']');
        if character == '-' && !in_brackets { '_' } else { character }
    };
    name.chars().map(convert).collect()
}

/// Returns each line with its number. A backslash joins two lines, and is dropped anywhere else.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let (mut lines, mut number, mut characters) = (Vec::new(), 1, text.chars());
    let mut current = (number, String::new());
    while let Some(character) = characters.next() {
        match character {
            '\n' => {
                number += 1;
                lines.push(std::mem::replace(&mut current, (number, String::new())));
            }
            '\\' => match characters.next() {
                Some('\n') => number += 1,
                escaped => current.1.extend(escaped),
            },
            plain => current.1.push(plain),
        }
    }
    lines.push(current);
    lines
}

/// Whether a shell command is known to end without loading anything.
fn does_nothing(command: &[&str]) -> bool {
    let words = command.iter().map(|word| word.trim_end()).take_while(|word| !word.starts_with('#'));
    match words.filter(|word| !word.is_empty()).collect::<Vec<_>>()[..] {
        ["exit", status] => status.parse::<u8>().is_ok(),
        [program] => {
            let name = program.strip_prefix("/usr/bin/").or(program.strip_prefix("/bin/")).unwrap_or(program);
            matches!(name, "true" | "false" | ":" | "exit")
        }
        _ => false,
    }
}

/// Whether the words of a `softdep` line name any module after `pre:` or `post:`.
fn names_a_dependency(words: &[&str]) -> bool {
    let is_heading = |word: &&str| matches!(*word, "pre:" | "post:");
    words.iter().copied().skip_while(|word| !is_heading(word)).any(|word| !is_heading(&word))
}

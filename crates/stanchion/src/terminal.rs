//! Writing for a person, or for a pipe that may close.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::Context;

/// Shows untrusted text with its control characters spelled out, so that it can neither move the
/// cursor nor pass for another line of ours.
pub struct Plain<T>(pub T);

impl<T: Display> Display for Plain<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let reorders = |character| matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let mut shown = String::new();
        for character in self.0.to_string().chars() {
            match character {
                '\t' => shown.push(' '),
                _ if character.is_control() || reorders(character) => {
                    shown.extend(character.escape_default())
                }
                _ => shown.push(character),
            }
        }
        out.pad(&shown)
    }
}

/// Writes to standard output. A reader that has seen enough, like `head`, is no failure.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// As [`print`], keeping styles only on a terminal that wants them.
pub fn print_styled(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let choice = anstream::AutoStream::choice(&io::stdout());
    print(|out| {
        let mut styled = anstream::AutoStream::new(Vec::new(), choice);
        write(&mut styled)?;
        out.write_all(&styled.into_inner())
    })
}

pub fn complain(problem: impl Display) {
    for (index, line) in problem.to_string().lines().enumerate() {
        // With standard error gone there is nobody left to tell.
        let _ = writeln!(io::stderr(), "{}{}", if index == 0 { "stanchion: " } else { "  " }, Plain(line));
    }
}

pub fn warn(warning: impl Display) {
    complain(format_args!("warning: {}", Plain(warning)));
}

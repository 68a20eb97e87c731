//! Writing for a person, or for a pipe that may close.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::Context;
use serde::Serialize;

pub const BOLD: anstyle::Style = anstyle::Style::new().bold();
pub const DIM: anstyle::Style = anstyle::Style::new().dimmed();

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
    let text = styled(write)?;
    print(|out| out.write_all(&text))
}

fn styled(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Vec<u8>> {
    let mut styled = anstream::AutoStream::new(Vec::new(), anstream::AutoStream::choice(&io::stdout()));
    write(&mut styled)?;
    Ok(styled.into_inner())
}

pub fn write_json(data: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, data)?;
    writeln!(out)
}

/// The values of `-o` for a command that prints a table.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Style {
    Table,
    Json,
    Yaml,
}

impl Style {
    pub fn render(
        self,
        data: &impl Serialize,
        table: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<Vec<u8>> {
        Ok(match self {
            Self::Table => styled(table)?,
            Self::Json => (serde_json::to_string_pretty(data)? + "\n").into(),
            Self::Yaml => serde_saphyr::to_string(data)?.into(),
        })
    }

    pub fn print(
        self,
        data: &impl Serialize,
        table: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let text = self.render(data, table)?;
        print(|out| out.write_all(&text))
    }
}

/// Columns as kubectl sets them. The cells may be untrusted.
pub fn table<const N: usize>(header: [&str; N], rows: &[[String; N]], out: &mut dyn Write) -> io::Result<()> {
    let rows = rows.iter().map(|row| row.each_ref().map(|cell| Plain(cell).to_string()));
    let lines: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0)
    });
    for (index, line) in lines.iter().enumerate() {
        let padded = line
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 3 - cell.chars().count()));
        let style = if index == 0 { BOLD } else { anstyle::Style::new() };
        writeln!(out, "{style}{}{style:#}", padded.collect::<String>().trim_end())?;
    }
    Ok(())
}

pub fn complain(problem: impl Display) {
    for (index, line) in stanchion_model::redact::message(&problem.to_string()).lines().enumerate() {
        // With standard error gone there is nobody left to tell.
        let _ = writeln!(io::stderr(), "{}{}", if index == 0 { "stanchion: " } else { "  " }, Plain(line));
    }
}

pub fn warn(warning: impl Display) {
    complain(format_args!("warning: {}", Plain(warning)));
}

//! Writes text, tables and warnings to standard output and standard error.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::Context;
use serde::Serialize;

pub const BOLD: anstyle::Style = anstyle::Style::new().bold();
pub const DIM: anstyle::Style = anstyle::Style::new().dimmed();

/// Displays untrusted text with control characters escaped, so it cannot move the cursor or forge a line.
pub struct Escaped<T>(pub T);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let is_bidi_control =
            |character| matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let mut shown = String::new();
        for character in self.0.to_string().chars() {
            match character {
                '\t' => shown.push(' '),
                _ if character.is_control() || is_bidi_control(character) => {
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

pub fn print_bytes(bytes: &[u8]) -> anyhow::Result<()> {
    print(|out| out.write_all(bytes))
}

/// Prints one line, with its control characters escaped.
pub fn print_line(line: impl Display) -> anyhow::Result<()> {
    print(|out| writeln!(out, "{}", Escaped(line)))
}

/// Like [`print`], but strips colours unless the terminal supports them.
pub fn print_styled(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    print_bytes(&render_styled(write)?)
}

fn render_styled(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Vec<u8>> {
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
pub enum OutputFormat {
    Table,
    Json,
    Yaml,
}

impl OutputFormat {
    /// Serializes `data` as JSON or YAML, or calls `table` to draw it.
    pub fn render(
        self,
        data: &impl Serialize,
        table: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<Vec<u8>> {
        Ok(match self {
            Self::Table => render_styled(table)?,
            Self::Json => (serde_json::to_string_pretty(data)? + "\n").into(),
            Self::Yaml => serde_saphyr::to_string(data)?.into(),
        })
    }

    pub fn print(
        self,
        data: &impl Serialize,
        table: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        print_bytes(&self.render(data, table)?)
    }
}

/// Writes aligned columns, as kubectl does, and escapes each cell.
pub fn write_table<const N: usize>(
    header: [&str; N],
    rows: &[[String; N]],
    out: &mut dyn Write,
) -> io::Result<()> {
    let rows = rows.iter().map(|row| row.each_ref().map(|cell| Escaped(cell).to_string()));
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

/// Writes a message to standard error, with secrets redacted.
pub fn print_notice(problem: impl Display) {
    for (index, line) in stanchion_model::redact::message(&problem.to_string()).lines().enumerate() {
        // A failure to write to standard error cannot be reported anywhere.
        let _ = writeln!(io::stderr(), "{}{}", if index == 0 { "stanchion: " } else { "  " }, Escaped(line));
    }
}

pub fn warn(warning: impl Display) {
    print_notice(format_args!("warning: {}", Escaped(warning)));
}

//! Writes CSV that is safe to open in a spreadsheet, with a row for each finding.

use std::io::{self, Write};

use itertools::Itertools;

use crate::{Assessment, words};

/// Add new columns only at the end, because readers may rely on their positions.
const COLUMNS: &str =
    "scan target rule check title severity result exception evidence controls fix fix_state finished";
/// This stays under Excel's limit of 32,767 UTF-16 units in a cell.
const MAX_CELL_BYTES: usize = 32_000;

pub fn write(assessment: &Assessment, out: &mut dyn Write) -> io::Result<()> {
    let mut rows = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(out);
    rows.write_record(COLUMNS.split(' ')).map_err(as_io)?;
    for (scan, report) in assessment.reports() {
        for finding in &report.findings {
            let rule = scan.rules.get(&finding.id);
            let fixes = || rule.into_iter().flat_map(|rule| &rule.fixes);
            let row: [&str; _] = [
                &scan.name,
                report.target.label(),
                &finding.id,
                finding.check.as_deref().unwrap_or_default(),
                &finding.title,
                finding.severity.as_str(),
                finding.result.as_str(),
                &finding.exception.as_ref().map(words::excepted).unwrap_or_default(),
                &words::explanation(finding).join("\n"),
                &words::controls(rule).join("; "),
                &fixes().map(|fix| fix.name.as_str()).join("; "),
                &fixes().filter_map(|fix| fix.state.as_deref()).join("; "),
                &format!("{:.0}", report.finished),
            ];
            rows.write_record(row.map(cell)).map_err(as_io)?;
        }
    }
    rows.flush()
}

/// Converts a CSV error and keeps its I/O kind, so that the caller can recognise a closed pipe.
fn as_io(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

/// Makes text safe for a spreadsheet: it cannot start a formula, hold control characters or exceed a cell's
/// size.
fn cell(text: &str) -> String {
    let mut cell = String::with_capacity(text.len() + 1);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        cell.push('\'');
    }
    let is_kept = |character: char| !character.is_control() || matches!(character, '\n' | '\t');
    cell.extend(text.chars().map(|c| if is_kept(c) { c } else { char::REPLACEMENT_CHARACTER }));
    if cell.len() > MAX_CELL_BYTES {
        cell.truncate(cell.floor_char_boundary(MAX_CELL_BYTES));
        cell.push_str("… (cut; -o json has the rest)");
    }
    cell
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_never_a_formula_or_an_escape_sequence() {
        for (text, expected) in [
            ("=1+1", "'=1+1"),
            ("\t @SUM(A1)", "'\t @SUM(A1)"),
            ("-2", "'-2"),
            ("a=\x1b[2J", "a=\u{fffd}[2J"),
        ] {
            assert_eq!(cell(text), expected);
        }
        assert!(cell(&"é".repeat(40_000)).len() < 32_767);
    }
}

//! How a scan's findings leave the program, whatever was scanned.

use stanchion_findings::Report;

use super::table;
use crate::terminal;

#[derive(clap::Args)]
pub struct Output {
    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

impl Output {
    /// Whether anything will show [`Report::rules`] and the content's digest, which take time to work out.
    pub fn wants_details(&self) -> bool {
        self.output != Format::Table
    }

    /// Prints the findings and the warnings.
    pub fn write(&self, report: &Report) -> anyhow::Result<()> {
        match self.output {
            Format::Table => terminal::print_styled(|out| table::write(report, out))?,
            Format::Json => terminal::print(|out| {
                serde_json::to_writer_pretty(&mut *out, report)?;
                writeln!(out)
            })?,
        }
        report.warnings.iter().for_each(terminal::warn);
        Ok(())
    }
}

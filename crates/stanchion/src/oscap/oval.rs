use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use stanchion_oval::{Bindings, Definitions, Detail, Evaluation};
use stanchion_scap::{Content, Element, read_document};

use super::Common;
use crate::output_file::{keep_inputs_safe, write_file};
use crate::scan::Spinner;
use crate::terminal::{self, Plain};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Evaluate definitions on this host, or on the directory in OSCAP_PROBE_ROOT
    #[command(after_help = "Example:\n  stanchion oval eval --results results.xml definitions.xml")]
    Eval(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// OVAL definitions, or a source data stream
    input: PathBuf,
    /// Evaluate only this definition
    #[arg(long, value_name = "ID")]
    id: Option<String>,
    /// An OVAL variables file, with values for external variables
    #[arg(long, value_name = "FILE")]
    variables: Option<PathBuf>,
    /// Write OVAL results
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// Keep nothing that was collected in the results
    #[arg(long)]
    without_syschar: bool,
    /// The OVAL component of a data stream, by the id of its component-ref
    #[arg(long, value_name = "ID")]
    oval_id: Option<String>,
    #[command(flatten)]
    common: Common,
}

/// Like OpenSCAP, this exits with 0 whatever the definitions come to.
pub fn run(Command::Eval(args): Command) -> anyhow::Result<ExitCode> {
    keep_inputs_safe([args.input.as_path()].into_iter().chain(args.variables.as_deref()), &args.results)?;
    let content = super::open(&args.input, args.common.locator())?;
    let definitions = Definitions::new(document(&content, args.oval_id.as_deref())?)?;
    let wanted: Vec<_> = match &args.id {
        Some(id) => vec![
            definitions
                .get(id)
                .with_context(|| format!("{} has no definition {id}", args.input.display()))?,
        ],
        None => definitions.all().collect(),
    };
    let bindings = args.variables.as_deref().map(read_variables).transpose()?.unwrap_or_default();
    let (system, spinner) = (super::target()?.system, Spinner::start());
    spinner.follow(system.progress());
    let probes = system.probes();
    let evaluation = Evaluation::run(&definitions, &wanted, &bindings, &probes, jiff::Timestamp::now())?;
    drop(spinner);
    terminal::print(|out| {
        wanted.iter().try_for_each(|one| {
            writeln!(out, "Definition {}: {}", Plain(one.id), evaluation.outcome(one.id))
        })?;
        writeln!(out, "Evaluation done.")
    })?;
    let problems =
        wanted.iter().flat_map(|one| evaluation.evidence(one.id, true)).filter_map(|test| test.problem);
    problems
        .chain(probes.warnings())
        .collect::<std::collections::BTreeSet<_>>()
        .iter()
        .for_each(terminal::warn);
    if let Some(path) = &args.results {
        let detail = if args.without_syschar { Detail::WithoutItems } else { Detail::Full };
        write_file(path, |out| evaluation.write_results(&probes.system_info(), detail, out))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn document<'c>(content: &'c Content, id: Option<&str>) -> anyhow::Result<Element<'c>> {
    let mut components = content.references("checks").into_iter().filter_map(|r| content.component(r).ok());
    Ok(match id {
        Some(id) => content.listed("checks", id)?,
        None => components.find(|root| root.name() == "oval_definitions").unwrap_or(content.root()),
    })
}

fn read_variables(path: &Path) -> anyhow::Result<Bindings> {
    let document = read_document(path)?;
    let root = document.root();
    if root.name() != "oval_variables" {
        bail!(root.error(format!("expected OVAL variables, found <{}>", root.name())));
    }
    let binding = |variable: Element| {
        Ok((
            variable.required("id")?.to_owned(),
            variable.named("value").map(|value| value.text().into()).collect(),
        ))
    };
    root.named("variables").flat_map(Element::children).map(binding).collect()
}

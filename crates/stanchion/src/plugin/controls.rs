//! `controls`: which rules of a profile serve which controls.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::ensure;
use kube::ResourceExt;

use super::rules::{PROFILES, selected};
use crate::connect::{ClusterArgs, block_on};
use crate::objects::Named;
use crate::terminal::{self, Style};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stanchion controls profile ocp4-cis -b NIST-800-53")]
pub struct Args {
    /// profile or tailoredprofile; or KIND/NAME
    kind: String,
    /// The object's name
    name: Option<String>,
    /// Only this standard
    #[arg(short, long, value_name = "STANDARD", default_value = "all")]
    benchmark: String,
    /// How to print the controls
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Style,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let named = Named::parse(&args.kind, args.name.as_deref(), &PROFILES)?;
    let rules = block_on(async { selected(&args.cluster.connect().await?, &named).await })?.rules;
    let mut standards: BTreeMap<String, BTreeMap<String, Vec<String>>> = BTreeMap::new();
    for rule in &rules {
        for (standard, controls) in stanchion_render::standards::annotated_controls(rule.annotations()) {
            let known = standards.entry(standard).or_default();
            controls.into_iter().for_each(|control| known.entry(control).or_default().push(rule.name_any()));
        }
    }
    if !args.benchmark.eq_ignore_ascii_case("all") {
        let known = standards.keys().cloned().collect::<Vec<_>>().join(", ");
        // Rules have STIG's controls under two names.
        let wanted = if args.benchmark.eq_ignore_ascii_case("STIGID") { "STIG" } else { &args.benchmark };
        standards.retain(|standard, _| standard.eq_ignore_ascii_case(wanted));
        ensure!(
            !standards.is_empty(),
            "no rule of {} names {wanted}; its standards are: {known}",
            named.name
        );
    }
    let mut rows = Vec::new();
    for (standard, controls) in &standards {
        let mut controls: Vec<_> = controls.iter().collect();
        controls.sort_by_cached_key(|(control, _)| stanchion_report::natural_sort_key(control));
        for (control, rules) in controls {
            rows.extend(rules.iter().map(|rule| [standard.clone(), control.clone(), rule.clone()]));
        }
    }
    args.output.print(&standards, |out| terminal::table(["FRAMEWORK", "CONTROLS", "RULES"], &rows, out))?;
    Ok(ExitCode::SUCCESS)
}

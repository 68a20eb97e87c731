//! `controls`: which rules of a profile serve which controls.

use std::collections::BTreeMap;

use anyhow::ensure;
use itertools::Itertools;
use kube::ResourceExt;
use stanchion_report::natural_sort_key;

use super::rules::{PROFILES, selected_rules};
use crate::connect::ClusterArgs;
use crate::objects::ObjectName;
use crate::terminal::{self, OutputFormat};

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
    output: OutputFormat,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let subject = ObjectName::parse(&args.kind, args.name.as_deref(), &PROFILES)?;
    let rules = args.cluster.with_client(async |client| selected_rules(&client, &subject).await)?.rules;
    let mut standards: BTreeMap<String, BTreeMap<String, Vec<String>>> = BTreeMap::new();
    for rule in &rules {
        for (standard, controls) in stanchion_render::standards::annotated_controls(rule.annotations()) {
            let known = standards.entry(standard).or_default();
            controls.into_iter().for_each(|control| known.entry(control).or_default().push(rule.name_any()));
        }
    }
    if !args.benchmark.eq_ignore_ascii_case("all") {
        let known = standards.keys().join(", ");
        // STIGID is another name for STIG.
        let wanted = if args.benchmark.eq_ignore_ascii_case("STIGID") { "STIG" } else { &args.benchmark };
        standards.retain(|standard, _| standard.eq_ignore_ascii_case(wanted));
        let profile = &subject.name;
        ensure!(!standards.is_empty(), "no rule of {profile} names {wanted}; its standards are: {known}");
    }
    let mut rows = Vec::new();
    for (standard, controls) in &standards {
        for (control, rules) in controls.iter().sorted_by_cached_key(|(control, _)| natural_sort_key(control))
        {
            rows.extend(rules.iter().map(|rule| [standard.clone(), control.clone(), rule.clone()]));
        }
    }
    args.output.print(&standards, |out| terminal::write_table(["FRAMEWORK", "CONTROLS", "RULES"], &rows, out))
}

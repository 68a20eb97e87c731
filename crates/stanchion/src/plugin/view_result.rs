//! `view-result`: all that is known about one check result.

use kube::{Client, ResourceExt};
use serde::Serialize;
use stanchion_crds::*;
use stanchion_model::RuleInfo;
use stanchion_report::some_of;

use crate::connect::ClusterArgs;
use crate::objects::{self, Kind, ObjectName};
use crate::terminal::{self, OutputFormat};

/// Prose is wrapped at this many characters.
const WIDTH: usize = 90;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stanchion view-result ocp4-cis-audit-log-forwarding-enabled")]
pub struct Args {
    /// A ComplianceCheckResult, as NAME or ccr/NAME
    name: String,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: OutputFormat,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct View {
    name: String,
    title: String,
    status: CheckStatus,
    severity: String,
    evidence: Vec<Evidence>,
    /// The Rule's name, if the scan's content is also a bundle.
    rule: Option<String>,
    #[serde(flatten)]
    info: RuleInfo,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let name = match args.name.contains('/') {
        true => ObjectName::parse(&args.name, None, &[Kind::CheckResult])?.name,
        false => args.name,
    };
    let view = args.cluster.with_client(async |client| read_view(&client, name).await)?;
    args.output.print(&view, |out| terminal::write_table(["KEY", "VALUE"], &table_rows(&view), out))
}

async fn read_view(client: &Client, name: String) -> anyhow::Result<View> {
    let result: ComplianceCheckResult = objects::get(client, &name).await?;
    let scan = result.labels().get(keys::SCAN_NAME).map_or("", String::as_str);
    let mut info = stanchion_results::rule_info(&result, &objects::list_for_scan(client, scan).await?);
    info.instructions.clone_from(&result.instructions);
    let rule = if scan.is_empty() { None } else { find_rule(client, scan, &result.id).await? };
    if let Some(rule) = rule.as_ref().filter(|_| info.fixes.is_empty()) {
        let objects = super::fetch_fixes::fixes_with_defaults(client, rule).await?;
        info.fixes =
            objects.iter().map(|object| stanchion_render::readable(&rule.name_any(), object)).collect();
    }
    Ok(View {
        name,
        title: result.description.lines().next().unwrap_or_default().into(),
        status: result.status,
        severity: result.severity,
        evidence: result.evidence,
        rule: rule.map(|rule| rule.name_any()),
        info,
    })
}

/// Finds the check's Rule in the bundle that has the scan's content file, preferring the same image.
async fn find_rule(client: &Client, scan: &str, id: &str) -> anyhow::Result<Option<Rule>> {
    let Some(ComplianceScan { spec, .. }) = objects::find(client, scan).await? else { return Ok(None) };
    let bundles: Vec<ProfileBundle> = objects::list(client, "").await?;
    let with_same_file = bundles.iter().filter(|bundle| bundle.spec.content_file == spec.content);
    match with_same_file.min_by_key(|bundle| bundle.spec.content_image != spec.content_image) {
        Some(bundle) => objects::find(client, &names::child(&bundle.name_any(), id)).await,
        None => Ok(None),
    }
}

fn table_rows(view: &View) -> Vec<[String; 2]> {
    let (info, mut rows) = (&view.info, Vec::new());
    let mut add = |key: &str, text: &str| {
        let keys = [key].into_iter().chain(std::iter::repeat(""));
        rows.extend(keys.zip(text.lines()).map(|(key, line)| [key.to_owned(), line.to_owned()]));
    };
    let wrapped = |text: &str| textwrap::fill(text, textwrap::Options::new(WIDTH).break_words(false));
    let yes_or_no = |holds| if holds { "Yes" } else { "No" };
    add("title", &view.title);
    add("status", view.status.as_str());
    add("severity", &view.severity);
    for Evidence { status, nodes, node_count, findings, .. } in &view.evidence {
        let unnamed = *node_count - nodes.len() as i64;
        let more = if unnamed > 0 { format!(" and {unnamed} more") } else { String::new() };
        let place = (!nodes.is_empty()).then(|| format!("{status} on {}{more}", some_of(nodes, nodes.len())));
        // A line break in a node's text must not look like another finding.
        let lines = findings.iter().map(|finding| terminal::Escaped(finding).to_string());
        add("evidence", &place.into_iter().chain(lines).collect::<Vec<_>>().join("\n"));
    }
    add("description", &wrapped(&info.description));
    add("rationale", &wrapped(&info.rationale));
    add("instructions", &wrapped(&info.instructions));
    info.warnings.iter().for_each(|warning| add("warning", &wrapped(warning)));
    for (standard, controls) in &info.controls {
        add(&format!("{standard} Controls"), &wrapped(&controls.join(", ")));
    }
    add("Available Fix", yes_or_no(!info.fixes.is_empty()));
    for part in info.fixes.iter().flat_map(|fix| &fix.parts) {
        let text = format!("{}\n{}", part.title, textwrap::indent(&part.text, "  "));
        add("Fix Object", text.trim_start_matches('\n'));
    }
    add("Result Object Name", &view.name);
    add("Rule Object Name", view.rule.as_deref().unwrap_or_default());
    add("Remediation Created", yes_or_no(info.fixes.iter().any(|fix| fix.state.is_some())));
    for (fix, state) in info.fixes.iter().filter_map(|fix| Some((fix, fix.state.as_ref()?))) {
        add("Remediation Name", &fix.name);
        let problem = fix.problem.as_ref().map(|problem| format!("{state}: {problem}"));
        add("Remediation Status", problem.as_ref().unwrap_or(state));
    }
    rows
}

//! `stanchion scan`.

mod details;
mod job;
mod output;
mod rules;
mod table;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use stanchion_model::{Report, Severity, Target, TargetKind};
use stanchion_oval::Detail;
use stanchion_probes::System;
use stanchion_rules::{Exceptions, builtin};
use stanchion_scap::{Content, Plan, Profile, Request};
use stanchion_sources::Needs;

use self::rules::Rules;
use crate::output_file::keep_inputs_safe;
pub(crate) use details::{add_details, scap_report};
pub(crate) use job::{Job, Spinner, exit_code, root_system, why_nothing_applies};
pub(crate) use output::{assess, write_page};

const EXAMPLES: &str = "\
Examples:
  stanchion scan
  stanchion scan --cluster --exceptions exceptions.yaml
  helm template ./chart | stanchion scan --manifests - --fail-on high
  stanchion scan --content ssg-debian12-ds.xml --profile standard --report report.html
  stanchion scan --root /mnt/image --content ssg-rhcos4-ds.xml --profile moderate --results-arf arf.xml
  stanchion scan --cluster --content ssg-ocp4-ds.xml --profile cis -o json

Exit status: 0 if no rule failed, 2 if one failed or could not be decided, 1 if the scan could not run
or no rule applied.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A source data stream (also bzip2), an XCCDF file with its OVAL beside it, or an OVAL file. Or
    /// rule files in YAML, folders of them and `builtin`, for which it can be repeated
    #[arg(long, value_name = "PATH", default_value = builtin::NAME)]
    content: Vec<PathBuf>,
    /// Scan the system whose root is this directory, not this host
    #[arg(long, value_name = "DIR", conflicts_with = "cluster")]
    root: Option<PathBuf>,
    /// Scan the API resources of the current Kubernetes context, not this host
    #[arg(long)]
    cluster: bool,
    /// Scan the Kubernetes objects in these YAML or JSON files and folders; `-` is standard input
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["root", "cluster"])]
    manifests: Vec<PathBuf>,
    #[command(flatten)]
    job: Job,
    /// A variable's value, for CEL rules; can be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = variable)]
    values: Vec<(String, String)>,
    /// A file or folder of RuleExceptions; can be repeated
    #[arg(long, value_name = "PATH")]
    exceptions: Vec<PathBuf>,
    /// Exit with 2 only for rules of at least this severity: info, low, medium or high
    #[arg(long, value_name = "SEVERITY", default_value = "info", value_parser = severity)]
    fail_on: Severity,
    /// Exit with 0, and not 1, if no rule applies to the target
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    output: output::Output,
    /// The kubeconfig to use with --cluster
    #[arg(long, value_name = "FILE", requires = "cluster")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use with --cluster
    #[arg(long, value_name = "NAME", requires = "cluster")]
    context: Option<String>,
    /// How long to wait for each API request
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    request_timeout: Duration,
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    Ok(text.parse::<jiff::SignedDuration>().context("write it as 30s or 2m")?.try_into()?)
}

fn severity(text: &str) -> anyhow::Result<Severity> {
    let mut known = Severity::ALL.into_iter().filter(|it| *it != Severity::Unknown);
    known.find(|it| it.as_str().eq_ignore_ascii_case(text)).context("choose info, low, medium or high")
}

pub fn variable(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once('=').context("write it as var_name=value")?;
    Ok((name.replace('-', "_"), value.to_owned()))
}

impl Args {
    /// Refuses to write results over files that are being read.
    fn keep_safe<'p>(&'p self, inputs: impl Iterator<Item = &'p Path>) -> anyhow::Result<()> {
        keep_inputs_safe(inputs, self.job.result_files().chain(&self.output.report))
    }

    /// A rule of unknown severity could be of any, and so meets every gate.
    fn exit_code(&self, report: &Report) -> ExitCode {
        if !report.checked_anything() && !self.allow_empty {
            return ExitCode::FAILURE;
        }
        exit_code(
            report
                .findings
                .iter()
                .filter(|it| it.severity >= self.fail_on || it.severity == Severity::Unknown),
        )
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let exceptions = Exceptions::open(&args.exceptions, jiff::Timestamp::now())?;
    args.keep_safe(args.exceptions.iter().map(PathBuf::as_path))?;
    if !args.content.iter().all(|path| rules::are_rules(path)) {
        return match (&args.content[..], args.manifests.is_empty()) {
            ([path], true) => scan_scap(&args, &Content::open(path)?, None, &exceptions),
            (_, true) => bail!("SCAP content must be the only --content"),
            (_, false) => {
                bail!("SCAP content cannot check --manifests; give rule files in YAML, or no --content")
            }
        };
    }
    let rules = Rules::open(&args)?;
    args.keep_safe(rules.files())?;
    if !args.cluster && args.manifests.is_empty() {
        return scan_scap(&args, &rules.node_content()?, Some(&rules), &exceptions);
    }
    let (mut report, is_whole) = rules.scan_objects(&exceptions)?;
    report.warnings.extend(exceptions.lapsed(&report.findings));
    let exit_code = if is_whole { args.exit_code(&report) } else { ExitCode::FAILURE };
    args.output.write(report)?;
    Ok(exit_code)
}

/// `rules` are those that `content` was made from, if it was.
fn scan_scap(
    args: &Args,
    content: &Content,
    rules: Option<&Rules>,
    exceptions: &Exceptions,
) -> anyhow::Result<ExitCode> {
    args.job.keep_inputs_safe(content)?;
    if !args.values.is_empty() {
        bail!("--set is for CEL rules; set the values of SCAP content in a --tailoring-file");
    }
    let tailoring = args.job.tailoring()?;
    let is_chosen = rules.is_some() && tailoring.is_none();
    let plan =
        plan(content, if is_chosen { Request::default() } else { args.job.request(tailoring.as_ref()) })?;
    let spinner = Spinner::start();
    let (target, mut system, mut warnings) = target(args, &plan)?;
    if rules.is_some() {
        system = system.with_effective_settings(plan.stated_paths());
    }
    spinner.follow(system.progress());
    let probes = system.probes();
    let scan = plan.scan(&probes)?;
    drop(spinner);

    let probed = probes.system_info();
    let target = args.job.named(match target.kind {
        TargetKind::Host => Target::new(target.kind, probed.host_name.clone(), probed.id.clone()),
        TargetKind::Root => Target::new(target.kind, target.name, probed.id.clone()),
        _ => target,
    });
    let about = args.job.system_info(&target, probed);
    let mut report = scap_report(&plan, &scan, target);
    let nothing_applies = why_nothing_applies(&report.findings);
    warnings.extend(plan.warnings().iter().cloned().chain(probes.warnings()).chain(nothing_applies));
    report.warnings = warnings;
    if args.output.wants_details() {
        add_details(&mut report, &plan);
    }
    rules.iter().for_each(|rules| rules.describe(&mut report));
    report.warnings.extend(rules::unknown_exceptions(exceptions, &plan, rules, &report));
    let node = (!args.cluster).then_some(report.target.name.as_str());
    report.findings.iter_mut().for_each(|finding| exceptions.mark(finding, node));
    report.warnings.extend(exceptions.lapsed(&report.findings));
    let exit_code = args.exit_code(&report);
    args.output.write(report)?;
    args.job.write_results(&scan, &about, Detail::Full)?;
    Ok(exit_code)
}

fn plan<'c>(content: &'c Content, mut request: Request<'c>) -> anyhow::Result<Plan<'c>> {
    let tailored: Vec<_> = request.tailoring.into_iter().flat_map(Profile::all_in).collect();
    if let (None, [only]) = (&request.profile, &tailored[..]) {
        request.profile = Some(only.id.to_owned());
    }
    let plan = Plan::new(content, &request)?;
    if plan.is_empty() && request.profile.is_none() {
        let all = tailored
            .into_iter()
            .chain(plan.benchmark().into_iter().flat_map(|benchmark| benchmark.profiles()));
        let lines: String =
            all.map(|profile| format!("\n{}: {}", profile.short_id(), profile.title())).collect();
        bail!("the content selects no rule by itself; choose a --profile{lines}");
    }
    if plan.is_empty() {
        bail!("the profile selects no rule that is not skipped, so there is nothing to check");
    }
    Ok(plan)
}

fn target(args: &Args, plan: &Plan) -> anyhow::Result<(Target, System, Vec<String>)> {
    let target = |kind, name| Target::new(kind, name, None);
    Ok(match &args.root {
        Some(root) => (target(TargetKind::Root, root.display().to_string()), root_system(root)?, Vec::new()),
        None if args.cluster => {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let (cluster, client) = runtime.block_on(connect(args))?;
            let fetched = runtime.block_on(Needs::of(plan).fetch(client));
            (cluster, System::of_files(fetched.files), Vec::from_iter(fetched.warnings))
        }
        None => {
            (target(TargetKind::Host, String::new()), System::host().context("cannot open /")?, Vec::new())
        }
    })
}

/// The cluster, named by its API server's address, and a client that it accepts.
async fn connect(args: &Args) -> anyhow::Result<(Target, stanchion_sources::Api)> {
    let config = stanchion_client::load_config(args.kubeconfig.as_deref(), args.context.clone()).await?;
    let address = config.cluster_url.to_string().trim_end_matches('/').to_owned();
    let client = stanchion_client::connect(config)?;
    // Without this, a wrong address or an expired login would show as an error on every rule.
    match tokio::time::timeout(args.request_timeout, client.apiserver_version()).await {
        Ok(Ok(_)) => {}
        Ok(Err(kube::Error::Api(status))) if status.code != 401 => {}
        Ok(Err(error)) => return Err(error).context(format!("cannot use the API server at {address}")),
        Err(_) => bail!("the API server at {address} did not answer in {:?}", args.request_timeout),
    }
    let api = stanchion_sources::Api { client, timeout: args.request_timeout, withheld: Vec::new() };
    Ok((Target::new(TargetKind::Cluster, address, api.cluster_id().await), api))
}

//! `stanchion scan`.

mod details;
mod job;
mod output;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use stanchion_cluster::Needs;
use stanchion_findings::{Target, TargetKind};
use stanchion_oval::Detail;
use stanchion_probes::System;
use stanchion_scap::{Content, Plan, Profile, Request};

pub(crate) use details::{add_details, scap_report};
pub(crate) use job::{
    Job, Spinner, exit_code, keep_inputs_safe, root_system, why_nothing_applies, write_file,
};
pub(crate) use output::write_page;

const EXAMPLES: &str = "\
Examples:
  stanchion scan --content ssg-debian12-ds.xml --profile standard --report report.html
  stanchion scan --root /mnt/image --content ssg-rhcos4-ds.xml --profile moderate --results-arf arf.xml
  stanchion scan --cluster --content ssg-ocp4-ds.xml --profile cis -o json

Exit status: 0 if no rule failed, 2 if one failed or could not be decided, 1 if the scan could not run.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A source data stream (also bzip2), an XCCDF file with its OVAL beside it, or an OVAL file
    #[arg(long, value_name = "FILE")]
    content: PathBuf,
    /// Scan the system whose root is this directory, not this host
    #[arg(long, value_name = "DIR", conflicts_with = "cluster")]
    root: Option<PathBuf>,
    /// Scan the API resources of the current Kubernetes context, not this host
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    job: Job,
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

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let content = Content::open(&args.content)?;
    args.job.keep_inputs_safe(&content)?;
    let tailoring = args.job.tailoring()?;
    let plan = plan(&content, args.job.request(tailoring.as_ref()))?;
    let spinner = Spinner::start();
    let (target, system, mut warnings) = target(&args, &plan)?;
    spinner.follow(system.progress());
    let probes = system.probes();
    let scan = plan.scan(&probes)?;
    drop(spinner);

    let mut about = probes.system_info();
    if target.kind == TargetKind::Cluster {
        about.host_name.clone_from(&target.name);
    }
    let name = if target.kind == TargetKind::Host { about.host_name.clone() } else { target.name };
    let mut report = scap_report(&plan, &scan, Target { name, ..target });
    let nothing_applies = why_nothing_applies(&report.findings);
    warnings.extend(plan.warnings().iter().cloned().chain(probes.warnings()).chain(nothing_applies));
    report.warnings = warnings;
    if args.output.wants_details() {
        add_details(&mut report, &plan);
    }
    args.output.write(&report)?;
    args.job.write_results(&scan, &about, Detail::Full)?;
    Ok(exit_code(&report.findings))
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
    let target = |kind, name| Target { kind, name };
    Ok(match &args.root {
        Some(root) => (target(TargetKind::Root, root.display().to_string()), root_system(root)?, Vec::new()),
        None if args.cluster => {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let (address, fetched) = runtime.block_on(fetch(args, Needs::of(plan)))?;
            (
                target(TargetKind::Cluster, address),
                System::of_files(fetched.files),
                Vec::from_iter(fetched.warnings),
            )
        }
        None => {
            (target(TargetKind::Host, String::new()), System::host().context("cannot open /")?, Vec::new())
        }
    })
}

async fn fetch(args: &Args, needs: Needs) -> anyhow::Result<(String, stanchion_cluster::Fetched)> {
    let config = crate::connect::config(args.kubeconfig.as_deref(), args.context.clone()).await?;
    let address = config.cluster_url.to_string().trim_end_matches('/').to_owned();
    let client = kube::Client::try_from(config)?;
    // Without this, a wrong address or an expired login would show as an error on every rule.
    match tokio::time::timeout(args.request_timeout, client.apiserver_version()).await {
        Ok(Ok(_)) => {}
        Ok(Err(kube::Error::Api(status))) if status.code != 401 => {}
        Ok(Err(error)) => return Err(error).context(format!("cannot use the API server at {address}")),
        Err(_) => bail!("the API server at {address} did not answer in {:?}", args.request_timeout),
    }
    Ok((address, needs.fetch(client, args.request_timeout).await))
}

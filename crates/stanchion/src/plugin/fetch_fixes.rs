//! `fetch-fixes`: fixes as manifests, for a Git repository.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;

use kube::{Client, ResourceExt};
use serde_json::Value;
use stanchion_bundle::manifests::{FixSource, add_argocd_hooks};
use stanchion_crds::{ComplianceRemediation, Rule, Variable, names};
use stanchion_render::Versions;

use super::rules::{Selected, selected_rules};
use crate::connect::ClusterArgs;
use crate::objects::{self, Kind, ObjectName};
use crate::output_file::replace_file;
use crate::terminal;

const KINDS: [Kind; 7] = [
    Kind::Rule,
    Kind::Profile,
    Kind::TailoredProfile,
    Kind::Remediation,
    Kind::Scan,
    Kind::Suite,
    Kind::Binding,
];

const EXAMPLES: &str = "\
Examples:
  stanchion fetch-fixes profile rhcos4-moderate -o fixes --mc-roles worker
  stanchion fetch-fixes suite/nightly -o fixes --manifest-prepare ArgoCD";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// rule, profile, tailoredprofile, complianceremediation, scan, suite or scansettingbinding; or KIND/NAME
    kind: String,
    /// The object's name
    name: Option<String>,
    /// Where to write the manifests
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// The pools for MachineConfigs and KubeletConfigs [default: a remediation's own, or worker,master]
    #[arg(long, value_name = "ROLES", value_delimiter = ',')]
    mc_roles: Vec<String>,
    /// With ArgoCD, add sync waves, and hooks that pause the pools during a sync
    #[arg(long, value_name = "FOR", default_value = "default", ignore_case = true)]
    manifest_prepare: Preparation,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Preparation {
    Default,
    #[value(name = "ArgoCD")]
    ArgoCd,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let subject = ObjectName::parse(&args.kind, args.name.as_deref(), &KINDS)?;
    for role in &args.mc_roles {
        ensure!(names::is_valid(role), "--mc-roles: {role:?} is not the name of a pool");
    }
    let read = async |client: Client| keep_applicable(&client, read_fixes(&client, &subject).await?).await;
    let sources = args.cluster.with_client(read)?;
    let mut manifests: Vec<_> = sources.iter().flat_map(|source| source.manifests(&args.mc_roles)).collect();
    if args.manifest_prepare == Preparation::ArgoCd {
        add_argocd_hooks(&mut manifests);
    }
    if manifests.is_empty() {
        let ObjectName { kind, name } = subject;
        return terminal::print_line(format_args!("No fixes to persist for {kind} '{name}'"));
    }
    if let Some(file) = manifests.iter().map(|manifest| &manifest.file).duplicates().next() {
        bail!("two fixes would be written to {file}.yaml; fetch their rules into two folders");
    }
    fs::create_dir_all(&args.output).with_context(|| format!("cannot make {}", args.output.display()))?;
    for manifest in &manifests {
        let path = args.output.join(format!("{}.yaml", names::fit(&manifest.file, 240)));
        write_yaml(&path, &manifest.objects)?;
        terminal::print_line(format_args!("Persisted fix to {}", path.display()))?;
    }
    Ok(())
}

fn write_yaml(path: &Path, objects: &[Value]) -> anyhow::Result<()> {
    let documents = objects.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?;
    replace_file(path, |out| documents.iter().try_for_each(|document| write!(out, "---\n{document}")))
}

/// Leaves out, with a warning, what the operator would not apply.
async fn keep_applicable(client: &Client, mut sources: Vec<FixSource>) -> anyhow::Result<Vec<FixSource>> {
    let versions = match sources.iter().any(FixSource::depends_on_versions) {
        true => cluster_versions(client).await.context(
            "cannot read the cluster's version, which decides between fixes; fetch those of a scan instead",
        )?,
        false => Versions::default(),
    };
    sources.retain(|source| {
        let Some(why) = source.why_not_applicable(&versions) else { return true };
        terminal::warn(format_args!("left out {}: {why}", source.name));
        false
    });
    Ok(sources)
}

async fn cluster_versions(client: &Client) -> anyhow::Result<Versions> {
    let path = "/apis/config.openshift.io/v1/clusteroperators/openshift-apiserver";
    let operator: Value = stanchion_client::get_path(client, path).await?.unwrap_or_default();
    let mut listed = operator["status"]["versions"].as_array().into_iter().flatten();
    let entry = listed.find(|version| version["name"] == "operator");
    let openshift = entry.and_then(|entry| entry["version"].as_str()).map(str::to_owned);
    Ok(Versions { openshift, kubernetes: Some(client.apiserver_version().await?.git_version) })
}

async fn read_fixes(client: &Client, subject: &ObjectName) -> anyhow::Result<Vec<FixSource>> {
    let Selected { rules, values } = match subject.kind {
        Kind::Rule => {
            Selected { rules: vec![objects::get(client, &subject.name).await?], values: Vec::new() }
        }
        Kind::Profile | Kind::TailoredProfile => selected_rules(client, subject).await?,
        Kind::Remediation => {
            let remediation: ComplianceRemediation = objects::get(client, &subject.name).await?;
            let scan = match remediation.labels().get(stanchion_crds::keys::SCAN_NAME) {
                Some(scan) => objects::find(client, scan).await?,
                None => None,
            };
            return Ok(Vec::from_iter(FixSource::of_remediation(&remediation, scan.as_ref())));
        }
        _ => {
            let mut sources = Vec::new();
            for scan in subject.scans(client).await? {
                let fixes = objects::list_for_scan(client, &scan.name_any()).await?;
                sources.extend(fixes.iter().filter_map(|fix| FixSource::of_remediation(fix, Some(&scan))));
            }
            return Ok(sources);
        }
    };
    let variables: Vec<Variable> = objects::list(client, "").await?;
    let mut sources = Vec::new();
    for rule in &rules {
        let name = rule.name_any();
        match FixSource::of_rule(rule, &variables, &values) {
            Ok((fixes, defaults)) => {
                sources.extend(fixes);
                if !defaults.is_empty() {
                    let note = "a scan's remediation has the profile's";
                    terminal::warn(format_args!("{name} has the default of {}; {note}", defaults.join(", ")));
                }
            }
            Err(error) => terminal::warn(format_args!("left out {name}: {:#}", anyhow::Error::from(error))),
        }
    }
    Ok(sources)
}

/// Renders a rule's fixes with the default values, or returns them unrendered if that fails.
pub async fn fixes_with_defaults(client: &Client, rule: &Rule) -> anyhow::Result<Vec<Value>> {
    let written: Vec<_> =
        rule.definition.available_fixes.iter().filter_map(|fix| fix.fix_object.clone()).collect();
    let variables = if written.is_empty() { Vec::new() } else { objects::list(client, "").await? };
    let filled = FixSource::of_rule(rule, &variables, &[]);
    Ok(filled.map_or(written, |(sources, _)| sources.into_iter().map(|source| source.object).collect()))
}

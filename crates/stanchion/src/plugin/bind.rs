//! `bind`: creates a ScanSettingBinding.

use anyhow::{anyhow, bail};
use kube::api::ObjectMeta;
use kube::{Api, Client};
use stanchion_crds::{
    API_VERSION, Profile, Reference, ScanSetting, ScanSettingBinding, TailoredProfile, names,
};

use crate::connect::ClusterArgs;
use crate::objects::{self, Kind, ObjectName};
use crate::terminal::{self, OutputFormat};

const EXAMPLES: &str = "\
Examples:
  stanchion bind -N cis profile/ocp4-cis profile/ocp4-cis-node
  stanchion bind -N mine -S default-auto-apply tailoredprofile/mine --dry-run";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// profile/NAME or tailoredprofile/NAME
    #[arg(required = true, value_name = "KIND/NAME")]
    profiles: Vec<String>,
    /// The binding's name, which its suite will have too
    #[arg(short = 'N', long)]
    name: String,
    /// The ScanSetting, which says when and on which nodes to scan
    #[arg(short = 'S', long, value_name = "NAME", default_value = "default")]
    settings: String,
    /// Print the binding, and ask nothing of the cluster
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "client", value_parser = ["client", "true"], hide_possible_values = true)]
    dry_run: Option<String>,
    /// Print the binding, as json or yaml
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    output: Option<OutputFormat>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    names::check_label("binding", &args.name).map_err(|why| anyhow!(why))?;
    let reference = |kind: &str, name| Reference { name, kind: kind.into(), api_group: API_VERSION.into() };
    let profile = |word: &String| {
        let ObjectName { kind, name } =
            ObjectName::parse(word, None, &[Kind::Profile, Kind::TailoredProfile])?;
        Ok(reference(if kind == Kind::Profile { "Profile" } else { "TailoredProfile" }, name))
    };
    let (name, namespace) = (Some(args.name.clone()), args.cluster.namespace.clone());
    let binding = ScanSettingBinding {
        metadata: ObjectMeta { name, namespace, ..ObjectMeta::default() },
        profiles: args.profiles.iter().map(profile).collect::<anyhow::Result<_>>()?,
        settings_ref: reference("ScanSetting", args.settings),
        ..ScanSettingBinding::default()
    };
    if args.dry_run.is_none() {
        args.cluster.with_client(async |client| create_binding(&client, &binding, &args.name).await)?;
    }
    let default = if args.dry_run.is_some() { OutputFormat::Yaml } else { OutputFormat::Table };
    let format = args.output.filter(|format| *format != OutputFormat::Table).unwrap_or(default);
    format.print(&binding, |out| writeln!(out, "Creating ScanSettingBinding {}", args.name))
}

async fn create_binding(client: &Client, binding: &ScanSettingBinding, name: &str) -> anyhow::Result<()> {
    match Api::default_namespaced(client.clone()).create(&Default::default(), binding).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            bail!(
                "a binding named {name} exists; choose another with -N, or run it again with rerun-now ssb/{name}"
            )
        }
        Err(kube::Error::Api(status)) if status.code == 404 => {
            let message = status.message.trim();
            bail!("{message}; see that the operator is installed, and choose its namespace with -n")
        }
        created => created.map_err(objects::in_words)?,
    };
    // These are only warnings, because a bundle that was just installed has no profiles yet.
    for Reference { name, kind, .. } in binding.profiles.iter().chain([&binding.settings_ref]) {
        let missing = match kind.as_str() {
            "Profile" => objects::get::<Profile>(client, name).await.err(),
            "TailoredProfile" => objects::get::<TailoredProfile>(client, name).await.err(),
            _ => objects::get::<ScanSetting>(client, name).await.err(),
        };
        if let Some(error) = missing {
            terminal::warn(format_args!("the binding may have to wait: {error}"));
        }
    }
    Ok(())
}

//! `rerun-now`: asks for another run of each scan.

use std::process::ExitCode;

use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::json;
use stanchion_crds::{ComplianceScan, keys};

use crate::connect::{ClusterArgs, block_on};
use crate::objects::{self, Named, SCANS};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  stanchion rerun-now scansettingbinding nightly -n openshift-compliance")]
pub struct Args {
    /// scan, suite or scansettingbinding; or KIND/NAME
    kind: String,
    /// The object's name
    name: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let named = Named::parse(&args.kind, args.name.as_deref(), &SCANS)?;
    block_on(async {
        let client = args.cluster.connect().await?;
        let api = Api::<ComplianceScan>::default_namespaced(client.clone());
        let ask = Patch::Merge(json!({"metadata": {"annotations": {keys::RESCAN: ""}}}));
        for scan in named.scans(&client).await? {
            let (namespace, name) = (client.default_namespace(), scan.name_any());
            api.patch(&name, &Default::default(), &ask).await.map_err(objects::in_words)?;
            let when = if scan.status.is_done() { "" } else { " once its current run has ended" };
            terminal::print(|out| writeln!(out, "Re-running scan '{namespace}/{name}'{when}"))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

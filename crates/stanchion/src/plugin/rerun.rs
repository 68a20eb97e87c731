//! `rerun-now`: asks for another run of each scan.

use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::json;
use stanchion_crds::{ComplianceScan, keys};

use crate::connect::ClusterArgs;
use crate::objects::{self, ObjectName, SCAN_KINDS};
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

pub fn run(args: Args) -> anyhow::Result<()> {
    let subject = ObjectName::parse(&args.kind, args.name.as_deref(), &SCAN_KINDS)?;
    args.cluster.with_client(async |client| {
        let api = Api::<ComplianceScan>::default_namespaced(client.clone());
        let rescan = Patch::Merge(json!({"metadata": {"annotations": {keys::RESCAN: ""}}}));
        for scan in subject.scans(&client).await? {
            let (namespace, name) = (client.default_namespace(), scan.name_any());
            api.patch(&name, &Default::default(), &rescan).await.map_err(objects::in_words)?;
            let when = if scan.status.is_done() { "" } else { " once its current run has ended" };
            terminal::print_line(format_args!("Re-running scan '{namespace}/{name}'{when}"))?;
        }
        Ok(())
    })
}

//! `stanchion guard`: the admission webhooks.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::ValueEnum;
use stanchion_server::Schedule;
use stanchion_webhook::{BaseUrl, InstallRules, SearchedKinds, Settings};

use crate::flags::duration;

#[derive(clap::Args)]
pub struct Args {
    /// Name of the webhook configuration and of the Service; the Secret is NAME-tls
    #[arg(long, default_value = "stanchion-guard")]
    name: String,
    /// Namespace of the Service and the Secret [default: that of the pod or the kubeconfig]
    #[arg(long)]
    namespace: Option<String>,
    /// Where to serve the webhooks and /metrics, over TLS
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9443")]
    listen: SocketAddr,
    /// Where to serve /healthz and /readyz, over plain HTTP
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    health_listen: SocketAddr,
    /// Register https://HOST[:PORT] instead of the Service
    #[arg(long)]
    url: Option<BaseUrl>,
    /// The Service's port
    #[arg(long, value_name = "PORT", default_value_t = 443, conflicts_with = "url")]
    service_port: u16,
    /// Kinds to search for protected objects: *, *.GROUP or RESOURCE.GROUP, with commas between
    #[arg(long, value_name = "LIST", default_value = "*")]
    kinds: SearchedKinds,
    /// Which assisted-service the AgentClusterInstall guard behaves as
    #[arg(long, value_name = "RULES", value_enum, ignore_case = true, default_value_t = ClusterInstall::Reference)]
    cluster_install: ClusterInstall,
    /// Serve the tls.crt and tls.key in this folder, and publish its ca.crt, instead of making certificates
    #[arg(long, value_name = "DIR", conflicts_with_all = ["cert_lifetime", "cert_overlap"])]
    cert_dir: Option<PathBuf>,
    /// One more DNS name or address that callers use; repeatable
    #[arg(long, value_name = "NAME")]
    cert_name: Vec<String>,
    /// How long a self-made certificate lasts; it is rotated after two thirds of that
    #[arg(long, value_name = "TIME", default_value = "8760h", value_parser = duration)]
    cert_lifetime: Duration,
    /// How long a new CA is published before it is used, and the old one after
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    cert_overlap: Duration,
    /// Accept reviews only from callers with a certificate from a CA in this PEM file
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Make this ClusterRole the webhook configuration's owner, so that uninstalling removes both
    #[arg(long, value_name = "NAME")]
    owner_cluster_role: Option<String>,
    /// How long to keep serving, while unready, after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    shutdown_delay: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
enum ClusterInstall {
    /// As of commit 8dace63, with the fields that were added since frozen too
    Reference,
    /// As of commit 063b257: a mutable ignitionEndpoint, and platform checks
    Current,
    /// Register no webhook for it
    Off,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    ensure!(args.cert_overlap >= Duration::from_secs(1), "--cert-overlap must be at least 1s");
    ensure!(
        args.cert_lifetime / 12 >= args.cert_overlap,
        "--cert-lifetime must be at least 12 times --cert-overlap"
    );
    stanchion_webhook::run(Settings {
        name: args.name,
        namespace: args.namespace,
        listen: args.listen,
        health_listen: args.health_listen,
        url: args.url,
        service_port: args.service_port,
        extra_names: args.cert_name,
        certificate_directory: args.cert_dir,
        schedule: Schedule { lifetime: args.cert_lifetime, overlap: args.cert_overlap },
        client_ca: args.client_ca,
        owner_cluster_role: args.owner_cluster_role,
        kinds: args.kinds,
        install_rules: match args.cluster_install {
            ClusterInstall::Reference => Some(InstallRules::Reference),
            ClusterInstall::Current => Some(InstallRules::Current),
            ClusterInstall::Off => None,
        },
        shutdown_delay: args.shutdown_delay,
    })
}

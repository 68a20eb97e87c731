//! The flags that choose a cluster, as kubectl spells them.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use http::Uri;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

#[derive(Clone, clap::Args)]
pub struct ClusterArgs {
    /// The operator's namespace [default: that of the pod or the kubeconfig]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's own account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    /// A client whose default namespace is the chosen one.
    pub async fn connect(self) -> anyhow::Result<Client> {
        crate::retry::client(self.config().await?)
    }

    pub async fn config(self) -> anyhow::Result<Config> {
        let mut config = config(self.kubeconfig.as_deref(), self.context).await?;
        config.default_namespace = self.namespace.unwrap_or(config.default_namespace);
        Ok(config)
    }
}

pub async fn config(kubeconfig: Option<&Path>, context: Option<String>) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config = match kubeconfig {
        Some(file) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
        None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
        None => Config::infer().await.context("found no cluster; set KUBECONFIG or pass --kubeconfig")?,
    };
    config.cluster_url = without_credentials(&config.cluster_url)?;
    Ok(config)
}

/// The client sends neither a login nor a query from the server's address, and reports name the server by it.
fn without_credentials(server: &Uri) -> anyhow::Result<Uri> {
    let Some(authority) = server.authority() else { return Ok(server.clone()) };
    let host = authority.as_str().rsplit('@').next().unwrap_or_default();
    // A password with one of these characters ends the host early, and is then taken for a port or a path.
    let has_valid_port = host == authority.host() || authority.port_u16().is_some();
    ensure!(
        has_valid_port && !server.path_and_query().is_some_and(|rest| rest.as_str().contains('@')),
        "the server's address in the kubeconfig is not valid; check its port, and take any password out of it"
    );
    let scheme = server.scheme_str().map(|scheme| format!("{scheme}://")).unwrap_or_default();
    Ok(format!("{scheme}{host}{}", server.path()).parse()?)
}

/// Runs `work` on one thread, and does not wait for blocking work that it has abandoned.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

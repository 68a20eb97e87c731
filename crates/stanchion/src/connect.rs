//! The flags that choose a cluster, as kubectl spells them.

use std::path::PathBuf;

use kube::{Client, Config};

#[derive(clap::Args)]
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
    /// Connects to the cluster and runs `work` with a client whose default namespace is the chosen one.
    pub fn with_client<T>(&self, work: impl AsyncFnOnce(Client) -> anyhow::Result<T>) -> anyhow::Result<T> {
        block_on(async { work(stanchion_client::connect(self.load_config().await?)?).await })
    }

    pub async fn load_config(&self) -> anyhow::Result<Config> {
        let mut config =
            stanchion_client::load_config(self.kubeconfig.as_deref(), self.context.clone()).await?;
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        Ok(config)
    }
}

/// Runs `work` on one thread, and does not wait for blocking work that it has abandoned.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

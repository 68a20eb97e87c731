//! Finds the cluster and the login, as kubectl does.

use std::path::Path;

use anyhow::{Context, ensure};
use http::Uri;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

/// Loads the given kubeconfig, or else the user's, or else the pod's own account.
pub async fn load_config(kubeconfig: Option<&Path>, context: Option<String>) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config = match kubeconfig {
        Some(file) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
        None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
        None => Config::infer().await.context("found no cluster; set KUBECONFIG or pass --kubeconfig")?,
    };
    config.cluster_url = without_credentials(&config.cluster_url)?;
    Ok(config)
}

/// Drops the login and the query from a server's address. The client sends neither, and reports show the address.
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

//! The guard's settings.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use stanchion_server::Schedule;

use crate::{InstallRules, SearchedKinds};

/// What `stanchion guard` takes as flags.
pub struct Settings {
    /// The name of the webhook configuration and the Service. The Secret's is this plus `-tls`.
    pub name: String,
    /// `None` means the namespace of the pod or the kubeconfig.
    pub namespace: Option<String>,
    pub listen: SocketAddr,
    pub health_listen: SocketAddr,
    /// Registered in place of the Service.
    pub url: Option<BaseUrl>,
    pub service_port: u16,
    pub extra_names: Vec<String>,
    /// Mounted certificates, in place of self-made ones.
    pub certificate_directory: Option<PathBuf>,
    pub schedule: Schedule,
    pub client_ca: Option<PathBuf>,
    pub owner_cluster_role: Option<String>,
    pub kinds: SearchedKinds,
    /// `None` registers no AgentClusterInstall webhook.
    pub install_rules: Option<InstallRules>,
    pub shutdown_delay: Duration,
}

/// A URL of the form `https://HOST[:PORT]`.
#[derive(Clone, Debug)]
pub struct BaseUrl(http::uri::Authority);

#[derive(Debug, thiserror::Error)]
#[error("it must be https://HOST or https://HOST:PORT")]
pub struct InvalidUrl;

impl FromStr for BaseUrl {
    type Err = InvalidUrl;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let authority = text.strip_prefix("https://").map(|rest| rest.trim_end_matches('/'));
        let authority = authority.filter(|host| !host.contains('@')).and_then(|host| host.parse().ok());
        authority.map(Self).ok_or(InvalidUrl)
    }
}

impl BaseUrl {
    pub(crate) fn host(&self) -> &str {
        self.0.host().trim_matches(['[', ']'])
    }

    pub(crate) fn join(&self, path: &str) -> String {
        format!("https://{}{path}", self.0)
    }
}

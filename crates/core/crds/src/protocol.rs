//! What agents and `fetch-raw` say to the operator, over HTTPS.
//!
//! The leader publishes an [`Endpoint`]. An agent sends a service account token for [`AUDIENCE`] that is
//! bound to its node. No request names a node: the operator takes it from the token.
//!
//! | Request | Reply |
//! |---|---|
//! | `GET /v1/node` | The name of the node that the token is bound to |
//! | `GET /v1/tasks/next` | A [`Task`], the same one until it is answered; 204 after [`POLL`] without one |
//! | `GET /v1/tasks/ID` | 204 while the task is wanted from this node, then 410 |
//! | `GET /v1/tasks/ID/content` | The task's data stream, compressed with zstd |
//! | `GET /v1/leader` | 200 from the leader; a standby answers everything with 421 |
//! | `PUT /v1/tasks/ID/raw` | Takes the packed ARF, before the report |
//! | `PUT /v1/tasks/ID/report` | Takes a [`Report`] |
//! | `GET /v1/surveys/next` | As `tasks/next`, but never a scan |
//! | `PUT /v1/surveys/ID` | Takes [`crate::node_files::FileAnswers`] |
//! | `GET /v1/files/REQUEST` | The [`crate::node_files::NodeFiles`] that the fixes of a RawResultRequest's suite would replace |
//! | `GET /v1/raw/REQUEST` | The [`RawRun`]s of a RawResultRequest's scan |
//! | `GET /v1/raw/REQUEST/INDEX/STREAM/TARGET` | One packed ARF |
//! | `GET /v1/raw/REQUEST/INDEX/STREAM/TARGET/stream` | The data stream that belongs in it |

use std::path::Path;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

use crate::CheckStatus;

pub const AUDIENCE: &str = "stanchion-operator";
/// The name in the operator's certificate, whatever address it is reached at.
pub const SERVER_NAME: &str = "stanchion-operator";
pub const ENDPOINT_CONFIG_MAP: &str = "stanchion-operator";
/// Carries a RawResultRequest's secret. The API server's proxy would drop `Authorization`.
pub const SECRET_HEADER: &str = "stanchion-secret";
/// Shorter than the idle time-outs of common firewalls and NAT tables.
pub const POLL: Duration = Duration::from_secs(50);

/// A report holds at most this many findings for a check, each of at most this many bytes.
pub const MAX_FINDINGS: usize = 8;
pub const MAX_FINDING_BYTES: usize = 1200;
/// A check names at most this many lines that its rule objects to.
pub const MAX_OBJECTED: usize = 200;

/// The data of [`ENDPOINT_CONFIG_MAP`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The leader's IP address and port.
    pub address: String,
    /// The authorities that sign its certificate, in PEM.
    #[serde(rename = "ca.crt")]
    pub authorities: String,
    /// `NAME:PORT` of a Service through which the API server can reach it, if it runs in the cluster.
    #[serde(default)]
    pub service: String,
    /// What it lets fixes write, between commas.
    #[serde(default, rename = "remediationKinds")]
    pub remediation_kinds: String,
}

impl Endpoint {
    /// What the leader in `namespace` has published, if there has been one.
    pub async fn read(client: kube::Client, namespace: &str) -> kube::Result<Option<Self>> {
        let found =
            kube::Api::<ConfigMap>::namespaced(client, namespace).get_opt(ENDPOINT_CONFIG_MAP).await?;
        Ok(found.and_then(|map| serde_json::from_value(serde_json::json!(map.data)).ok()))
    }

    /// A client that trusts only the operator. It rereads `token_file` as the token is renewed.
    pub fn connect(&self, token_file: Option<&Path>) -> anyhow::Result<kube::Client> {
        let mut config = kube::Config::new(format!("https://{}", self.address).parse()?);
        let authorities = CertificateDer::pem_slice_iter(self.authorities.as_bytes());
        config.root_cert = Some(authorities.map(|der| Ok(der?.to_vec())).collect::<anyhow::Result<_>>()?);
        config.tls_server_name = Some(SERVER_NAME.into());
        config.auth_info.token_file = token_file.map(|path| path.display().to_string());
        config.connect_timeout = Some(Duration::from_secs(5));
        config.read_timeout = Some(POLL + Duration::from_secs(20));
        config.default_retry = false;
        Ok(config.try_into()?)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Task {
    Scan(ScanTask),
    Survey(crate::node_files::SurveyTask),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScanTask {
    /// Unique to one attempt at one run, so that a late answer cannot count for another.
    pub id: String,
    pub scan: String,
    pub content_name: String,
    pub content_digest: String,
    pub profile: String,
    pub rule: Option<String>,
    pub tailoring: Option<String>,
    /// If the checks read it: the reply from the node's `/configz`, or why there is none.
    pub kubelet_config: Option<Result<String, String>>,
    pub keep_raw: bool,
    /// Goes into the results, where it tells this cluster's nodes from those of the same name elsewhere.
    pub cluster_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Report {
    /// One entry for each selected rule.
    Checked(Vec<Check>),
    /// Why the node could not be scanned.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub rule: String,
    pub status: CheckStatus,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<String>,
    /// For a failing rule with a fix, the ids of the lines that it objects to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objected: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawRun {
    pub index: i64,
    pub files: Vec<RawFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawFile {
    /// The node, or `api-checks` for a Platform scan.
    pub target: String,
    /// The SHA-256 of the data stream that belongs in it.
    pub stream: String,
}

/// 128 bits that nobody can guess.
pub fn random_token() -> anyhow::Result<String> {
    let bytes = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
    Ok(hex::encode(bytes.map_err(|_| anyhow::anyhow!("the system gives no random numbers"))?.expose()))
}

/// Cuts `text` to `limit` bytes, marking the cut.
pub fn clip(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit - "…".len()));
        text.push('…');
    }
    text
}

/// Brings findings within the limits, saying how many were left out.
pub fn bound_findings(mut findings: Vec<String>) -> Vec<String> {
    if findings.len() > MAX_FINDINGS {
        let left_out = findings.drain(MAX_FINDINGS - 1..).count();
        findings.push(format!("and {left_out} more"));
    }
    findings.into_iter().map(|finding| clip(finding, MAX_FINDING_BYTES)).collect()
}

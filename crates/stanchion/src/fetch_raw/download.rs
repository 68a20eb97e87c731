//! Downloads one scan's raw results from the operator, authorized by a RawResultRequest.

use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use http::{Request, StatusCode};
use kube::api::ObjectMeta;
use kube::{Api, Client, ResourceExt};
use stanchion_crds::node_files::NodeFiles;
use stanchion_crds::{RawRequestSpec, RawResultRequest};
use stanchion_protocol::{self as protocol, Endpoint, SECRET_HEADER};

use stanchion_results::{RawFile, RawRun, Stream};

use crate::objects::in_words;

const ATTEMPTS: u32 = 30;

pub struct Download {
    requests: Api<RawResultRequest>,
    request: String,
    secret: String,
    operator: Client,
    /// The path that leads to the operator, if `operator` is the API server.
    proxy: String,
    /// The last data stream fetched, and its digest.
    stream: (String, Vec<u8>),
}

impl Download {
    /// Creates a RawResultRequest for the scan, and finds the route to the operator.
    pub async fn begin(client: &Client, scan: &str) -> anyhow::Result<Self> {
        let namespace = client.default_namespace();
        let endpoint = Endpoint::read(client.clone(), namespace).await.map_err(in_words)?;
        let endpoint =
            endpoint.with_context(|| format!("no operator has started in namespace {namespace}"))?;
        let (operator, proxy) = match endpoint.service.as_str() {
            "" => (endpoint.connect(None)?, String::new()),
            service => {
                (client.clone(), format!("/api/v1/namespaces/{namespace}/services/https:{service}/proxy"))
            }
        };

        let (requests, secret) = (Api::default_namespaced(client.clone()), protocol::random_token()?);
        let request = RawResultRequest {
            metadata: ObjectMeta { generate_name: Some("fetch-raw-".into()), ..ObjectMeta::default() },
            spec: RawRequestSpec {
                scan: scan.into(),
                secret_digest: stanchion_model::sha256(secret.as_bytes()),
            },
            ..RawResultRequest::default()
        };
        let created = requests.create(&Default::default(), &request).await.map_err(in_words);
        let request = created.context("downloading needs the role stanchion-results-reader")?.name_any();
        Ok(Self { requests, request, secret, operator, proxy, stream: Default::default() })
    }

    pub async fn runs(&self) -> anyhow::Result<Vec<RawRun>> {
        Ok(serde_json::from_slice(&self.get("raw", "").await?)?)
    }

    /// Downloads the nodes' copies of the files that the suite's fixes would replace.
    pub async fn node_files(&self) -> anyhow::Result<NodeFiles> {
        Ok(serde_json::from_slice(&self.get("files", "").await?)?)
    }

    /// Downloads a packed result, and the data stream that is needed to unpack it.
    pub async fn result(&mut self, index: i64, file: &RawFile) -> anyhow::Result<(Bytes, &[u8])> {
        let path = format!("/{index}/{}/{}", file.stream, file.target);
        if self.stream.0 != file.stream {
            let compressed = self.get("raw", &format!("{path}/stream")).await?;
            let stream = Stream { digest: file.stream.clone(), compressed }.expand()?;
            self.stream = (file.stream.clone(), stream);
        }
        Ok((self.get("raw", &path).await?, &self.stream.1))
    }

    /// Deletes the request. If that fails, the operator deletes it when it expires.
    pub async fn end(self) {
        let _ = self.requests.delete(&self.request, &Default::default()).await;
    }

    /// Sends a GET to the operator, and tries again if a standby replica answers.
    async fn get(&self, area: &str, path: &str) -> anyhow::Result<Bytes> {
        let (uri, mut attempt) = (format!("{}/v1/{area}/{}{path}", self.proxy, self.request), 1);
        loop {
            let request = Request::get(&uri).header(SECRET_HEADER, &self.secret).body(Bytes::new().into())?;
            let (head, body) =
                self.operator.send(request).await.context("cannot reach the operator")?.into_parts();
            let body = body.collect_bytes().await?;
            match head.status {
                StatusCode::OK => return Ok(body),
                StatusCode::MISDIRECTED_REQUEST if attempt < ATTEMPTS => attempt += 1,
                _ => match serde_json::from_slice::<kube::core::Status>(&body) {
                    Ok(status) => bail!("{}", status.message),
                    Err(_) => bail!("{}", String::from_utf8_lossy(&body)),
                },
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

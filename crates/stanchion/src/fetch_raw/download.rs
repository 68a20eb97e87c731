//! One scan's download, under a RawResultRequest.

use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use http::{Request, StatusCode};
use kube::api::ObjectMeta;
use kube::{Api, Client, ResourceExt};
use stanchion_crds::node_files::NodeFiles;
use stanchion_crds::{RawRequestSpec, RawResultRequest};
use stanchion_protocol::{self as protocol, Endpoint, SECRET_HEADER};
use stanchion_results::Stream;
use stanchion_results::{RawFile, RawRun};

use crate::objects::in_words;

/// The Service also leads to standby replicas, which refuse.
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
        Ok(serde_json::from_slice(&self.get("").await?)?)
    }

    /// What the nodes have in the files that the fixes of the scan's suite would replace.
    pub async fn node_files(&self) -> anyhow::Result<NodeFiles> {
        Ok(serde_json::from_slice(&self.get_from("files", "").await?)?)
    }

    /// A packed result, and its data stream.
    pub async fn result(&mut self, index: i64, file: &RawFile) -> anyhow::Result<(Bytes, &[u8])> {
        let path = format!("/{index}/{}/{}", file.stream, file.target);
        if self.stream.0 != file.stream {
            let compressed = self.get(&format!("{path}/stream")).await?;
            let stream = Stream { digest: file.stream.clone(), compressed }.expand()?;
            self.stream = (file.stream.clone(), stream);
        }
        Ok((self.get(&path).await?, &self.stream.1))
    }

    /// If this fails the operator deletes the request when it expires.
    pub async fn end(self) {
        let _ = self.requests.delete(&self.request, &Default::default()).await;
    }

    async fn get(&self, path: &str) -> anyhow::Result<Bytes> {
        self.get_from("raw", path).await
    }

    async fn get_from(&self, area: &str, path: &str) -> anyhow::Result<Bytes> {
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

//! The agent's requests to the operator.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use http::{Method, Request, StatusCode};
use stanchion_crds::node_files::FileAnswers;
use stanchion_machine_config::{MachineConfigSpec, protocol as machine};
use stanchion_protocol::{Endpoint, Report, Task};
use tokio::time::timeout;

/// An API server that loses its power in mid-request never closes the connection.
const LOOK_UP_WITHIN: Duration = Duration::from_secs(30);

/// The operator no longer wants the task: its scan timed out, was deleted or began again.
#[derive(Debug, thiserror::Error)]
#[error("the task was withdrawn")]
pub struct Withdrawn;

pub struct Link(kube::Client);

impl Link {
    pub async fn open(
        cluster: kube::Client,
        namespace: &str,
        token_file: &Path,
        node: &str,
    ) -> anyhow::Result<Self> {
        let endpoint = timeout(LOOK_UP_WITHIN, Endpoint::read(cluster, namespace)).await;
        let endpoint =
            endpoint.context("the API server does not answer")?.context("cannot look the operator up")?;
        let endpoint =
            endpoint.with_context(|| format!("no operator has started in namespace {namespace}"))?;
        let link = Self(endpoint.connect(Some(token_file))?);
        let bound = link.call(Method::GET, "node", Bytes::new()).await;
        let bound = bound.with_context(|| format!("cannot join the operator at {}", endpoint.address))?;
        ensure!(bound == node, "the token is bound to node {}, not {node}", String::from_utf8_lossy(&bound));
        Ok(link)
    }

    pub async fn next_task(&self) -> anyhow::Result<Option<Task>> {
        self.task_from("tasks/next").await
    }

    pub async fn next_survey(&self) -> anyhow::Result<Option<Task>> {
        self.task_from("surveys/next").await
    }

    pub async fn send_survey(&self, survey: &str, answers: &FileAnswers) -> anyhow::Result<()> {
        self.call(Method::PUT, &format!("surveys/{survey}"), serde_json::to_vec(answers)?.into())
            .await
            .map(drop)
    }

    async fn task_from(&self, path: &str) -> anyhow::Result<Option<Task>> {
        let body = self.call(Method::GET, path, Bytes::new()).await?;
        let task = (!body.is_empty()).then(|| serde_json::from_slice(&body)).transpose();
        task.context("cannot read a task; the operator may be newer than this agent")
    }

    pub async fn is_withdrawn(&self, task: &str) -> bool {
        self.call(Method::GET, &format!("tasks/{task}"), Bytes::new())
            .await
            .is_err_and(|error| error.is::<Withdrawn>())
    }

    pub async fn content(&self, task: &str) -> anyhow::Result<Bytes> {
        self.call(Method::GET, &format!("tasks/{task}/content"), Bytes::new()).await
    }

    pub async fn send_raw(&self, task: &str, packed: Bytes) -> anyhow::Result<()> {
        self.call(Method::PUT, &format!("tasks/{task}/raw"), packed).await.map(drop)
    }

    pub async fn send_report(&self, task: &str, report: &Report) -> anyhow::Result<()> {
        self.call(Method::PUT, &format!("tasks/{task}/report"), serde_json::to_vec(report)?.into())
            .await
            .map(drop)
    }

    /// Waits a while for an order with another digest.
    pub async fn order(&self, digest: &str) -> anyhow::Result<machine::Order> {
        Ok(serde_json::from_slice(
            &self.call(Method::GET, &format!("machine/order/{digest}"), Bytes::new()).await?,
        )?)
    }

    /// `None` if it has been deleted.
    pub async fn config(&self, name: &str) -> anyhow::Result<Option<MachineConfigSpec>> {
        match self.call(Method::GET, &format!("machine/config/{name}"), Bytes::new()).await {
            Err(error) if error.is::<Withdrawn>() => Ok(None),
            body => Ok(Some(serde_json::from_slice(&body?)?)),
        }
    }

    pub async fn send_state(&self, report: &machine::Report) -> anyhow::Result<()> {
        self.call(Method::PUT, "machine/report", serde_json::to_vec(report)?.into()).await.map(drop)
    }

    async fn call(&self, method: Method, path: &str, body: Bytes) -> anyhow::Result<Bytes> {
        let request = Request::builder().method(method).uri(format!("/v1/{path}")).body(body.into())?;
        let (head, body) = self.0.send(request).await?.into_parts();
        let body = body.collect_bytes().await?;
        match head.status {
            StatusCode::GONE => bail!(Withdrawn),
            status if status.is_success() => Ok(body),
            status => bail!("{status}: {}", String::from_utf8_lossy(&body)),
        }
    }
}

//! Hands out tasks and takes their results.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Request, StatusCode};
use stanchion_protocol::{POLL, Report, Task};
use stanchion_results::MAX_PACKED_BYTES;
use stanchion_server::{Incoming, Reply, read_body, reply};
use tokio::time::{sleep, timeout};

use super::agents::Stake;
use super::{BINARY, Refusal, TEXT, json, refuse};
use crate::context::Context;
use crate::objects;
use crate::scan::Round;

/// Five thousand rules, each with all the findings allowed.
const MAX_REPORT_BYTES: usize = 16 << 20;
const UPLOAD_WITHIN: Duration = Duration::from_secs(60);
const KUBELET_WITHIN: Duration = Duration::from_secs(15);

pub async fn node(context: &Context, headers: &HeaderMap) -> Result<Reply, Refusal> {
    Ok(reply(StatusCode::OK, TEXT, context.agents.identify(context, headers, Stake::Work).await?))
}

pub async fn next(context: &Context, headers: &HeaderMap) -> Result<Reply, Refusal> {
    let node = context.agents.identify(context, headers, Stake::Waiting).await?;
    let round = tokio::select! {
        biased;
        Some(round) = context.dispatch.next_for(&node) => round,
        Some(survey) = context.surveys.next_for(&node) => {
            context.agents.identify(context, headers, Stake::Work).await?;
            return json(&Task::Survey(survey));
        }
        () = sleep(POLL) => return Ok(no_content()),
    };
    context.agents.identify(context, headers, Stake::Work).await?;

    let mut task = round.task.clone();
    if round.reads_kubelet_config {
        let explain =
            |error| format!("cannot get the kubelet's configuration: {}", objects::describe(&error));
        let configuration = kubelet_configuration(context, &node).await;
        if configuration.is_err() && !context.api_is_ready().await {
            return refuse(StatusCode::SERVICE_UNAVAILABLE, "the API server is not ready");
        }
        task.kubelet_config = Some(configuration.map_err(explain).map_err(stanchion_model::Unavailable));
    }
    json(&Task::Scan(task))
}

/// The operator asks, because the right to ask one kubelet is the right to ask them all.
async fn kubelet_configuration(context: &Context, node: &str) -> anyhow::Result<String> {
    let request = Request::get(stanchion_sources::configz_path(node)).body(Vec::new())?;
    Ok(timeout(KUBELET_WITHIN, context.client.request_text(request)).await??)
}

pub async fn is_wanted(context: &Context, headers: &HeaderMap, id: &str) -> Result<Reply, Refusal> {
    assignment(context, headers, id).await.map(|_| no_content())
}

pub async fn content(context: &Context, headers: &HeaderMap, id: &str) -> Result<Reply, Refusal> {
    let (round, _) = assignment(context, headers, id).await?;
    Ok(reply(StatusCode::OK, BINARY, round.stream.compressed.clone()))
}

pub async fn raw(context: &Context, headers: &HeaderMap, id: &str, body: Incoming) -> Result<Reply, Refusal> {
    let (round, node) = assignment(context, headers, id).await?;
    let _turn = context.agents.admit_upload(&node).await?;
    round.raw.put(context, &node, read_body(body, MAX_PACKED_BYTES, UPLOAD_WITHIN).await?).await;
    Ok(no_content())
}

pub async fn report(
    context: &Context,
    headers: &HeaderMap,
    id: &str,
    body: Incoming,
) -> Result<Reply, Refusal> {
    let (round, node) = assignment(context, headers, id).await?;
    let _turn = context.agents.admit_upload(&node).await?;
    let unreadable =
        |why: &dyn std::fmt::Display| Report::Failed(format!("its report cannot be read: {why}"));
    let report = match read_body(body, MAX_REPORT_BYTES, UPLOAD_WITHIN).await {
        Ok(body) => serde_json::from_slice(&body).unwrap_or_else(|error| unreadable(&error)),
        Err(error @ stanchion_server::BodyError::TooLarge(_)) => unreadable(&error),
        Err(error) => return Err(error.into()),
    };
    round.record(&node, report);
    Ok(no_content())
}

async fn assignment(
    context: &Context,
    headers: &HeaderMap,
    id: &str,
) -> Result<(Arc<Round>, String), Refusal> {
    let node = context.agents.identify(context, headers, Stake::Work).await?;
    match context.dispatch.find(id, &node) {
        Some(round) => Ok((round, node)),
        None => refuse(StatusCode::GONE, format!("nothing is wanted from {node} for this task")),
    }
}

pub(super) fn no_content() -> Reply {
    reply(StatusCode::NO_CONTENT, TEXT, "")
}

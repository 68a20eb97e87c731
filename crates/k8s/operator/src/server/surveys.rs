//! Takes agents' descriptions of their files, and gathers them for `stanchion plan`.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use kube::ResourceExt;
use stanchion_crds::keys;
use stanchion_protocol::{POLL, Task};
use stanchion_server::{Incoming, Reply, read_body};
use tokio::time::timeout;

use super::agents::Stake;
use super::downloads::permitted_scan;
use super::tasks::no_content;
use super::{Refusal, json, refuse};
use crate::context::{Context, now};

const MAX_ANSWER_BYTES: usize = 16 << 20;
const UPLOAD_WITHIN: Duration = Duration::from_secs(30);

/// For an agent that is busy with a scan.
pub async fn next(context: &Context, headers: &HeaderMap) -> Result<Reply, Refusal> {
    let node = context.agents.identify(context, headers, Stake::Work).await?;
    match timeout(POLL, context.surveys.next_for(&node)).await {
        Ok(Some(task)) => json(&Task::Survey(task)),
        _ => Ok(no_content()),
    }
}

pub async fn answer(
    context: &Context,
    headers: &HeaderMap,
    id: &str,
    body: Incoming,
) -> Result<Reply, Refusal> {
    let node = context.agents.identify(context, headers, Stake::Work).await?;
    let _turn = context.agents.admit_upload(&node).await?;
    // An answer that is refused would be sent again for ever, so an unusable one counts as empty.
    let answers = match read_body(body, MAX_ANSWER_BYTES, UPLOAD_WITHIN).await {
        Ok(body) => serde_json::from_slice(&body).unwrap_or_default(),
        Err(stanchion_server::BodyError::TooLarge(_)) => Default::default(),
        Err(error) => return Err(error.into()),
    };
    context.surveys.record(id, &node, answers);
    Ok(no_content())
}

/// The operator works out which files to read, so the caller cannot name others.
pub async fn for_plan(context: &Context, headers: &HeaderMap, request: &str) -> Result<Reply, Refusal> {
    let scan = permitted_scan(context, headers, request).await?;
    let Some(suite) = scan.labels().get(keys::SUITE) else {
        return refuse(StatusCode::NOT_FOUND, format!("the scan {} is in no suite", scan.name_any()));
    };
    let mut world =
        stanchion_state::observe(&context.client, &context.settings.remediation_kinds, Some(suite))
            .await?
            .world;
    world.assume_apply_requested(suite);
    let questions = stanchion_planner::questions(&world, now());
    json(&context.surveys.ask(&questions).await?)
}

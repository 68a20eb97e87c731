//! Takes agents' descriptions of their files, and gathers them for `stanchion plan`.

use std::time::Duration;

use http::StatusCode;
use kube::ResourceExt;
use stanchion_crds::keys;
use stanchion_protocol::{POLL, Task};
use stanchion_server::{Incoming, Reply, read_body};
use tokio::time::timeout;

use super::downloads::permitted_scan;
use super::{Call, HttpError, json, no_content, refuse};
use crate::context::now;
use crate::fleet::agents::Review;

const MAX_ANSWER_BYTES: usize = 16 << 20;
const UPLOAD_WITHIN: Duration = Duration::from_secs(30);

/// Waits for a survey for the calling agent, which asks here while it is busy with a scan.
pub async fn next(call: &Call) -> Result<Reply, HttpError> {
    let node = call.node(Review::Recent).await?;
    match timeout(POLL, call.fleet.surveys.next_for(&node)).await {
        Ok(Some(task)) => json(&Task::Survey(task)),
        _ => no_content(),
    }
}

/// Takes an agent's answer to a survey.
pub async fn answer(call: &Call, id: &str, body: Incoming) -> Result<Reply, HttpError> {
    let node = call.node(Review::Recent).await?;
    let _upload = call.admit_upload(&node).await?;
    // An answer that is refused would be sent again for ever, so an unusable one counts as empty.
    let answers = match read_body(body, MAX_ANSWER_BYTES, UPLOAD_WITHIN).await {
        Ok(body) => serde_json::from_slice(&body).unwrap_or_default(),
        Err(stanchion_server::BodyError::TooLarge(_)) => Default::default(),
        Err(error) => return Err(error.into()),
    };
    call.fleet.surveys.record(id, &node, answers);
    no_content()
}

/// Surveys the files that a suite's fixes would replace. The caller cannot choose the files.
pub async fn for_plan(call: &Call, request: &str) -> Result<Reply, HttpError> {
    let scan = permitted_scan(call, request).await?;
    let Some(suite) = scan.labels().get(keys::SUITE) else {
        return refuse(StatusCode::NOT_FOUND, format!("the scan {} is in no suite", scan.name_any()));
    };
    let (client, kinds) = (&call.context.client, &call.context.settings.remediation_kinds);
    let mut world = stanchion_state::observe(client, kinds, Some(suite)).await?.world;
    world.assume_apply_requested(suite);
    let questions = stanchion_planner::questions(&world, now());
    json(&call.fleet.surveys.ask(&questions).await?)
}

//! Serves raw results to whoever could create a RawResultRequest for them.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use kube::ResourceExt;
use kube::api::DeleteParams;
use kube::runtime::controller::Action;
use stanchion_crds::{ComplianceScan, RawResultRequest, names};
use stanchion_protocol::SECRET_HEADER;
use stanchion_results::RawFile;
use stanchion_server::{Reply, reply};

use super::{BINARY, Refusal, json, refuse};
use crate::context::{Context, now};
use crate::{objects, scan};

const LIFETIME: Duration = Duration::from_secs(3600);

pub async fn get(
    context: &Context,
    headers: &HeaderMap,
    request: &str,
    path: &[&str],
) -> Result<Reply, Refusal> {
    let scan = scan::raw_key(&permitted_scan(context, headers, request).await?);
    let Some(store) = &context.raw else {
        return refuse(
            StatusCode::NOT_FOUND,
            "raw results are not kept: the operator has no volume or bucket for them",
        );
    };
    match *path {
        [] => json(&store.runs(&scan).await?),
        [index, stream, target, ref part @ ..] => {
            let Ok(index) = index.parse() else { return refuse(StatusCode::NOT_FOUND, "no such run") };
            // Read even for its stream, so that a request opens only the streams of its own scan.
            let result =
                store.result(&scan, index, &RawFile { target: target.into(), stream: stream.into() }).await?;
            let body = if part == ["stream"] { store.stream(stream).await?.compressed } else { result };
            Ok(reply(StatusCode::OK, BINARY, body))
        }
        _ => refuse(StatusCode::NOT_FOUND, "no such request"),
    }
}

pub(super) async fn permitted_scan(
    context: &Context,
    headers: &HeaderMap,
    name: &str,
) -> Result<ComplianceScan, Refusal> {
    let digest = headers
        .get(SECRET_HEADER)
        .filter(|_| names::is_valid(name))
        .map(|it| stanchion_model::sha256(it.as_bytes()));
    let request =
        if digest.is_some() { context.api::<RawResultRequest>().get_opt(name).await? } else { None };
    let is_open =
        |it: &RawResultRequest| Some(&it.spec.secret_digest) == digest.as_ref() && !time_left(it).is_zero();
    let Some(request) = request.filter(is_open).filter(|request| names::is_valid(&request.spec.scan)) else {
        return refuse(StatusCode::FORBIDDEN, "this needs a current RawResultRequest and its secret");
    };
    match context.api().get_opt(&request.spec.scan).await? {
        Some(scan) => Ok(scan),
        None => refuse(StatusCode::NOT_FOUND, format!("there is no scan {}", request.spec.scan)),
    }
}

fn time_left(request: &RawResultRequest) -> Duration {
    let age = request.creation_timestamp().map(|created| now().duration_since(created.0));
    LIFETIME.saturating_sub(age.unwrap_or_default().try_into().unwrap_or_default())
}

/// Deletes a request that an interrupted download left behind.
pub async fn expire_request(context: Arc<Context>, request: RawResultRequest) -> anyhow::Result<Action> {
    if !time_left(&request).is_zero() {
        return Ok(Action::requeue(time_left(&request)));
    }
    let (name, uid) = (request.name_any(), request.uid().unwrap_or_default());
    objects::delete(&context.api::<RawResultRequest>(), &name, &uid, DeleteParams::default()).await?;
    Ok(Action::await_change())
}

//! Serves raw results to whoever could create a RawResultRequest for them.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use stanchion_crds::{ComplianceScan, RawResultRequest, names};
use stanchion_protocol::SECRET_HEADER;
use stanchion_results::RawFile;
use stanchion_server::{Reply, reply};

use super::{BINARY, Call, HttpError, json, refuse};
use crate::context::{Context, now};
use crate::raw_results;

const LIFETIME: Duration = Duration::from_secs(3600);

/// Serves the list of a scan's runs, one raw result, or that result's data stream.
pub async fn get(call: &Call, request: &str, path: &[&str]) -> Result<Reply, HttpError> {
    let scan = raw_results::key(&permitted_scan(call, request).await?);
    let Some(store) = &call.context.raw_store else {
        let why = "raw results are not kept: the operator has no volume or bucket for them";
        return refuse(StatusCode::NOT_FOUND, why);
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

/// Returns the scan that a RawResultRequest names, if the request is current and the caller has its secret.
pub(super) async fn permitted_scan(call: &Call, name: &str) -> Result<ComplianceScan, HttpError> {
    let digest = call.headers.get(SECRET_HEADER).map(|secret| stanchion_model::sha256(secret.as_bytes()));
    let request = if digest.is_some() { call.context.find(name).await? } else { None };
    let is_open = |request: &RawResultRequest| {
        Some(&request.spec.secret_digest) == digest.as_ref() && !time_left(request).is_zero()
    };
    let Some(request) = request.filter(is_open).filter(|request| names::is_valid(&request.spec.scan)) else {
        return refuse(StatusCode::FORBIDDEN, "this needs a current RawResultRequest and its secret");
    };
    match call.context.api().get_opt(&request.spec.scan).await? {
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
    context.delete(&request).await?;
    Ok(Action::await_change())
}

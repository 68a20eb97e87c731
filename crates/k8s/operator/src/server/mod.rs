//! The operator's HTTPS port. [`stanchion_protocol`] lists the requests.

mod agents;
mod downloads;
mod machines;
mod surveys;
mod tasks;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::{Request, StatusCode};
use stanchion_server::{Incoming, Reply, reply};

pub use self::agents::Agents;
pub use self::downloads::expire_request;
use crate::context::Context;
use crate::{metrics, objects};

const TEXT: &str = "text/plain; charset=utf-8";
const BINARY: &str = "application/octet-stream";

struct Refusal(StatusCode, String);

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        let error = error.into();
        let body_error = error.downcast_ref::<stanchion_server::BodyError>();
        Self(
            body_error.map_or(StatusCode::INTERNAL_SERVER_ERROR, |it| it.status()),
            objects::describe(&error),
        )
    }
}

fn refuse<T>(status: StatusCode, why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(status, why.into()))
}

fn json(value: &impl serde::Serialize) -> Result<Reply, Refusal> {
    Ok(reply(StatusCode::OK, "application/json", serde_json::to_vec(value)?))
}

pub async fn handle(context: Arc<Context>, request: Request<Incoming>) -> Reply {
    route(&context, request).await.unwrap_or_else(|Refusal(status, why)| reply(status, TEXT, why))
}

async fn route(context: &Context, request: Request<Incoming>) -> Result<Reply, Refusal> {
    let (head, body) = request.into_parts();
    let path: Vec<&str> = head.uri.path().split('/').skip(1).collect();
    match (head.method.as_str(), &path[..]) {
        ("GET", ["metrics-co" | "metrics"]) => Ok(context
            .metrics
            .access
            .answer(&context.client, &head.headers, || metrics::render(context))
            .await),
        _ if !context.leading.load(Ordering::Relaxed) => {
            refuse(StatusCode::MISDIRECTED_REQUEST, "this replica is not the leader")
        }
        ("GET", ["v1", "leader"]) => Ok(reply(StatusCode::OK, TEXT, "")),
        ("GET", ["v1", "node"]) => tasks::node(context, &head.headers).await,
        ("GET", ["v1", "tasks", "next"]) => tasks::next(context, &head.headers).await,
        ("GET", ["v1", "tasks", id]) => tasks::is_wanted(context, &head.headers, id).await,
        ("GET", ["v1", "tasks", id, "content"]) => tasks::content(context, &head.headers, id).await,
        ("PUT", ["v1", "tasks", id, "raw"]) => tasks::raw(context, &head.headers, id, body).await,
        ("PUT", ["v1", "tasks", id, "report"]) => tasks::report(context, &head.headers, id, body).await,
        ("GET", ["v1", "surveys", "next"]) => surveys::next(context, &head.headers).await,
        ("PUT", ["v1", "surveys", id]) => surveys::answer(context, &head.headers, id, body).await,
        ("GET", ["v1", "files", request]) => surveys::for_plan(context, &head.headers, request).await,
        ("GET", ["v1", "machine", "order", digest]) => machines::order(context, &head.headers, digest).await,
        ("GET", ["v1", "machine", "config", name]) => machines::config(context, &head.headers, name).await,
        ("PUT", ["v1", "machine", "report"]) => machines::report(context, &head.headers, body).await,
        ("GET", ["v1", "raw", request, rest @ ..]) => {
            downloads::get(context, &head.headers, request, rest).await
        }
        _ => refuse(StatusCode::NOT_FOUND, "no such request"),
    }
}

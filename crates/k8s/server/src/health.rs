//! Answers liveness and readiness probes.

use http::StatusCode;
use tokio::net::TcpListener;

use crate::body::text_reply;
use crate::listen::serve;
use crate::{Limits, Shutdown};

/// Serves `/healthz` and `/readyz` over plain HTTP, until `shutdown` stops it.
/// `ready` gives the reason when the process is not ready.
pub async fn serve_health<Reason: std::fmt::Display>(
    listener: TcpListener,
    shutdown: Shutdown,
    ready: impl Fn() -> Result<(), Reason> + Send + Sync + 'static,
) {
    const HINT: &str = "try /healthz or /readyz; metrics are on the TLS port, and need a bearer token\n";
    let limits = Limits { connections: 64, ..Limits::default() };
    serve(listener, None, limits, shutdown.clone(), move |request| {
        std::future::ready(match request.uri().path() {
            "/healthz" => text_reply(StatusCode::OK, "ok\n"),
            "/readyz" if shutdown.is_draining() => {
                text_reply(StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
            }
            "/readyz" => match ready() {
                Ok(()) => text_reply(StatusCode::OK, "ok\n"),
                Err(reason) => text_reply(StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
            },
            _ => text_reply(StatusCode::NOT_FOUND, HINT),
        })
    })
    .await;
}

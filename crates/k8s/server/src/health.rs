//! Answers liveness and readiness probes.

use http::StatusCode;
use tokio::net::TcpListener;

use crate::listen::serve;
use crate::{Limits, Shutdown, reply};

/// Serves `/healthz` and `/readyz` over plain HTTP, until `shutdown` stops it.
/// `ready` gives the reason when the process is not ready.
pub async fn serve_health<Reason: std::fmt::Display>(
    listener: TcpListener,
    shutdown: Shutdown,
    ready: impl Fn() -> Result<(), Reason> + Send + Sync + 'static,
) {
    const TEXT: &str = "text/plain; charset=utf-8";
    let limits = Limits { connections: 64, ..Limits::default() };
    serve(listener, None, limits, shutdown.clone(), move |request| {
        std::future::ready(match request.uri().path() {
            "/healthz" => reply(StatusCode::OK, TEXT, "ok\n"),
            "/readyz" if shutdown.is_draining() => {
                reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "shutting down\n")
            }
            "/readyz" => match ready() {
                Ok(()) => reply(StatusCode::OK, TEXT, "ok\n"),
                Err(reason) => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{reason}\n")),
            },
            _ => reply(
                StatusCode::NOT_FOUND,
                TEXT,
                "try /healthz or /readyz; metrics are on the TLS port, and need a bearer token\n",
            ),
        })
    })
    .await;
}

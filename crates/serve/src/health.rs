use http::StatusCode;
use tokio::net::TcpListener;

use crate::listen::serve;
use crate::{Limits, Shutdown, reply};

/// Serves `/healthz`, `/readyz` and `/metrics` over plain HTTP, until `shutdown` stops it.
/// `ready` gives the reason when the process is not; `metrics` gives Prometheus's text format.
pub async fn serve_health(
    listener: TcpListener,
    shutdown: Shutdown,
    ready: impl Fn() -> Result<(), String> + Send + Sync + 'static,
    metrics: impl Fn() -> String + Send + Sync + 'static,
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
                Err(reason) => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, reason + "\n"),
            },
            "/metrics" => reply(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", metrics()),
            _ => reply(StatusCode::NOT_FOUND, TEXT, "try /healthz, /readyz or /metrics\n"),
        })
    })
    .await;
}

//! Accepts connections and serves HTTP on them, within limits.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::header::{CONNECTION, HeaderValue};
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{interval, sleep, timeout};

use crate::activity::{Activity, TrackedStream};
use crate::{METRICS_PATH, Shutdown, Tls};

/// One TLS record. A connection buffers this much each way, and a request's head has to fit in it.
const BUFFER_BYTES: usize = 16 << 10;

/// Limits on connections. The size and speed of a body are limited by [`read_body`](crate::read_body).
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most open connections. Further ones wait in the kernel's queue.
    pub connections: u16,
    /// The timeout for the TLS handshake, and for a request's head from its first byte.
    pub head: Duration,
    /// The timeout between requests. It falls to `head` while three quarters of the connections are taken.
    pub idle: Duration,
    /// How long requests in flight may take when the process stops.
    pub finish: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // Under the usual limit of 1,024 open files.
            connections: 900,
            head: Duration::from_secs(5),
            // Longer than Go's 90 s, so that the API server closes first.
            idle: Duration::from_secs(120),
            finish: Duration::from_secs(20),
        }
    }
}

/// Serves HTTP/1.1, over TLS if `tls` is given, until `shutdown` stops it and the requests in flight are answered.
pub async fn serve<H, F, B>(
    listener: TcpListener,
    tls: impl Into<Option<Tls>>,
    limits: Limits,
    shutdown: Shutdown,
    handler: H,
) where
    H: Fn(Request<Incoming>) -> F + Send + Sync + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    let slots = Arc::new(Semaphore::new(limits.connections.into()));
    let server = Arc::new(Server { tls: tls.into(), limits, shutdown, slots: slots.clone(), handler });
    let accept = async {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let server = server.clone();
                    tokio::spawn(async move {
                        if let Err(error) = server.serve_connection(stream).await {
                            tracing::debug!(%peer, "dropped a connection: {error:#}");
                        }
                        drop(slot);
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    tokio::select! { () = accept => {}, () = server.shutdown.stopping() => {} }
    drop(listener);
    if timeout(limits.finish, slots.acquire_many(limits.connections.into())).await.is_err() {
        tracing::warn!("stopped with requests unanswered");
    }
}

struct Server<H> {
    tls: Option<Tls>,
    limits: Limits,
    shutdown: Shutdown,
    slots: Arc<Semaphore>,
    handler: H,
}

impl<H, F, B> Server<H>
where
    H: Fn(Request<Incoming>) -> F,
    F: Future<Output = Response<B>>,
    B: Body<Error: Into<Box<dyn std::error::Error + Send + Sync>>> + 'static,
{
    /// Does the TLS handshake, if there is one, and then serves the connection.
    async fn serve_connection(&self, stream: TcpStream) -> anyhow::Result<()> {
        stream.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return self.serve_http(stream, false).await };
        let handshake = async {
            let (acceptor, has_client_ca) = tls.acceptor().await.ok_or(std::io::ErrorKind::NotConnected)?;
            let accept = acceptor.accept_with(stream, |session| session.set_buffer_limit(Some(BUFFER_BYTES)));
            std::io::Result::Ok((accept.await?, has_client_ca))
        };
        let (stream, has_client_ca) = timeout(self.limits.head, handshake).await??;
        let only_metrics = has_client_ca && stream.get_ref().1.peer_certificates().is_none();
        self.serve_http(stream, only_metrics).await
    }

    /// Answers requests until the connection closes, is overdue, or the process stops.
    async fn serve_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        only_metrics: bool,
    ) -> anyhow::Result<()> {
        let activity = &Activity::new();
        let service = service_fn(|request: Request<Incoming>| async move {
            if only_metrics && request.uri().path() != METRICS_PATH {
                return Err(std::io::Error::other("the caller has no client certificate"));
            }
            activity.start_handling();
            let mut response = (self.handler)(request).await;
            activity.finish_handling();
            if self.shutdown.is_draining() {
                // The one way to retire a connection that cannot race with the caller's next request.
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok(response)
        });
        let io = TokioIo::new(TrackedStream { stream, activity: activity.clone() });
        let mut builder = http1::Builder::new();
        builder.header_read_timeout(None).max_buf_size(BUFFER_BYTES);
        let mut connection = pin!(builder.serve_connection(io, service));
        let mut overdue = pin!(self.until_overdue(activity));
        tokio::select! {
            biased;
            ended = &mut connection => return Ok(ended?),
            () = &mut overdue => anyhow::bail!("too slow, or idle for too long"),
            () = self.shutdown.stopping() => connection.as_mut().graceful_shutdown(),
        }
        tokio::select! { ended = connection => Ok(ended?), () = overdue => Ok(()) }
    }

    /// Returns once the connection has been too slow, or idle for too long.
    async fn until_overdue(&self, activity: &Activity) {
        let Limits { connections, head, idle, .. } = self.limits;
        let mut ticks = interval(head / 5);
        loop {
            ticks.tick().await;
            let is_nearly_full = self.slots.available_permits() < usize::from(connections / 4);
            if activity.is_overdue(head, if is_nearly_full { head } else { idle }) {
                return;
            }
        }
    }
}

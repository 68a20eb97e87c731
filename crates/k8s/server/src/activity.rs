//! Tells a connection that is idle between requests from one that is sending a request too slowly.
//!
//! hyper's header time-out covers both, so it is either too slow to shed slow clients, or closes
//! kept-alive connections under callers, who do not retry a POST that races with the close.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

#[derive(Clone, Copy)]
enum Phase {
    Idle(Instant),
    Receiving(Instant),
    Handling,
}

/// What one connection is doing, and since when.
#[derive(Clone)]
pub(crate) struct Activity(Arc<Mutex<Phase>>);

impl Activity {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Phase::Idle(Instant::now()))))
    }

    pub fn start_handling(&self) {
        *self.phase() = Phase::Handling;
    }

    pub fn finish_handling(&self) {
        *self.phase() = Phase::Idle(Instant::now());
    }

    /// Whether a request's head has taken longer than `head`, or the connection has been idle longer than `idle`.
    pub fn is_overdue(&self, head: Duration, idle: Duration) -> bool {
        match *self.phase() {
            Phase::Idle(since) => since.elapsed() > idle,
            Phase::Receiving(since) => since.elapsed() > head,
            Phase::Handling => false,
        }
    }

    /// Starts the phase `next` now, if the connection is idle.
    fn set_if_idle(&self, next: fn(Instant) -> Phase) {
        let mut phase = self.phase();
        if matches!(*phase, Phase::Idle(_)) {
            *phase = next(Instant::now());
        }
    }

    fn phase(&self) -> MutexGuard<'_, Phase> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct TrackedStream<S> {
    pub stream: S,
    pub activity: Activity,
}

impl<S: AsyncRead + Unpin> AsyncRead for TrackedStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_read(cx, buf))?;
        self.activity.set_if_idle(Phase::Receiving);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for TrackedStream<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    /// Without this, hyper copies each reply into a buffer that the connection keeps.
    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, bufs));
        // A long response that is still being taken is not idleness.
        self.activity.set_if_idle(Phase::Idle);
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

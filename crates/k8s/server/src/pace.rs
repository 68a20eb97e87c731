//! Tells a connection that rests between requests from one that dribbles a request in.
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
    Resting(Instant),
    Receiving(Instant),
    Handling,
}

#[derive(Clone)]
pub(crate) struct Pace(Arc<Mutex<Phase>>);

impl Pace {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Phase::Resting(Instant::now()))))
    }

    pub fn handling(&self) {
        *self.phase() = Phase::Handling;
    }

    pub fn handled(&self) {
        *self.phase() = Phase::Resting(Instant::now());
    }

    pub fn is_overdue(&self, head: Duration, idle: Duration) -> bool {
        match *self.phase() {
            Phase::Resting(since) => since.elapsed() > idle,
            Phase::Receiving(since) => since.elapsed() > head,
            Phase::Handling => false,
        }
    }

    fn leave_rest(&self, next: fn(Instant) -> Phase) {
        let mut phase = self.phase();
        if matches!(*phase, Phase::Resting(_)) {
            *phase = next(Instant::now());
        }
    }

    fn phase(&self) -> MutexGuard<'_, Phase> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A stream that reports its traffic to a [`Pace`].
pub(crate) struct Paced<S> {
    pub stream: S,
    pub pace: Pace,
}

impl<S: AsyncRead + Unpin> AsyncRead for Paced<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_read(cx, buf))?;
        self.pace.leave_rest(Phase::Receiving);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Paced<S> {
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
        self.pace.leave_rest(Phase::Resting);
        Poll::Ready(written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

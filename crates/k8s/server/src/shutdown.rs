//! Turns signals into a graceful stop.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// A stop in two steps. While *draining* a process is unready but still serves, because callers
/// take a moment to learn that it is going. Once *stopping*, it finishes what it has begun.
#[derive(Clone, Default)]
pub struct Shutdown {
    draining: CancellationToken,
    stopping: CancellationToken,
}

impl Shutdown {
    /// Drains for `delay` after SIGTERM or SIGINT, or until a second signal. Needs a tokio runtime.
    pub fn on_signal(delay: Duration) -> std::io::Result<Self> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let shutdown = Self::default();
        let trigger = shutdown.clone();
        tokio::spawn(async move {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            tracing::info!("draining for {delay:?}");
            trigger.drain();
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                () = tokio::time::sleep(delay) => {}
            }
            trigger.stop();
        });
        Ok(shutdown)
    }

    /// Makes the process unready, while it still serves.
    pub fn drain(&self) {
        self.draining.cancel();
    }

    /// Tells every task to finish what it has begun, and end.
    pub fn stop(&self) {
        self.drain();
        self.stopping.cancel();
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    pub async fn draining(&self) {
        self.draining.cancelled().await;
    }

    pub async fn stopping(&self) {
        self.stopping.cancelled().await;
    }
}

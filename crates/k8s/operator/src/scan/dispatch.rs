//! Where running Node scans meet the agents that ask for work.

use std::sync::{Arc, Mutex, MutexGuard};

use stanchion_crds::CheckStatus;
use stanchion_protocol::{Report, ScanTask};
use stanchion_results::Stream;
use tokio::sync::{Notify, watch};

use super::raw::RawSink;
use super::tally::Tally;
use crate::context::lock;

/// One attempt at one run of a Node scan.
pub struct Round {
    pub task: ScanTask,
    pub stream: Stream,
    pub reads_kubelet_config: bool,
    pub raw: Arc<RawSink>,
    pub(super) debug: bool,
    pub(super) tally: Mutex<Tally>,
    pub(super) reported: Notify,
}

impl Round {
    pub(super) fn tally(&self) -> MutexGuard<'_, Tally> {
        lock(&self.tally)
    }

    pub fn record(&self, node: &str, report: Report) {
        if self.debug {
            match &report {
                Report::Checked { findings, .. } => findings.iter().for_each(|finding| {
                    tracing::info!(
                        "{} on {node}: {:?} {}",
                        self.task.scan,
                        finding.id,
                        CheckStatus::of(finding)
                    )
                }),
                Report::Failed(why) => tracing::info!("{} on {node}: {why:?}", self.task.scan),
            }
        }
        self.tally().record(node, report);
        self.reported.notify_one();
    }
}

/// The open rounds, oldest first.
#[derive(Default)]
pub struct Dispatch(watch::Sender<Vec<Arc<Round>>>);

/// Closes its round when dropped, as happens if the scan is deleted.
pub(super) struct Open<'a>(&'a Dispatch, Arc<Round>);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|rounds| rounds.retain(|round| !Arc::ptr_eq(round, &self.1)));
    }
}

impl Dispatch {
    pub(super) fn open(&self, round: Arc<Round>) -> Open<'_> {
        self.0.send_modify(|rounds| rounds.push(round.clone()));
        Open(self, round)
    }

    /// Waits until a round needs `node`.
    pub async fn next_for(&self, node: &str) -> Option<Arc<Round>> {
        let mut rounds = self.0.subscribe();
        loop {
            if let Some(round) = rounds.borrow_and_update().iter().find(|round| round.tally().awaits(node)) {
                return Some(round.clone());
            }
            rounds.changed().await.ok()?;
        }
    }

    /// The round with this task, if it still needs `node`.
    pub fn find(&self, task: &str, node: &str) -> Option<Arc<Round>> {
        self.0.borrow().iter().find(|round| round.task.id == task && round.tally().awaits(node)).cloned()
    }
}

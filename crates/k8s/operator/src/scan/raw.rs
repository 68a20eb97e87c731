//! Keeps one run's raw results. A store that fails costs the raw results and never the scan.

use std::collections::BTreeSet;
use std::sync::Mutex;

use bytes::Bytes;
use kube::ResourceExt;
use stanchion_crds::ComplianceScan;
use stanchion_results::{RawFile, ScanKey, Stream};

use crate::context::{Context, lock};

pub const CONDITION: &str = "RawResultsKept";

pub fn key(scan: &ComplianceScan) -> ScanKey {
    ScanKey { name: scan.name_any(), uid: scan.uid().unwrap_or_default() }
}

pub struct RawSink {
    key: ScanKey,
    index: i64,
    rotation: i64,
    stream: Stream,
    /// The targets whose results are stored.
    stored: Mutex<BTreeSet<String>>,
    /// The reason and message for why results are not kept.
    state: Mutex<Result<(), (&'static str, String)>>,
}

impl RawSink {
    pub async fn open(context: &Context, scan: &ComplianceScan, stream: &Stream) -> Self {
        let storage = scan.spec.settings.raw_result_storage.clone().unwrap_or_default();
        let (key, index) = (key(scan), scan.status.current_index);
        let state = match &context.raw {
            _ if scan.spec.scanner_type == stanchion_crds::ScannerType::Cel => {
                Err(("NotProduced", "CEL rules have no raw results".into()))
            }
            _ if !storage.enabled => {
                Err(("Disabled", "Raw results are not kept: rawResultStorage is disabled".into()))
            }
            None => Err((
                "NoStore",
                "Raw results are not kept: the operator has no volume or bucket for them".into(),
            )),
            Some(store) => store.clear_run(&key, index).await.map_err(failure),
        };
        Self {
            key,
            index,
            rotation: storage.rotation,
            stream: stream.clone(),
            stored: Mutex::default(),
            state: state.into(),
        }
    }

    pub fn is_open(&self) -> bool {
        lock(&self.state).is_ok()
    }

    pub async fn put(&self, context: &Context, target: &str, packed: Bytes) {
        let Some(store) = context.raw.as_ref().filter(|_| self.is_open()) else { return };
        // A file name has at most 255 bytes, and the store adds to it while writing.
        let file =
            RawFile { target: stanchion_crds::names::fit(target, 200), stream: self.stream.digest.clone() };
        match store.put(&self.key, self.index, &file, packed).await {
            Ok(()) => drop(lock(&self.stored).insert(file.target)),
            Err(error) => *lock(&self.state) = Err(failure(error)),
        }
    }

    /// Stores the data stream and rotates. Gives the condition's status, reason and message.
    pub async fn close(&self, context: &Context, expected: usize) -> (bool, &'static str, String) {
        let (mut state, count) = (lock(&self.state).clone(), lock(&self.stored).len());
        // Also after a failure: the results that did arrive need their stream, and rotation frees space.
        if let Some(store) =
            context.raw.as_ref().filter(|_| count > 0 || matches!(state, Err(("StoreFailed", _))))
        {
            let keep = usize::try_from(self.rotation).ok().filter(|&keep| keep > 0).unwrap_or(usize::MAX);
            let closed = store.keep_stream(&self.stream).await.and(store.rotate(&self.key, keep).await);
            state = state.and(closed.map_err(failure));
        }
        match state {
            Ok(()) if count > 0 && count >= expected => {
                (true, "Stored", format!("Download them with: stanchion fetch-raw scan {}", self.key.name))
            }
            Ok(()) => (false, "Incomplete", format!("Raw results came from {count} of {expected} targets")),
            Err((reason, message)) => (false, reason, message),
        }
    }
}

fn failure(error: stanchion_results::StoreError) -> (&'static str, String) {
    ("StoreFailed", stanchion_model::clip(format!("Raw results are not kept: {error}"), 1000))
}

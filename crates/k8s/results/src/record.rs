//! Records the verdicts of a scan's recent runs, node by node. Check results hold only the latest run and
//! name few nodes, so reports take their node grid, trend and changes from here.
//!
//! A scan has one ConfigMap. Each run is a key of its `binaryData`: JSON, compressed with zstd.

use std::collections::BTreeMap;
use std::io::{self, Read};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use stanchion_crds::{CheckStatus, names};
use stanchion_model::{ContentSource, Exception};

use crate::decode::{DecodeError, parse_versioned};

const MAX_RUNS: usize = 30;
/// The oldest runs are dropped to stay under this size. The latest run is kept even if it is larger.
const MAX_STORED_BYTES: usize = 256 << 10;
const MAX_JSON_BYTES: u64 = 64 << 20;

/// Every rule's status on every node in one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRecord {
    pub version: u32,
    /// The scan's `currentIndex`.
    pub index: i64,
    pub started: Timestamp,
    pub finished: Timestamp,
    pub scanner_version: String,
    pub content: ContentSource,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// Empty for a Platform scan.
    pub nodes: Vec<String>,
    pub rules: Vec<RuleRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RuleRecord {
    pub id: String,
    pub title: String,
    pub severity: String,
    /// The status on every node that is not listed in `others`.
    pub status: CheckStatus,
    /// The nodes with another status, as indices into the run's `nodes`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub others: BTreeMap<CheckStatus, Vec<usize>>,
    /// If this is set, a MANUAL status stands for an excepted failure. Of several exceptions, this is the
    /// first to expire.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exception: Option<Exception>,
}

impl RunRecord {
    pub const VERSION: u32 = 1;

    /// Returns the name of the ConfigMap that holds a scan's runs.
    pub fn config_map(scan: &str) -> String {
        names::child(scan, "stanchion-runs")
    }

    /// Adds this run to a ConfigMap's data, replacing any with the same or a later index, and drops the
    /// oldest runs over the limits.
    pub fn store(&self, stored: &mut BTreeMap<String, ByteString>) -> io::Result<()> {
        // The index is padded so that the keys sort in the order of the runs.
        let key = format!("run-{:010}.json.zst", self.index);
        stored.split_off(&key);
        stored.insert(key, ByteString(zstd::bulk::compress(&serde_json::to_vec(self)?, 1)?));
        while stored.len() > MAX_RUNS
            || stored.len() > 1 && stored.values().map(|run| run.0.len()).sum::<usize>() > MAX_STORED_BYTES
        {
            stored.pop_first();
        }
        Ok(())
    }

    /// Decodes a run that [`Self::store`] wrote.
    pub fn open(stored: &[u8]) -> Result<Self, DecodeError> {
        let mut json = Vec::new();
        let read = zstd::Decoder::new(stored)?.take(MAX_JSON_BYTES).read_to_end(&mut json);
        read.map_err(|error| DecodeError::Damaged("it", Some(error)))?;
        parse_versioned("it", &json, Self::VERSION)
    }
}

impl RuleRecord {
    /// Returns the rule's status on each of the run's `count` nodes.
    pub fn statuses(&self, count: usize) -> Vec<CheckStatus> {
        let mut statuses = vec![self.status; count];
        for (status, nodes) in &self.others {
            nodes.iter().filter(|&&node| node < count).for_each(|&node| statuses[node] = *status);
        }
        statuses
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_one_opens() {
        let stored = r#"{"version":1,"index":4,"started":"2026-01-01T00:00:00Z","finished":"2026-01-01T00:00:02Z",
            "scannerVersion":"0.1.0","content":{"file":"ds.xml"},"nodes":["a","b"],
            "rules":[{"id":"r","title":"T","severity":"low","status":"PASS","others":{"FAIL":[1]}}]}"#;
        let record = RunRecord::open(&zstd::encode_all(stored.as_bytes(), 1).unwrap()).unwrap();
        assert_eq!(record.rules[0].statuses(record.nodes.len()), [CheckStatus::Pass, CheckStatus::Fail]);
        assert!(RunRecord::open(stored.as_bytes()).is_err());
    }

    #[test]
    fn the_newest_runs_stay_and_a_repeated_one_is_replaced() {
        let mut stored = BTreeMap::new();
        for index in (0..40).chain([39]) {
            let record = RunRecord { version: RunRecord::VERSION, index, ..RunRecord::default() };
            record.store(&mut stored).unwrap();
        }
        let kept = stored.values().map(|bytes| RunRecord::open(&bytes.0).unwrap().index);
        assert_eq!(kept.collect::<Vec<_>>(), Vec::from_iter(10..40));
    }
}

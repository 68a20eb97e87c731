//! The verdicts of a scan's recent runs, node by node. Check results say only what the latest run found,
//! and name few nodes, so reports take their picture, trend and changes from here.
//!
//! A scan has one ConfigMap. Each run is a key of its `binaryData`: JSON, compressed with zstd.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use stanchion_api::{CheckStatus, names};
use stanchion_findings::{ContentSource, Exception};

const MAX_RUNS: usize = 30;
/// Earlier runs go first. The latest stays even if it is larger.
const MAX_STORED_BYTES: usize = 256 << 10;
const MAX_JSON_BYTES: u64 = 64 << 20;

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
    /// On every node that is not among the `others`.
    pub status: CheckStatus,
    /// Positions in the run's `nodes`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub others: BTreeMap<CheckStatus, Vec<usize>>,
    /// If set, a MANUAL status is a failure that is excepted. Of several, the first to expire.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exception: Option<Exception>,
}

impl RunRecord {
    pub const VERSION: u32 = 1;

    pub fn config_map(scan: &str) -> String {
        names::child(scan, "stanchion-runs")
    }

    /// Adds itself to a ConfigMap's data, and drops what is too old.
    pub fn store(&self, stored: &mut BTreeMap<String, ByteString>) -> anyhow::Result<()> {
        // Padded, so that keys sort as runs do.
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

    pub fn open(stored: &[u8]) -> anyhow::Result<Self> {
        let mut json = Vec::new();
        zstd::Decoder::new(stored)?.take(MAX_JSON_BYTES).read_to_end(&mut json).context("it is damaged")?;
        let record: serde_json::Value = serde_json::from_slice(&json).context("it is damaged")?;
        ensure!(
            record["version"] == Self::VERSION,
            "it has format {}: use a newer stanchion",
            record["version"]
        );
        Ok(serde_json::from_value(record)?)
    }
}

impl RuleRecord {
    /// One for each of `count` nodes.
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

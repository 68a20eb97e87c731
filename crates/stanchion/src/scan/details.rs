//! A SCAP scan as a report, and what its content says for the outputs that show more than verdicts.

use std::path::Path;

use stanchion_crds::names;
use stanchion_model::{ContentSource, Finding, Report, Target};
use stanchion_scap::{Plan, Scan};

/// Without the rules that only serve other rules, and without warnings.
pub fn scap_report(plan: &Plan, scan: &Scan, target: Target) -> Report {
    let is_hidden = |finding: &&Finding| {
        plan.benchmark().and_then(|b| b.item(&finding.id)).is_some_and(stanchion_sources::is_hidden)
    };
    let findings: Vec<_> = scan.findings().filter(|finding| !is_hidden(finding)).cloned().collect();
    Report {
        schema_version: Report::SCHEMA_VERSION,
        scanner_version: env!("CARGO_PKG_VERSION").to_owned(),
        target,
        content: stanchion_bundle::content_source(plan),
        started: scan.started(),
        finished: scan.finished(),
        score: scan.score(),
        summary: Report::summarize(&findings),
        warnings: Vec::new(),
        findings,
        rules: Default::default(),
    }
}

/// Fills in the report's rules, and the digests of its content.
pub fn add_details(report: &mut Report, plan: &Plan) {
    let ContentSource { file, digest, tailoring_file, tailoring_digest, .. } = &mut report.content;
    *digest = digest.take().or_else(|| digest_of(file));
    *tailoring_digest = tailoring_file.as_deref().and_then(digest_of);
    if let Some(benchmark) = plan.benchmark() {
        let values = plan.values().into_iter().map(|(name, value)| (name.into(), value)).collect();
        let described = stanchion_bundle::describe(plan.content(), benchmark, &values, &report.findings);
        report.rules.extend(described);
    }
}

/// A pipe cannot be read again, and so has none.
fn digest_of(file: &str) -> Option<String> {
    Path::new(file).is_file().then(|| std::fs::read(file).ok())?.map(|bytes| names::sha256(&bytes))
}

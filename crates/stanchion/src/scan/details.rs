//! What SCAP content says about itself, for the outputs that show more than verdicts.

use std::path::Path;

use stanchion_api::names;
use stanchion_findings::Report;
use stanchion_scap::Plan;

/// Fills in the report's rules, and the titles and digests of its content.
pub fn add_details(report: &mut Report, plan: &Plan) {
    let content = &mut report.content;
    content.digest = content.digest.take().or_else(|| digest(&content.file));
    content.tailoring_digest = content.tailoring_file.as_deref().and_then(digest);
    content.profile_title = plan.profile().map(|profile| profile.title());
    if let Some(benchmark) = plan.benchmark() {
        content.title = Some(benchmark.title());
        let values = plan.values().into_iter().map(|(name, value)| (name.into(), value)).collect();
        let described = stanchion_catalog::describe(plan.content(), benchmark, &values, &report.findings);
        report.rules.extend(described);
    }
}

/// A pipe cannot be read again, and so has none.
fn digest(file: &str) -> Option<String> {
    Path::new(file).is_file().then(|| std::fs::read(file).ok())?.map(|bytes| names::sha256(&bytes))
}

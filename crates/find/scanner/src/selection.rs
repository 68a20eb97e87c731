//! Chooses the rules of SCAP content that a scan runs.

use stanchion_scap::{Content, Plan, Profile, Request};

use crate::ScanError;

/// Plans a scan, and refuses one that selects no rule. A tailoring's only profile need not be named.
pub fn plan<'c>(content: &'c Content, mut request: Request<'c>) -> Result<Plan<'c>, ScanError> {
    let tailored: Vec<_> = request.tailoring.into_iter().flat_map(Profile::all_in).collect();
    if let (None, [only]) = (&request.profile, &tailored[..]) {
        request.profile = Some(only.id.to_owned());
    }
    let plan = Plan::new(content, &request)?;
    if plan.is_empty() && request.profile.is_none() {
        let offered = plan.benchmark().into_iter().flat_map(|benchmark| benchmark.profiles());
        let line = |profile: Profile| format!("\n{}: {}", profile.short_id(), profile.title());
        return Err(ScanError::NoProfile(tailored.into_iter().chain(offered).map(line).collect()));
    }
    if plan.is_empty() { Err(ScanError::NoRules) } else { Ok(plan) }
}

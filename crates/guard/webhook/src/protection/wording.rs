//! Refusals open with OpenKruise's words, then name what is in the way and what to do about it.

use super::label::{FORBIDDEN, LABEL};
use super::lineage::Id;
use crate::verdict::{Cause, Refusal};

/// How many blockers a refusal names.
pub const NAMED: usize = 5;

pub fn some_of(ids: &[Id], more: bool) -> String {
    let named = ids.iter().map(Id::to_string).collect::<Vec<_>>().join(", ");
    if more { named + " and more" } else { named }
}

pub fn always(id: &Id) -> Box<Refusal> {
    let message = format!(
        "{FORBIDDEN} for {LABEL}=Always; to delete it, first remove the label: kubectl label {id} {LABEL}-"
    );
    Refusal::new(Cause::Protected, message)
}

/// `blockers` is not empty.
pub fn holds(blockers: &[Id], can_orphan: bool) -> Box<Refusal> {
    let named = some_of(&blockers[..blockers.len().min(NAMED)], blockers.len() > NAMED);
    let orphan = if can_orphan { ", or keep them with --cascade=orphan" } else { "" };
    let opening = format!("{FORBIDDEN} for {LABEL} on objects that would be deleted with it");
    let details = format!(
        " ({named}); first remove the label from each (kubectl label {} {LABEL}-){orphan}",
        blockers[0]
    );
    Refusal::with_details(Cause::HoldsProtected, &opening, &details)
}

/// `custom_parent` is the deleted object's controlling owner, if the guard has to infer who controls that.
pub fn runs_replicas(workload: &Id, custom_parent: Option<&Id>) -> Box<Refusal> {
    let opening = format!("{FORBIDDEN} for {LABEL} on the workload whose replicas it runs");
    let mut details = format!(
        " ({workload}); only its controller may delete it, unless you first remove the label: \
         kubectl label {workload} {LABEL}-"
    );
    details.extend(custom_parent.map(|parent| {
        format!(
            "; if this is its controller, say so: kubectl annotate {parent} stanchion.dev/controller=USERNAME"
        )
    }));
    Refusal::with_details(Cause::HoldsProtected, &opening, &details)
}

pub fn search_failed(id: &Id, error: &anyhow::Error) -> Box<Refusal> {
    let opening = format!("{FORBIDDEN} for a failed search for protected objects");
    let details = format!(
        ": {error:#}; try again, or accept the risk: kubectl annotate {id} stanchion.dev/ignore-failed-lookups=true"
    );
    Refusal::with_details(Cause::LookupFailed, &opening, &details)
}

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
    let message = format!(
        "{FORBIDDEN} for {LABEL} on objects that would be deleted with it ({named}); \
         first remove the label from each (kubectl label {} {LABEL}-){orphan}",
        blockers[0]
    );
    Refusal::new(Cause::HoldsProtected, message)
}

pub fn search_failed(id: &Id, error: &anyhow::Error) -> Box<Refusal> {
    let message = format!(
        "{FORBIDDEN} for a failed search for protected objects: {error:#}; try again, or accept the risk: \
         kubectl annotate {id} stanchion.dev/ignore-failed-lookups=true"
    );
    Refusal::new(Cause::LookupFailed, message)
}

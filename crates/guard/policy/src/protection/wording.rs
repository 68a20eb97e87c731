//! The refusals of deletion protection. Each opens with OpenKruise's words, and then says what to do.

use std::fmt::Display;

use itertools::Itertools;

use super::label::LABEL;
use super::owner_graph::Id;
use crate::verdict::{Cause, Refusal};

pub const FORBIDDEN: &str = "forbidden by ResourcesProtectionDeletion";

/// The most objects that a refusal names.
pub const MAX_NAMED: usize = 5;

/// Joins the ids with commas, and adds "and more" if `more` is set.
pub fn list_ids(ids: &[Id], more: bool) -> String {
    let named = ids.iter().join(", ");
    if more { named + " and more" } else { named }
}

/// Refuses the deletion of an object that is labelled `Always`.
pub fn always_protected(id: &Id) -> Box<Refusal> {
    let message = format!(
        "{FORBIDDEN} for {LABEL}=Always; to delete it, first remove the label: kubectl label {id} {LABEL}-"
    );
    Refusal::new(Cause::Protected, message)
}

/// Refuses a deletion that would also remove the protected `blockers`, of which there is at least one.
pub fn holds_protected(blockers: &[Id], can_orphan: bool) -> Box<Refusal> {
    let named = list_ids(&blockers[..blockers.len().min(MAX_NAMED)], blockers.len() > MAX_NAMED);
    let orphan = if can_orphan { ", or keep them with --cascade=orphan" } else { "" };
    let opening = format!("{FORBIDDEN} for {LABEL} on objects that would be deleted with it");
    let details = format!(
        " ({named}); first remove the label from each (kubectl label {} {LABEL}-){orphan}",
        blockers[0]
    );
    Refusal::with_details(Cause::HoldsProtected, &opening, &details)
}

/// Refuses the deletion of an object that runs a protected workload's replicas. `custom_parent` is its
/// controlling owner, if the guard had to infer that owner's controller.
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

/// Refuses a deletion because the search for protected dependents failed.
pub fn search_failed(id: &Id, error: &impl Display) -> Box<Refusal> {
    let opening = format!("{FORBIDDEN} for a failed search for protected objects");
    let details = format!(
        ": {error:#}; try again, or accept the risk: kubectl annotate {id} stanchion.dev/ignore-failed-lookups=true"
    );
    Refusal::with_details(Cause::LookupFailed, &opening, &details)
}

/// Refuses the deletion of a `Cascading` object that is still in use.
pub fn in_use(id: &Id, state: &str, blockers: Option<&str>, remedy: &str) -> Box<Refusal> {
    let opening = format!("{FORBIDDEN} for {LABEL}=Cascading and {state}");
    let advice = format!("; {remedy}, or remove the label: kubectl label {id} {LABEL}-");
    match blockers {
        Some(named) => Refusal::with_details(Cause::Protected, &opening, &format!(" ({named}){advice}")),
        None => Refusal::new(Cause::Protected, opening + &advice),
    }
}

/// Refuses the deletion of a `Cascading` object because its contents or replicas could not be counted.
pub fn count_failed(id: &Id, opening: &str, error: &impl Display) -> Box<Refusal> {
    let details = format!(": {error:#}; try again, or remove the label: kubectl label {id} {LABEL}-");
    Refusal::with_details(Cause::LookupFailed, opening, &details)
}

pub fn pod_lookup_failed(error: &impl Display) -> Box<Refusal> {
    Refusal::new(Cause::LookupFailed, format!("{FORBIDDEN} for get pod error: {error:#}; try again"))
}

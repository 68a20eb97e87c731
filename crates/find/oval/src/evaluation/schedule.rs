//! Which objects to collect next, so that the disk is walked as few times as possible.

use crate::definitions::Part;
use crate::schema::Role;

/// Whether a collector is asked for this part. Sets and variable objects are computed from others.
pub(crate) fn is_probed(part: &Part) -> bool {
    part.role == Role::Object
        && part.element.name() != "variable_object"
        && part.element.child("set").is_none()
}

/// Whether collecting this object takes a recursive directory walk.
pub(crate) fn walks(part: &Part) -> bool {
    part.element.child("behaviors").and_then(|behaviors| behaviors.attribute("recurse_direction"))
        == Some("down")
}

/// Chooses which of the `ready` objects to collect now. Walks go last, because collecting anything else may make
/// another walk ready, and walks in one batch share a single pass over the disk.
pub(crate) fn next_batch(parts: &[Part], ready: &[usize]) -> Vec<usize> {
    let mut feeds_a_walk = vec![false; parts.len()];
    for (index, part) in parts.iter().enumerate().rev() {
        if feeds_a_walk[index] || walks(part) {
            part.dependencies.iter().for_each(|&need| feeds_a_walk[need] = true);
        }
    }
    let urgency = |index: usize| (walks(&parts[index]), walks(&parts[index]) && !feeds_a_walk[index]);
    let first = ready.iter().map(|&index| urgency(index)).min();
    ready.iter().copied().filter(|&index| Some(urgency(index)) == first).collect()
}

//! Which objects to collect next, so that the disk is walked as few times as possible.

use crate::definitions::{Part, Role};

/// Whether a collector is asked for this part. Sets and variable objects are computed from others.
pub(crate) fn is_probed(part: &Part) -> bool {
    part.role == Role::Object
        && part.element.name() != "variable_object"
        && part.element.child("set").is_none()
}

pub(crate) fn walks(part: &Part) -> bool {
    let direction =
        part.element.child("behaviors").and_then(|behaviors| behaviors.attribute("recurse_direction"));
    direction == Some("down")
}

/// Chooses from the objects that are `ready`. A walk waits for as long as any other step can be
/// taken, since each of those may make another walk ready to share it.
pub(crate) fn next_batch(parts: &[Part], ready: &[usize]) -> Vec<usize> {
    let mut feeds_a_walk = vec![false; parts.len()];
    for (index, part) in parts.iter().enumerate().rev() {
        if feeds_a_walk[index] || walks(part) {
            part.needs.iter().for_each(|&need| feeds_a_walk[need] = true);
        }
    }
    let urgency = |index: usize| (walks(&parts[index]), walks(&parts[index]) && !feeds_a_walk[index]);
    let first = ready.iter().map(|&index| urgency(index)).min();
    ready.iter().copied().filter(|&index| Some(urgency(index)) == first).collect()
}

//! Which objects to collect next, so that the disk is walked as few times as possible.

use itertools::Itertools;
use stanchion_xml::Element;

use crate::definitions::Part;
use crate::schema::Role;

/// Whether a collector is asked for this part. Sets and variable objects are computed from others.
pub(crate) fn is_probed(part: &Part) -> bool {
    part.role == Role::Object
        && part.element.name() != "variable_object"
        && part.element.child("set").is_none()
}

/// Whether collecting this object takes a recursive directory walk.
pub(crate) fn walks(object: Element) -> bool {
    object.child("behaviors").and_then(|behaviors| behaviors.attribute("recurse_direction")) == Some("down")
}

/// Chooses which of the `ready` objects to collect now. Walks go last, because collecting anything else may
/// make another walk ready, and walks in one batch share a single pass over the disk.
pub(crate) fn next_batch(parts: &[Part], ready: &[usize]) -> Vec<usize> {
    let mut feeds_a_walk = vec![false; parts.len()];
    for (index, part) in parts.iter().enumerate().rev() {
        if feeds_a_walk[index] || walks(part.element) {
            part.dependencies.iter().for_each(|&need| feeds_a_walk[need] = true);
        }
    }
    let urgency = |&index: &usize| walks(parts[index].element).then(|| !feeds_a_walk[index]);
    ready.iter().copied().min_set_by_key(urgency)
}

//! Deletion protection: what OpenKruise's label means, and which deletions would remove a labelled object.

mod holders;
mod kinds;
mod label;
mod owner_graph;
mod warnings;
pub mod wording;

pub use holders::Holders;
pub use kinds::{InvalidPattern, SearchedKinds};
pub use label::{INGRESS_GROUP, LABEL, LABEL_COPIERS, Protection, SELECTOR, is_container, spec_replicas};
pub use owner_graph::{Id, Node, OwnerGraph, orphans_dependents};
pub use warnings::{label_warnings, newly_set_label};

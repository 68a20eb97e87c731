//! Between the SCAP engine and the Kubernetes API. Nothing here talks to a cluster.
//!
//! [`parse`] gives a bundle's Profiles, Rules and Variables. For a scan, the operator makes a
//! [`checklist`] (what each result will say, and its rendered fixes) and whoever can see the target
//! calls [`evaluate`]. Both work from the same task, so they agree on the rules.

mod bundle;
mod checklist;
mod describe;
mod evaluate;
mod fix;
mod offer;
mod prose;
mod readable;
mod rule;
mod standards;
mod template;

pub use bundle::{Parsed, parse};
pub use checklist::{CheckTemplate, Checklist, checklist};
pub use describe::describe;
pub use evaluate::{Evaluated, evaluate, with_plan};
pub use fix::Fix;
pub use offer::Versions;
pub use readable::readable;

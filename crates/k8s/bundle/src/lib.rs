//! Between the SCAP engine and the Kubernetes API. Nothing here talks to a cluster.
//!
//! [`parse`] gives a bundle's Profiles, Rules and Variables. For a scan, the operator makes a
//! [`checklist`] (what each result will say, and its rendered fixes) and whoever can see the target
//! calls [`evaluate`]. Both work from the same task, so they agree on the rules.
//!
//! For reports, [`describe`] gives what the rules say, and a [`ResultReader`] reads result files back.

mod arf;
mod bundle;
pub mod cel;
mod checklist;
mod compare;
mod describe;
mod evaluate;
mod explain;
mod fix;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod node_files;
mod offer;
mod oval_results;
mod prose;
mod readable;
mod rule;
mod selection;
mod standards;
mod template;

pub use arf::ResultReader;
pub use bundle::{Parsed, parse};
pub use checklist::{CheckTemplate, Checklist, checklist};
pub use compare::{ContentChanges, compare};
pub use describe::{content_source, describe};
pub use evaluate::{Evaluated, evaluate, evaluate_until, with_plan};
pub use explain::explain;
pub use fix::{Fix, fill_in};
pub use node_files::survey;
pub use offer::Versions;
pub use readable::readable;
pub use standards::annotated_controls;

//! Turns content into the API's objects. Nothing here talks to a cluster.
//!
//! [`parse`] gives a ProfileBundle's Profiles, Rules and Variables. For a scan, [`checklist`] gives what each
//! check result will say apart from its verdict, and the rule's rendered fixes.

mod bundle;
pub mod cel;
mod checklist;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod manifests;

pub use bundle::{Parsed, parse};
pub use checklist::{CheckTemplate, Checklist, checklist};
pub use error::{BundleError, ChecklistError};

//! SCAP content and XCCDF 1.2.
//!
//! [`Content`] holds the documents, and everything else borrows from it. A [`Plan`] is a profile
//! worked out against the [`Benchmark`]: which rules, with which values and checks. Faults in the
//! content end there. [`Plan::scan`] asks a collector about a system, first for platforms and then
//! for the rules that apply, and gives a [`Scan`], from which findings and result files are made.

mod benchmark;
mod check;
mod content;
mod expansion;
mod library;
mod names;
mod plan;
mod platform;
mod profile;
mod prose;
mod results;
mod rule;
mod scan;
mod score;
mod source;

pub use benchmark::{Benchmark, Item, ItemKind};
pub use content::{Content, Locator, Missing};
pub use plan::{Plan, Request};
pub use profile::{Profile, Tailoring};
pub use results::{ResultWriter, TARGET_ID_FACT};
pub use rule::{Fix, Reference};
pub use scan::Scan;
pub use score::Score;
pub use source::{document as parse_document, read_document};
pub use stanchion_findings::short_id;
pub use stanchion_xml::{Element, Error, Piece};

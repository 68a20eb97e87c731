//! Rules as data files, and the benchmark that is built in.
//!
//! ```text
//!                  ┌─ CEL rules ──► Compiled ──► scan ◄── Source: Manifests, or a cluster
//! files ─► RuleSet ┤                              ▲
//!                  │                          Exceptions
//!                  └─ node rules ─► data_stream, for the SCAP engine
//! ```
//!
//! Nothing here talks to a cluster.

pub mod builtin;
mod exception;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod manifests;
mod node;
mod objects;
mod rule;
mod schema;
mod set;
mod spelling;
mod yaml;

pub use exception::{Exception, Exceptions};
pub use manifests::Manifests;
pub use node::{NODE_BENCHMARK_ID, NodeCheck, NodeFix, data_stream};
pub use objects::{Checked, Compiled, Gap, Object, Resource, Source, Values, example_objects, scan};
pub use rule::{Examples, Input, Profile, Rule};
pub use set::{RuleSet, same_id};
pub use spelling::{resembles, resembles_group};
pub use stanchion_cel::Value;

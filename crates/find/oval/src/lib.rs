//! OVAL 5.11: what definitions say about a system, given a [`Collector`] that can look at it.
//!
//! [`Definitions`] only indexes a document. An [`Evaluation`] takes the part of it that some
//! definitions need, turns each object into a [`Query`], and asks for as many at once as their
//! dependencies allow, so that a collector can answer them all in one walk.

mod compare;
mod dates;
mod definitions;
mod evaluation;
mod evidence;
mod glob;
mod item;
mod literals;
mod logic;
mod matcher;
mod object;
mod objections;
mod pattern;
mod query;
mod results;
mod room;
mod schedule;
mod schema;
mod state;
mod test;
mod value;
mod variable;
mod vocabulary;

pub use definitions::{Definition, Definitions, NAMESPACE};
pub use evaluation::{Bindings, Evaluation};
pub use item::{Collection, Fields, Flag, Item, PERMISSION_BITS};
pub use logic::Outcome;
pub use matcher::Matcher;
pub use objections::Objection;
pub use pattern::{Groups, Pattern, Syntax};
pub use query::{Collector, Query, Sink};
pub use results::{Detail, SystemInfo};
pub use value::{Datatype, REDACTED, Value};
pub use vocabulary::Vocabulary;

/// Why something could not be collected or compared, in words for the user.
pub type Problem = String;

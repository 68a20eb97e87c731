//! Parses and prints paths to fields, such as `spec.containers[*].image` and `metadata.labels["a.b/c"]`.
//!
//! The grammar covers rules' fields, FreezePolicy's paths and OpenSCAP's YAML paths, and kubectl's form
//! `{.metadata.labels.a\.b/c}`. Each [`Segment`] says how it was written, so that a caller can refuse what
//! it cannot use in its own words.

mod parse;
mod print;

pub use parse::{ParseError, Segment, Step, parse};
pub use print::{Part, print};

/// Whether a key may have this character without being quoted.
fn is_plain(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '-' | '_')
}

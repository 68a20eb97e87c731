//! Reads a scanned system's YAML and JSON within the probes' limits.

pub(crate) use stanchion_yaml::Node;
use stanchion_yaml::{ErrorKind, Limits};

use crate::error::{ProbeError, Result};

const LIMITS: Limits = Limits { depth: 128, values: usize::MAX, aliased: 1_000_000, bytes_per_value: 64 };

/// Parses a text into one node for each document that is not blank.
pub(crate) fn parse(text: &str) -> Result<Vec<Node>> {
    let parsed = Node::parse(text, LIMITS).map_err(|error| match error.kind {
        ErrorKind::RecursiveAlias => "an alias refers to a node that holds it".to_owned(),
        ErrorKind::TooComplex { depth, aliased } => {
            format!("nested more than {depth} deep, or aliases add over {aliased} nodes")
        }
        _ => format!("not valid YAML or JSON at line {}", error.line),
    });
    parsed.map_err(ProbeError::Parse)
}

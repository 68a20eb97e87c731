//! Tests that read the workspace's source and check its structure.

// Lets the helpers unwrap, as the tests may.
#![cfg(test)]

mod cycles;
mod layers;

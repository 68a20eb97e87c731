//! Reports, their formats and the kubectl plugin, each read by the real program that users would read it with.

// Lets the helpers unwrap, as the tests may.
#![cfg(test)]

#[allow(dead_code, unused_imports, reason = "the operator's tests use the rest")]
#[path = "../operator/support/mod.rs"]
mod cluster;
mod diff;
mod formats;
mod identity;
mod page;
mod plugin;
mod support;

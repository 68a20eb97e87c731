//! Rule files, the built-in benchmark, manifests and exceptions, from outside.

// Lets the helpers unwrap, as the tests may.
#![cfg(test)]

mod as_root;
mod authoring;
mod cluster;
mod exceptions;
mod manifests;
mod nodes;
mod pod_security;
mod support;
mod workloads;

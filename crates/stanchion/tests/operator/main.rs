//! The operator and its agents, from outside. Each story has a cluster from `./dev up`.

// Lets the helpers unwrap, as the tests may.
#![cfg(test)]

mod bucket;
mod cel;
mod chart;
mod content;
mod failover;
mod nodes;
mod on_kubelets;
mod scanning;
mod support;

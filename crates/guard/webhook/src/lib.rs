//! `stanchion guard`: one TLS server for the admission webhooks.
//!
//! ```text
//! API server ──review──► server ──► protection │ install │ freeze ──► verdict ──► report
//!     ▲                                  │ fresh reads (cluster)
//!     └── registration ◄── index of protected objects, policies, certificates
//! ```
//!
//! A verdict rests on the review and on fresh reads. What the guard watches only decides which
//! requests the API server must not pass without it, which is what holds while the guard is down.

mod answer;
mod caller;
mod cluster;
mod compare;
mod expression;
mod freeze;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod install;
mod object;
mod protection;
mod registration;
mod report;
mod review;
mod route;
mod run;
mod schema;
mod server;
mod settings;
mod verdict;

pub use install::InstallRules;
pub use protection::{LABEL, SearchedKinds};
pub use run::run;
pub use settings::{BaseUrl, Settings};

/// Ends the name of each of the guard's webhooks.
pub const WEBHOOK_SUFFIX: &str = ".guard.stanchion.dev";

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

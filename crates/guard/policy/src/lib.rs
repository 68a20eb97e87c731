//! What the guard decides, as plain functions from a [`Request`] to a [`Verdict`]. Nothing here does I/O.
//!
//! The checks are [`protection`] (deletions), [`install`] (AgentClusterInstall) and [`freeze`] (FreezePolicy).
//!
//! **To add an admission check**, add a module beside those, and a [`Cause`] for its refusals. Take any facts
//! about the cluster as arguments. `stanchion-webhook` reads them, and routes and registers the check.

pub mod catalog;
mod compare;
mod expression;
pub mod freeze;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod install;
mod object;
pub mod protection;
mod response;
mod review;
pub mod schema;
mod verdict;

pub use object::{Meta, Object, Volume, or_default};
pub use response::encode_response;
pub use review::{DeleteOptions, Operation, Request, Review, User, split_api_version};
pub use verdict::{Cause, Check, Refusal, Subject, Verdict, check_decoded};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

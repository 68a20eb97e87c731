// Lets the helpers unwrap, as the tests may.
#![cfg(test)]

mod disruption;
mod ignition;
mod membership;
mod rollout;

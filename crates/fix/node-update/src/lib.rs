//! Moves one node from one rendered config to another, or back.
//!
//! Files, units and kernel arguments all come down to one thing: what should be at each path. That is worked
//! out against the node as it was before any config, so a path that a config no longer names gets its
//! original back. The difference from the disk is journaled, with both sides of every path, before the
//! first write. Whatever is found at a path and is not in the journal is somebody else's, and is copied before it
//! is replaced.
//!
//! ```text
//! Writing ─► Checking (after the reboot, if any) ─► on the new config
//!    │ error or crash    │ unhealthy
//!    └────► Undoing ◄────┘
//!              └─► Rechecking (after a reboot, if the new config was booted) ─► on the old config
//! ```
//!
//! [`Machine::step`] reads the journal and moves it on, so the process can be killed at any instant.

mod entry;
mod hard_links;
mod health;
mod host;
mod kept;
mod kernel;
mod layout;
mod machine;
mod packages;
mod plan;
mod rescue;
mod root;
mod setback;
mod store;
mod transaction;
mod units;

pub use host::{ENTER_COMMAND, OWN_BINARY, Settings, become_command};
pub use machine::{Machine, Progress};
pub use rescue::{RESCUE_COMMAND, rescue};

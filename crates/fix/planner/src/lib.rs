//! Decides what becomes of remediations, and who holds a pool paused. No I/O.
//!
//! ```text
//! World ─► consent ─► assessment ─► status ─► pauses ─► Plan: steps
//!          wanted?    which writes,           take, keep
//!                     or why not              or release
//! ```
//!
//! One pass looks at every suite together, so no suite can undo another's work. Each step is safe alone and
//! in any order: it rests only on what was observed, and names the resource version that it was made from.
//! A step that needs another waits for a later pass to see the result. So an executor may stop anywhere.

mod machines;
mod object;
pub mod pause;
mod preview;
mod remediation;
mod steps;
mod survey;
mod target;
mod world;

pub use object::{Change, FIX_MANAGER, is_upstreams};
pub use preview::{FixPreview, PoolPreview, Preview, Rewrite, preview};
pub use remediation::{Notice, failed, is_in_force, relabel, revise};
pub use steps::{Plan, Step, plan};
pub use survey::{Questions, questions};
pub use target::{is_machine_config, wanted_objects};
pub use world::{Check, Node, Obstacle, World};

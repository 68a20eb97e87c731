//! One remediation: whether it is wanted, what has to be written, and what to report.

mod assess;
mod consent;
mod dependencies;
mod exceptions;
mod loss;
mod revise;
mod status;
#[cfg(test)]
mod tests;

pub use assess::{Assessment, Cause, assess, hold_harmful};
pub use consent::{intended, refusal};
pub use dependencies::needed_objects;
pub use revise::{is_in_force, relabel, revise};
pub use status::{
    AWAITING_SCAN, Notice, ROLLED_OUT, STILL_FAILING, Surroundings, VERIFIED, WRITTEN, failed, notices,
    status,
};

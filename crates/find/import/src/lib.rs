//! Reads earlier results back into the findings model: JSON, XCCDF results and ARF, from any scanner.
//!
//! [`ResultFiles`] sorts the reports that it reads into scans, targets and runs, for `report` and `diff`.

mod error;
mod files;
mod oval_results;
mod text_evidence;
mod xccdf;

pub use error::{ImportError, JsonError};
pub use files::{ResultFiles, read_file};
pub use text_evidence::add_explanation;
pub use xccdf::{DescribeRules, ResultReader};

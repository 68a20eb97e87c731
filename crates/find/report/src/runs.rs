//! A scan's runs, from which its history and changes are made.

use stanchion_model::Report;

use crate::Scan;

/// A scan's latest run, and all that is known of the runs before it.
pub struct Runs {
    pub latest: Scan,
    /// The oldest first. Each is made only when asked for: thirty runs of 500 nodes are millions of findings.
    pub earlier: Box<dyn DoubleEndedIterator<Item = Vec<Report>>>,
}

impl Runs {
    pub fn into_scan(mut self) -> Scan {
        self.latest.add_history(self.earlier);
        self.latest
    }

    /// The run that came `steps` before the latest, if it is kept.
    pub fn back(mut self, steps: usize) -> Option<Vec<Report>> {
        if steps == 0 { Some(self.latest.reports) } else { self.earlier.nth_back(steps - 1) }
    }
}

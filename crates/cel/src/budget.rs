use crate::{Fault, Outcome};

/// Roughly, the bytes of values that one evaluation may hold at once.
const MAX_MADE: usize = 16 << 20;
const BYTES_PER_STEP: usize = 32;

/// The work that evaluations may still do. A step takes some tens of nanoseconds.
#[derive(Clone, Debug)]
pub struct Budget {
    steps: usize,
    pub(crate) made: usize,
}

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self { steps, made: 0 }
    }

    pub fn grant(&mut self, steps: usize) {
        self.steps = self.steps.saturating_add(steps);
    }

    pub(crate) fn spend(&mut self, steps: usize) -> Outcome<()> {
        let left = self.steps.checked_sub(steps);
        self.steps = left.unwrap_or(0);
        left.map(drop).ok_or(Fault::OverBudget)
    }

    pub(crate) fn read(&mut self, bytes: usize) -> Outcome<()> {
        self.spend(bytes / BYTES_PER_STEP)
    }

    /// To be called before the memory is taken.
    pub(crate) fn make(&mut self, bytes: usize) -> Outcome<()> {
        self.made = self.made.saturating_add(bytes);
        if self.made > MAX_MADE { Err(Fault::OverBudget) } else { self.read(bytes) }
    }
}

//! Limits the work and the memory that evaluating an expression may use.

use crate::{EvalError, EvalResult};

/// The approximate number of bytes that the values of one evaluation may hold at once.
const MAX_ALLOCATED: usize = 16 << 20;
const BYTES_PER_STEP: usize = 32;

/// The work that evaluations may still do. A step takes some tens of nanoseconds.
#[derive(Clone, Debug)]
pub struct Budget {
    steps: usize,
    pub(crate) allocated: usize,
}

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self { steps, allocated: 0 }
    }

    /// Adds steps to the budget.
    pub fn grant(&mut self, steps: usize) {
        self.steps = self.steps.saturating_add(steps);
    }

    /// Takes steps from the budget, and fails if too few are left.
    pub(crate) fn spend(&mut self, steps: usize) -> EvalResult<()> {
        let left = self.steps.checked_sub(steps);
        self.steps = left.unwrap_or(0);
        left.map(drop).ok_or(EvalError::OverBudget)
    }

    /// Charges the steps that reading this many bytes takes.
    pub(crate) fn read(&mut self, bytes: usize) -> EvalResult<()> {
        self.spend(bytes / BYTES_PER_STEP)
    }

    /// Charges for new memory. Call it before allocating, so that an oversized value is never built.
    pub(crate) fn allocate(&mut self, bytes: usize) -> EvalResult<()> {
        self.allocated = self.allocated.saturating_add(bytes);
        if self.allocated > MAX_ALLOCATED { Err(EvalError::OverBudget) } else { self.read(bytes) }
    }
}

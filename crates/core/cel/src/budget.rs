//! Limits the work and the memory that evaluating an expression may use.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{EvalError, EvalResult};

/// The approximate number of bytes that the values of one evaluation may hold at once.
const MAX_ALLOCATED: usize = 16 << 20;
const BYTES_PER_STEP: usize = 32;

thread_local! {
    static STOPPED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Runs `work`. Once another thread sets `stopped`, every budget that `work` makes on this thread is used up, so
/// even an evaluation that is under way ends at its next step.
pub fn until_stopped<T>(stopped: Arc<AtomicBool>, work: impl FnOnce() -> T) -> T {
    /// Threads are reused, so the flag must come off after a panic too.
    struct Restore(Option<Arc<AtomicBool>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            STOPPED.set(self.0.take());
        }
    }
    let _restore = Restore(STOPPED.replace(Some(stopped)));
    work()
}

/// The work that evaluations may still do. A step takes some tens of nanoseconds.
#[derive(Clone, Debug)]
pub struct Budget {
    steps: usize,
    pub(crate) allocated: usize,
    stopped: Option<Arc<AtomicBool>>,
}

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self { steps, allocated: 0, stopped: STOPPED.with_borrow(Clone::clone) }
    }

    pub fn grant(&mut self, steps: usize) {
        self.steps = self.steps.saturating_add(steps);
    }

    /// Takes steps from the budget, and fails if too few are left.
    pub(crate) fn spend(&mut self, steps: usize) -> EvalResult<()> {
        if self.stopped.as_ref().is_some_and(|stopped| stopped.load(Ordering::Relaxed)) {
            return Err(EvalError::OverBudget);
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Program;

    #[test]
    fn a_stop_ends_only_the_work_that_it_was_given_for() {
        let program = Program::compile("[1, 2].all(n, n > 0)", &[]).unwrap();
        let holds = |budget: &mut Budget| program.holds(&mut Vec::new(), budget);
        let stopped = Arc::new(AtomicBool::new(false));
        until_stopped(stopped.clone(), || {
            let mut budget = Budget::new(usize::MAX);
            assert_eq!(holds(&mut budget), Ok(true));
            stopped.store(true, Ordering::Relaxed);
            assert_eq!(holds(&mut budget), Err(EvalError::OverBudget));
        });
        assert_eq!(holds(&mut Budget::new(1000)), Ok(true));
    }
}

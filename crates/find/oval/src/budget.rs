//! A limit on memory. A few lines of content can ask for any number of copies of a large value.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::EvalError;

/// The bytes that may still be reserved. Clones share one budget.
#[derive(Clone)]
pub(crate) struct MemoryBudget {
    left: Arc<AtomicUsize>,
    mebibytes: u32,
    what: &'static str,
}

impl MemoryBudget {
    /// `what` names the things that share the budget, for the error message.
    pub fn new(mebibytes: u32, what: &'static str) -> Self {
        Self { left: Arc::new(((mebibytes as usize) << 20).into()), mebibytes, what }
    }

    pub fn reserve(&self, bytes: usize) -> Result<(), EvalError> {
        let taken =
            self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes));
        taken.map(drop).map_err(|_| EvalError::MemoryLimit { what: self.what, mebibytes: self.mebibytes })
    }
}

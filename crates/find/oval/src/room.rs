//! A limit on memory. A few lines of content can ask for any number of copies of a large value.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Problem;

/// Bytes that may still be taken. Clones share them.
#[derive(Clone)]
pub(crate) struct Room {
    left: Arc<AtomicUsize>,
    size: usize,
    owner: &'static str,
}

impl Room {
    /// For the items and variables that an evaluation keeps.
    pub fn for_evaluation() -> Self {
        Self::new(1 << 30, "the scan's items and variables")
    }

    /// For all the values on the way to one variable's.
    pub fn for_variable() -> Self {
        Self::new(512 << 20, "a variable's functions")
    }

    fn new(size: usize, owner: &'static str) -> Self {
        Self { left: Arc::new(size.into()), size, owner }
    }

    pub fn take(&self, bytes: usize) -> Result<(), Problem> {
        let taken =
            self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes));
        taken.map(drop).map_err(|_| format!("{} grew past the limit of {} MiB", self.owner, self.size >> 20))
    }
}

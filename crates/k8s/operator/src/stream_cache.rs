//! The data streams that were used most recently, so that each is pulled once.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use stanchion_results::Stream;
use tokio::sync::OnceCell;

use crate::lock;

/// Each is about 1 MiB.
const KEPT_STREAMS: usize = 12;

/// Streams by image digest and path, most recently used first.
#[derive(Default)]
pub struct StreamCache(Mutex<VecDeque<(String, Arc<OnceCell<Stream>>)>>);

impl StreamCache {
    /// Returns the cell for `key`, which is empty if the stream has yet to be pulled.
    pub fn slot(&self, key: String) -> Arc<OnceCell<Stream>> {
        let mut slots = lock(&self.0);
        let found = slots.iter().position(|(known, _)| *known == key).and_then(|index| slots.remove(index));
        let (key, slot) = found.unwrap_or((key, Arc::default()));
        slots.push_front((key, slot.clone()));
        slots.truncate(KEPT_STREAMS);
        slot
    }
}

//! Stores raw (ARF) results. An ARF embeds its whole data stream, which is most of its size and the same on
//! every node, so a result is [`pack`]ed without it and the [`Store`] keeps each stream once.

mod decode;
mod packed;
mod record;
mod store;
mod stream;

pub use decode::DecodeError;
pub use packed::{pack, unpack};
pub use record::{RuleRecord, RunRecord};
pub use store::{InvalidLocation, Location, ScanKey, Store, StoreError};
pub use stream::Stream;

/// The largest packed result that the operator takes from a node.
pub const MAX_PACKED_BYTES: usize = 32 << 20;

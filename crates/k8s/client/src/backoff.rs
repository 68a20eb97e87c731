//! How long to wait before a retry. The delay grows with each failure in a row.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use crate::{is_conflict, is_transient};

/// After losing a race with another writer, the next attempt nearly always succeeds.
const FIRST_AFTER_CONFLICT: Duration = Duration::from_millis(200);
/// No event says that an outage of the API server is over, so work must resume soon by itself.
const LONGEST_IN_OUTAGE: Duration = Duration::from_secs(30);

/// An exponential back-off, with the number of failures in a row of one piece of work.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    factor: f64,
    failures: u32,
}

impl Default for Backoff {
    /// The controllers' back-off, from a second to five minutes.
    fn default() -> Self {
        Self::new(Duration::from_secs(1), Duration::from_secs(300))
    }
}

impl Backoff {
    /// A back-off that doubles from `first` up to `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, factor: 2.0, failures: 0 }
    }

    /// Multiplies the delay by `factor` after each failure, instead of doubling it.
    pub const fn with_factor(self, factor: f64) -> Self {
        Self { factor, ..self }
    }

    /// Forgets the failures, so that the next delay is the first again.
    pub fn reset(&mut self) {
        self.failures = 0;
    }

    /// Counts a failure, and returns the delay before the next attempt.
    pub fn next_delay(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        self.delay(self.failures)
    }

    /// As [`Self::next_delay`], but shorter after a conflict or another transient error of the API server.
    pub fn after(&mut self, error: &anyhow::Error) -> Duration {
        self.failures = self.failures.saturating_add(1);
        let first = if is_conflict(error) { FIRST_AFTER_CONFLICT } else { self.first };
        let delay = Self { first, ..*self }.delay(self.failures);
        if is_transient(error) { delay.min(LONGEST_IN_OUTAGE) } else { delay }
    }

    /// The delay after this many failures in a row, for a caller that counts them itself.
    pub fn delay(&self, failures: u32) -> Duration {
        let seconds = self.first.as_secs_f64() * self.factor.powf(failures.saturating_sub(1).into());
        Duration::try_from_secs_f64(seconds).map_or(self.longest, |delay| delay.min(self.longest))
    }

    /// The delay for a caller that knows only how long the work has been failing. Waiting as long again
    /// doubles the delay too, and needs no count that a restart would lose.
    pub fn after_failing_for(&self, elapsed: Duration) -> Duration {
        elapsed.max(self.first).min(self.longest)
    }
}

/// A random time between half of `delay` and all of it, so that many nodes do not retry at once.
pub fn with_jitter(delay: Duration) -> Duration {
    delay.mul_f32(0.5 + f32::from(RandomState::new().hash_one(()) as u8) / 512.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_limit_that_depends_on_the_error() {
        let waits = |code: u16| {
            let error = kube::Error::Api(serde_json::from_value(json!({"code": code})).unwrap()).into();
            let mut backoff = Backoff::default();
            let all: Vec<_> = (0..100).map(|_| backoff.after(&error).as_millis()).collect();
            [all[0], all[1], all[2], all[99]]
        };
        assert_eq!(waits(403), [1000, 2000, 4000, 300_000]);
        assert_eq!(waits(503), [1000, 2000, 4000, 30_000]);
        assert_eq!(waits(409), [200, 400, 800, 30_000]);
    }

    #[test]
    fn a_delay_stays_between_the_first_and_the_longest() {
        let backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(30)).with_factor(3.0);
        assert_eq!(
            [0, 1, 2, 3, 4, u32::MAX].map(|failures| backoff.delay(failures).as_secs()),
            [2, 2, 6, 18, 30, 30]
        );
        let after = |seconds| backoff.after_failing_for(Duration::from_secs(seconds)).as_secs();
        assert_eq!([0, 7, 99].map(after), [2, 7, 30]);
    }
}

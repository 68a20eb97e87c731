//! How long to wait after a failure. The wait doubles with each failure in a row.

use std::time::Duration;

use crate::objects;

const FIRST: Duration = Duration::from_secs(1);
/// After losing a race with another writer, the next attempt nearly always succeeds.
const FIRST_AFTER_CONFLICT: Duration = Duration::from_millis(200);
pub const LONGEST: Duration = Duration::from_secs(300);
/// No event says that an outage of the API server is over, so work must resume soon by itself.
const LONGEST_IN_OUTAGE: Duration = Duration::from_secs(30);

/// The failures in a row of one piece of work. A success replaces it with the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Counts a failure, and returns the wait before the next attempt.
    pub fn next(&mut self) -> Duration {
        self.grow(FIRST)
    }

    /// As [`Self::next`], but shorter for an error that passes by itself.
    pub fn after(&mut self, error: &anyhow::Error) -> Duration {
        let wait = self.grow(if objects::is_conflict(error) { FIRST_AFTER_CONFLICT } else { FIRST });
        if objects::is_transient(error) { wait.min(LONGEST_IN_OUTAGE) } else { wait }
    }

    fn grow(&mut self, first: Duration) -> Duration {
        let wait = first.saturating_mul(2_u32.saturating_pow(self.failures)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        wait
    }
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
}

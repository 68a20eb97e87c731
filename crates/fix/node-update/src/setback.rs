//! Errors that say nothing about the config, so that the same update may well succeed a little later.

use std::time::{Duration, Instant};

use rustix::io::Errno;

const PASSING: [Errno; 12] = [
    Errno::AGAIN,
    Errno::BUSY,
    Errno::DQUOT,
    Errno::INTR,
    Errno::IO,
    Errno::MFILE,
    Errno::NFILE,
    Errno::NOMEM,
    Errno::NOSPC,
    Errno::STALE,
    Errno::TIMEDOUT,
    Errno::TXTBSY,
];
const LONGEST_REST: Duration = Duration::from_secs(30);

pub fn may_pass(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let errno = cause.downcast_ref().copied().or_else(|| Errno::from_io_error(cause.downcast_ref()?));
        errno.is_some_and(|errno| PASSING.contains(&errno))
    })
}

/// Since when every step has ended in such an error.
#[derive(Default)]
pub struct Setback(Option<Instant>);

impl Setback {
    pub fn is_within(&self, patience: Duration) -> bool {
        self.0.map_or(Duration::ZERO, |since| since.elapsed()) < patience
    }

    /// Notes one more, and says how long to rest: as long again as it has lasted.
    pub fn prolong(&mut self) -> Duration {
        self.0.get_or_insert_with(Instant::now).elapsed().min(LONGEST_REST)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_shortage_may_pass_and_a_refusal_does_not() {
        let both = |errno: Errno| [anyhow!(errno), anyhow!(std::io::Error::from(errno))];
        let judge = |errno| both(errno).map(|error| may_pass(&error.context("cannot write")));
        assert_eq!(judge(Errno::NOSPC), [true; 2]);
        assert_eq!(judge(Errno::ROFS), [false; 2]);
        assert!(!may_pass(&anyhow!("sshd ended with exit status: 1")));
    }
}

//! Recognizes errors that the config did not cause, after which the same update may succeed.

use rustix::io::Errno;

const EXHAUSTED: [Errno; 5] = [Errno::DQUOT, Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::NOSPC];
const BUSY: [Errno; 4] = [Errno::AGAIN, Errno::BUSY, Errno::INTR, Errno::TXTBSY];
const FLAKY: [Errno; 3] = [Errno::IO, Errno::STALE, Errno::TIMEDOUT];

pub fn is_transient(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let errno = cause.downcast_ref().copied().or_else(|| Errno::from_io_error(cause.downcast_ref()?));
        errno.is_some_and(|errno| {
            EXHAUSTED.contains(&errno) || BUSY.contains(&errno) || FLAKY.contains(&errno)
        })
    })
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_shortage_is_transient_and_a_refusal_is_not() {
        let both = |errno: Errno| [anyhow!(errno), anyhow!(std::io::Error::from(errno))];
        let classify = |errno| both(errno).map(|error| is_transient(&error.context("cannot write")));
        assert_eq!(classify(Errno::NOSPC), [true; 2]);
        assert_eq!(classify(Errno::ROFS), [false; 2]);
        assert!(!is_transient(&anyhow!("sshd ended with exit status: 1")));
    }
}

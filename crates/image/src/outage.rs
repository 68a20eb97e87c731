//! Tells a registry that is down from one that refuses, or lacks the image.

use std::io::ErrorKind::*;

use reqwest::StatusCode;

/// The registry is down or overloaded, so the same request may succeed later.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Outage(pub(crate) String);

pub(crate) fn is_busy(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 500 | 502..=504)
}

pub(crate) fn is_outage(error: &anyhow::Error) -> bool {
    let by_reply = error.is::<Outage>() || error.downcast_ref().is_some_and(reqwest::Error::is_timeout);
    let mut kinds = error.chain().filter_map(|cause| cause.downcast_ref().map(std::io::Error::kind));
    by_reply
        || kinds.any(|kind| {
            matches!(
                kind,
                ConnectionRefused | ConnectionReset | HostUnreachable | NetworkUnreachable | TimedOut
            )
        })
}

pub(crate) fn failure(is_outage: bool, message: String) -> anyhow::Error {
    if is_outage { Outage(message).into() } else { anyhow::Error::msg(message) }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn only_a_registry_that_is_down_or_busy_is_worth_asking_again() {
        let reply =
            |code| failure(is_busy(StatusCode::from_u16(code).unwrap()), String::new()).context("layer");
        assert_eq!([429, 503, 403, 404].map(|code| is_outage(&reply(code))), [true, true, false, false]);
        let broken = |kind| anyhow!(std::io::Error::from(kind)).context("layer");
        assert_eq!([ConnectionReset, InvalidData].map(|kind| is_outage(&broken(kind))), [true, false]);
    }
}

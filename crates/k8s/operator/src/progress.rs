//! The conditions that go with the phase of a scan or a suite.

use jiff::Timestamp;

use stanchion_crds::{Conditions, Phase};

pub const READY: &str = "Ready";
const PROCESSING: &str = "Processing";

/// Sets Ready and Processing for a `scan` or `suite`. `fault` is the reason and message of a failed run.
pub fn set_conditions(
    conditions: &mut Conditions,
    subject: &str,
    phase: Phase,
    fault: Option<(&str, &str)>,
    now: Timestamp,
) {
    let run = format!("Compliance {subject} run");
    let (ready, reason, message) = match (phase, fault) {
        (_, Some((reason, message))) => (false, reason, message.into()),
        (Phase::Pending, _) => {
            (false, "Pending", format!("The compliance {subject} is waiting to be processed"))
        }
        (Phase::Done, _) => (true, "Done", format!("{run} is done and has results")),
        _ => (false, "Processing", format!("{run} doesn't have results yet")),
    };
    conditions.set(READY, ready, reason, &message, now);
    match phase {
        Phase::Pending => conditions.remove(PROCESSING),
        Phase::Done => {
            conditions.set(PROCESSING, false, "NotRunning", &format!("{run} is done running the scans"), now)
        }
        _ => conditions.set(PROCESSING, true, "Running", &format!("{run} is running the scans"), now),
    }
}

/// Parses a duration in Go's format, such as `1h30m`.
pub fn parse_duration(text: &str) -> Option<std::time::Duration> {
    let text = if text.trim() == "0" { "0s" } else { text.trim() };
    text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}

//! The trace that a verdict leaves: metrics, and for a refusal an Event and a line in the log.

mod events;
mod metrics;

use std::time::Duration;

pub use events::Events;
pub use metrics::Metrics;

use crate::review::Request;
use crate::route::Route;
use crate::verdict::Verdict;

pub struct Reporter {
    pub metrics: Metrics,
    pub events: Events,
}

impl Reporter {
    pub fn record<O>(&self, route: Route<'_>, request: &Request<O>, verdict: &Verdict, took: Duration) {
        self.metrics.time_review(route, took);
        match verdict {
            Verdict::Allow => self.metrics.count_review(route, "allowed"),
            Verdict::Warn(_) => self.metrics.count_review(route, "warned"),
            Verdict::Refuse(refusal) => {
                self.metrics.count_review(route, "refused");
                self.metrics.count_refusal(route, request, refusal);
                if !self.events.add(refusal, &request.user_info.username) {
                    self.metrics.dropped_events.inc();
                }
            }
        }
    }
}

//! The trace that a verdict leaves: metrics, and for a refusal an Event and a line in the log.

mod events;
mod metrics;

use std::borrow::Cow;
use std::time::Duration;

pub use events::Events;
pub use metrics::Metrics;

use crate::object::Meta;
use crate::review::Request;
use crate::route::Route;
use crate::verdict::{Subject, Verdict};

pub struct Reporter {
    pub metrics: Metrics,
    pub events: Events,
}

impl Reporter {
    pub fn record<O, Old>(
        &self,
        route: Route<'_>,
        request: &Request<O, Old>,
        verdict: &Verdict,
        took: Duration,
    ) {
        self.metrics.time_review(route, took);
        match verdict {
            Verdict::Allow => self.metrics.count_review(route, "allowed"),
            Verdict::Warn(_) => self.metrics.count_review(route, "warned"),
            Verdict::Refuse(refusal) => {
                self.metrics.count_review(route, "refused");
                self.metrics.count_refusal(route, request, refusal);
                let named = || {
                    // A review of a namespace gives its name as its namespace, too.
                    let namespace =
                        if request.resource.resource == "namespaces" { "" } else { &request.namespace };
                    let meta = Meta {
                        name: request.name.to_string(),
                        namespace: namespace.to_owned(),
                        ..Meta::default()
                    };
                    Cow::Owned(Subject::of(request, &meta))
                };
                let subject = refusal.subject.as_ref().map_or_else(named, Cow::Borrowed);
                if !self.events.add(&subject, refusal, &request.user_info.username) {
                    self.metrics.dropped_events.inc();
                }
            }
        }
    }
}

//! From an HTTP request to a guard, and from its verdict back.

use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::{Value, json};
use stanchion_server::{BodyBudget, Incoming, METRICS_PATH, MetricsAccess, Reply, reply};
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use crate::answer::answer;
use crate::caller::{Callers, split_key};
use crate::cluster::{Cluster, Reader};
use crate::freeze::{self, Policies};
use crate::install::{self, InstallRules};
use crate::protection::Protector;
use crate::report::Reporter;
use crate::review::Review;
use crate::route::Route;
use crate::verdict::{Verdict, WITHHELD};

const JSON: &str = "application/json";

/// The API server takes objects of 3 MiB, and a review holds two.
pub fn room_for_reviews() -> BodyBudget {
    BodyBudget {
        small: 64 << 10,
        limit: 7 << 20,
        timeout: Duration::from_secs(5),
        free: Semaphore::new(32 << 20),
    }
}

pub struct Server {
    pub room: BodyBudget,
    pub cluster: Arc<Cluster>,
    pub protector: Protector,
    pub install_rules: InstallRules,
    pub policies: watch::Receiver<Option<Arc<Policies>>>,
    pub reporter: Arc<Reporter>,
    pub metrics_access: MetricsAccess,
    /// `None` if callers prove who they are with a certificate.
    pub callers: Option<Arc<Callers>>,
}

/// One review on its way through.
#[derive(Clone, Copy)]
struct Call<'a> {
    route: Route<'a>,
    text: &'a str,
    started: Instant,
    /// It came by way of an APIService, not straight from admission.
    aggregated: bool,
    /// The caller is known to be the API server.
    trusted: bool,
}

impl Server {
    pub async fn answer(self: Arc<Self>, request: http::Request<Incoming>) -> Reply {
        let started = Instant::now();
        let (head, body) = request.into_parts();
        let (path, key) = split_key(head.uri.path());
        if path == METRICS_PATH {
            let scrape = self.metrics_access.answer(&self.cluster.client, &head.headers, || self.metrics());
            return Box::pin(scrape).await;
        }
        let Some(route) = Route::of(path) else {
            return match install::document(head.uri.path()) {
                Some(document) if head.method == Method::GET => {
                    reply(StatusCode::OK, JSON, document.to_string())
                }
                _ => failure(StatusCode::NOT_FOUND, "the Stanchion guard serves nothing at this path"),
            };
        };
        if head.method != Method::POST {
            return failure(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview");
        }
        let (body, _room) = match self.room.read(body).await {
            Ok(read) => read,
            Err(error) => return self.reject(route, error.status(), &error.to_string()),
        };
        if matches!(route, Route::Ping) {
            return reply(StatusCode::OK, JSON, "{}");
        }
        let reader = self.cluster.until(started + lookup_time(head.uri.query()));
        let aggregated = head.headers.contains_key("x-remote-user");
        let trusted = match (&self.callers, key) {
            (None, _) => true,
            (Some(callers), Some(key)) => callers.is_registered(reader, key).await,
            (Some(_), None) => false,
        };
        let judged = match std::str::from_utf8(&body) {
            Ok(text) => self
                .judge(Call { route, text, started, aggregated, trusted }, reader)
                .await
                .map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        judged.unwrap_or_else(|error| {
            self.reject(route, StatusCode::BAD_REQUEST, &format!("not an AdmissionReview: {error}"))
        })
    }

    /// The rarer guards are boxed, so that every request does not pay to move their state about.
    async fn judge(&self, call: Call<'_>, reader: Reader<'_>) -> serde_json::Result<Reply> {
        Ok(match call.route {
            Route::Deletion | Route::Ping => {
                let review = Review::decode(call.text)?;
                let verdict = self.protector.judge_deletion(reader, &review.request, call.text).await;
                self.conclude(call, &review, verdict)
            }
            Route::Replicas => {
                let review = Box::new(Review::decode(call.text)?);
                let verdict = Box::pin(self.protector.judge_replicas(reader, &review.request)).await;
                self.conclude(call, &review, verdict)
            }
            Route::Install => {
                let review = Review::decode(call.text)?;
                self.conclude(call, &review, install::judge(self.install_rules, &review.request, call.text))
            }
            Route::Eviction => {
                let review = Box::new(Review::decode(call.text)?);
                let verdict = Box::pin(self.protector.judge_eviction(reader, &review.request)).await;
                self.conclude(call, &review, verdict)
            }
            Route::Label => {
                let review = Box::new(Review::decode(call.text)?);
                let verdict = Box::pin(self.protector.judge_label(reader, &review.request)).await;
                self.conclude(call, &review, verdict)
            }
            Route::Policy => {
                let review = Box::new(Review::decode(call.text)?);
                let verdict = Box::pin(freeze::judge_policy(reader, &self.policies(), &review.request)).await;
                self.conclude(call, &review, verdict)
            }
            Route::Freeze(name) => {
                let mut review = Box::new(Review::<Value>::decode(call.text)?);
                let verdict =
                    Box::pin(freeze::judge_update(reader, &self.policies(), name, &mut review.request)).await;
                self.conclude(call, &review, verdict)
            }
        })
    }

    fn policies(&self) -> Arc<Policies> {
        self.policies.borrow().clone().unwrap_or_default()
    }

    fn metrics(&self) -> String {
        let metrics = &self.reporter.metrics;
        if let Some(snapshot) = &self.protector.indexed.borrow().snapshot {
            metrics.protected_objects.set(snapshot.protected.try_into().unwrap_or(i64::MAX));
            metrics.failing_kinds.set(snapshot.failing_kinds.try_into().unwrap_or(i64::MAX));
        }
        metrics.text()
    }

    /// Anyone can make up a review, so only the API server's learn names or leave a trace.
    fn conclude<O, Old>(&self, call: Call<'_>, review: &Review<O, Old>, mut verdict: Verdict) -> Reply {
        if !call.trusted {
            self.reporter.metrics.count_review(call.route, "unverified");
            match &mut verdict {
                Verdict::Allow => {}
                Verdict::Warn(warnings) => *warnings = vec![format!("this draws a warning; {WITHHELD}")],
                Verdict::Refuse(refusal) => refusal.withhold_details(),
            }
        } else if !verdict.is_dry_run(&review.request) {
            self.reporter.record(call.route, &review.request, &verdict, call.started.elapsed());
        }
        // As an aggregated API creates a resource: 201, and the request with the response added.
        let status = if call.aggregated { StatusCode::CREATED } else { StatusCode::OK };
        reply(status, JSON, answer(review, &verdict, call.aggregated.then_some(call.text)))
    }

    fn reject(&self, route: Route<'_>, status: StatusCode, message: &str) -> Reply {
        self.reporter.metrics.count_review(route, "malformed");
        failure(status, message)
    }
}

fn failure(status: StatusCode, message: &str) -> Reply {
    let reason = status.canonical_reason().unwrap_or_default().replace(' ', "");
    let body = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": status.as_u16(), "reason": reason, "message": message,
    });
    reply(status, JSON, body.to_string())
}

/// Most of the API server's time-out, so that a refusal with its cause still gets back in time.
fn lookup_time(query: Option<&str>) -> Duration {
    let stated = query.and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("timeout=")));
    let seconds = stated.and_then(|stated| stated.strip_suffix('s')?.parse().ok()).unwrap_or(10_u64);
    Duration::from_millis(seconds.clamp(1, 30) * 750)
}

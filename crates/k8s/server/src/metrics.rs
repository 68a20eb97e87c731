//! Controls who reads metrics. They name users, objects and failing rules, so a reader must log in with a Kubernetes token.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};
use ring::digest::{SHA256, digest};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::body::{Reply, reply, text_reply};

/// The non-resource URL that a reader must be allowed to `get`, as for Kubernetes' own components.
pub const METRICS_PATH: &str = "/metrics";

const MAX_TOKEN_BYTES: usize = 8 << 10;
const MAX_CACHED: usize = 256;
/// Anyone who can reach the port can cause a review, so few run at once.
const CONCURRENT_REVIEWS: usize = 4;
const REVIEW_TIMEOUT: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Decision {
    Allowed,
    Unauthenticated,
    Forbidden,
}

/// Recent decisions and when each expires, by the digest of the token.
#[derive(Default)]
struct Cache(HashMap<Vec<u8>, (Decision, Instant)>);

impl Cache {
    fn get(&self, key: &[u8], now: Instant) -> Option<Decision> {
        self.0.get(key).filter(|(_, expires)| now < *expires).map(|(decision, _)| *decision)
    }

    /// Remembers a decision for a while, unless the cache is full.
    fn insert(&mut self, key: Vec<u8>, decision: Decision, now: Instant) {
        // Refusals get only half of the cache, so that made-up tokens cannot push the readers out.
        let (seconds, capacity) =
            if decision == Decision::Allowed { (60, MAX_CACHED) } else { (5, MAX_CACHED / 2) };
        self.0.retain(|_, (_, expires)| now < *expires);
        if self.0.len() < capacity {
            self.0.insert(key, (decision, now + Duration::from_secs(seconds)));
        }
    }
}

/// Decides who may read metrics. It needs the right to create TokenReviews and SubjectAccessReviews.
pub struct MetricsAccess {
    cache: Mutex<Cache>,
    reviews: Semaphore,
}

impl Default for MetricsAccess {
    fn default() -> Self {
        Self { cache: Mutex::default(), reviews: Semaphore::new(CONCURRENT_REVIEWS) }
    }
}

impl MetricsAccess {
    /// Answers a scrape. `render` gives Prometheus's text format, and runs only for an allowed reader.
    pub async fn answer(
        &self,
        client: &Client,
        headers: &HeaderMap,
        render: impl FnOnce() -> String,
    ) -> Reply {
        let decided = match bearer_token(headers) {
            Some(token) => timeout(REVIEW_TIMEOUT, self.decide(client, token)).await,
            None => Ok(Ok(Decision::Unauthenticated)),
        };
        match decided {
            Ok(Ok(Decision::Allowed)) => {
                reply(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", render())
            }
            Ok(Ok(Decision::Unauthenticated)) => {
                let message = "metrics need a bearer token that the API server accepts\n";
                let mut refusal = text_reply(StatusCode::UNAUTHORIZED, message);
                refusal.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                refusal
            }
            Ok(Ok(Decision::Forbidden)) => text_reply(
                StatusCode::FORBIDDEN,
                "metrics need the right to get the non-resource URL /metrics\n",
            ),
            Ok(Err(error)) => {
                tracing::warn!("cannot check the token of a reader of metrics: {error}");
                text_reply(StatusCode::SERVICE_UNAVAILABLE, "cannot check the token; see the log\n")
            }
            Err(_) => text_reply(StatusCode::SERVICE_UNAVAILABLE, "cannot check the token in time\n"),
        }
    }

    /// Decides whether the token may read metrics, from the cache if possible.
    async fn decide(&self, client: &Client, token: &str) -> kube::Result<Decision> {
        let key = digest(&SHA256, token.as_bytes()).as_ref().to_vec();
        if let Some(decision) = self.cache().get(&key, Instant::now()) {
            return Ok(decision);
        }
        let _permit = self.reviews.acquire().await;
        let decision = review(client, token).await?;
        self.cache().insert(key, decision, Instant::now());
        Ok(decision)
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let token = token.trim();
    (scheme.eq_ignore_ascii_case("Bearer") && (1..=MAX_TOKEN_BYTES).contains(&token.len())).then_some(token)
}

/// Asks the API server whose token this is, and whether that user may read metrics.
async fn review(client: &Client, token: &str) -> kube::Result<Decision> {
    let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: None };
    let login = TokenReview { spec, ..TokenReview::default() };
    let login = Api::all(client.clone()).create(&PostParams::default(), &login).await?;
    let authenticated = login.status.filter(|status| status.authenticated == Some(true));
    let Some(user) = authenticated.and_then(|status| status.user) else {
        return Ok(Decision::Unauthenticated);
    };
    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        non_resource_attributes: Some(NonResourceAttributes {
            path: Some(METRICS_PATH.to_owned()),
            verb: Some("get".to_owned()),
        }),
        resource_attributes: None,
    };
    let access = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let access = Api::all(client.clone()).create(&PostParams::default(), &access).await?;
    let is_allowed = access.status.is_some_and(|status| status.allowed);
    Ok(if is_allowed { Decision::Allowed } else { Decision::Forbidden })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decisions_expire_and_made_up_tokens_leave_room_for_readers() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        for index in 0..1000_u32 {
            cache.insert(index.to_be_bytes().into(), Decision::Unauthenticated, now);
        }
        cache.insert(b"reader".into(), Decision::Allowed, now);
        assert!(cache.0.len() <= MAX_CACHED);
        let after = |seconds| now + Duration::from_secs(seconds);
        assert_eq!(cache.get(&[0; 4], after(4)), Some(Decision::Unauthenticated));
        assert_eq!(cache.get(&[0; 4], after(5)), None);
        assert_eq!(cache.get(b"reader", after(59)), Some(Decision::Allowed));
        assert_eq!(cache.get(b"reader", after(60)), None);
    }
}

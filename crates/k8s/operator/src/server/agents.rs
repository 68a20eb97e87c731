//! Learns from its token which node an agent speaks for.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus};
use kube::Api;
use stanchion_protocol::{AUDIENCE, POLL};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Refusal, refuse};
use crate::context::{Context, lock};

const NODE_NAME: &str = "authentication.kubernetes.io/node-name";
/// How long a revoked token can go on working.
const RECHECK: Duration = Duration::from_secs(60);
const SILENCE: Duration = Duration::from_secs(POLL.as_secs() + 20);
const MAX_TOKEN_BYTES: usize = 8 << 10;

pub struct Agents {
    /// The last accepted token of each node, by its digest.
    known: Mutex<HashMap<String, Known>>,
    /// Anyone who can reach the port can cause a review, so few run at once.
    reviews: Semaphore,
    /// Bounds the memory that uploads take.
    uploads: Semaphore,
    /// The nodes with an upload under way. With one each, a slow node cannot hold up the others.
    uploading: Mutex<HashSet<String>>,
}

struct Known {
    node: String,
    reviewed: Instant,
    heard: Instant,
}

impl Default for Agents {
    fn default() -> Self {
        Self {
            known: Mutex::default(),
            reviews: Semaphore::new(8),
            uploads: Semaphore::new(8),
            uploading: Mutex::default(),
        }
    }
}

/// What a request would gain.
#[derive(PartialEq)]
pub(super) enum Stake {
    /// Nothing, so an old review will do, and an idle cluster makes none.
    Waiting,
    Work,
}

pub(super) struct Upload<'a> {
    agents: &'a Agents,
    node: &'a str,
    turn: Option<SemaphorePermit<'a>>,
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        lock(&self.agents.uploading).remove(self.node);
    }
}

impl Agents {
    pub(super) async fn admit_upload<'a>(&'a self, node: &'a str) -> Result<Upload<'a>, Refusal> {
        if !lock(&self.uploading).insert(node.into()) {
            return refuse(StatusCode::TOO_MANY_REQUESTS, format!("{node} has another upload under way"));
        }
        let mut upload = Upload { agents: self, node, turn: None };
        upload.turn = Some(self.uploads.acquire().await?);
        Ok(upload)
    }

    pub fn is_connected(&self, node: &str) -> bool {
        lock(&self.known).values().any(|known| known.node == node && known.heard.elapsed() < SILENCE)
    }

    /// The caller's node.
    pub(super) async fn identify(
        &self,
        context: &Context,
        headers: &HeaderMap,
        stake: Stake,
    ) -> Result<String, Refusal> {
        let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let Some(token) = token.map(str::trim).filter(|token| (1..=MAX_TOKEN_BYTES).contains(&token.len()))
        else {
            return refuse(StatusCode::UNAUTHORIZED, "a bearer token is needed");
        };
        let digest = stanchion_model::sha256(token.as_bytes());
        if let Some(known) = lock(&self.known).get_mut(&digest)
            && (stake == Stake::Waiting || known.reviewed.elapsed() < RECHECK)
        {
            known.heard = Instant::now();
            return Ok(known.node.clone());
        }

        let _turn = self.reviews.acquire().await?;
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: Some(vec![AUDIENCE.into()]) };
        let review = TokenReview { spec, ..TokenReview::default() };
        let review = Api::all(context.client.clone()).create(&Default::default(), &review).await?;
        let settings = &context.settings;
        let account =
            format!("system:serviceaccount:{}:{}", settings.namespace, settings.agent_service_account);
        let node = node_of(review.status.unwrap_or_default(), &account);

        let mut known = lock(&self.known);
        known.retain(|other, it| {
            *other != digest && Ok(&it.node) != node.as_ref() && it.heard.elapsed() < 10 * SILENCE
        });
        let node = node.or_else(|why| refuse(StatusCode::UNAUTHORIZED, why))?;
        known.insert(digest, Known { node: node.clone(), reviewed: Instant::now(), heard: Instant::now() });
        Ok(node)
    }
}

fn node_of(review: TokenReviewStatus, account: &str) -> Result<String, String> {
    if review.authenticated != Some(true) || !review.audiences.iter().flatten().any(|it| it == AUDIENCE) {
        return Err(format!("the token has expired, or is not for the audience {AUDIENCE}"));
    }
    let user = review.user.unwrap_or_default();
    if user.username.as_deref() != Some(account) {
        return Err(format!("the token is not {account}'s"));
    }
    match user.extra.unwrap_or_default().remove(NODE_NAME).as_deref() {
        Some([node]) => Ok(node.clone()),
        _ => Err("the token is not bound to a node or to a pod on one, which needs Kubernetes 1.30".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_agents_node_bound_token_for_us_is_accepted() {
        let review = json!({"authenticated": true, "audiences": [AUDIENCE],
            "user": {"username": "agent", "extra": {NODE_NAME: ["n1"]}}});
        let judge = |review| node_of(serde_json::from_value(review).unwrap(), "agent");
        assert_eq!(judge(review.clone()), Ok("n1".into()));
        for (field, value) in [
            ("/authenticated", json!(false)),
            ("/audiences", json!(["https://kubernetes.default.svc"])),
            ("/user/username", json!("other")),
            ("/user/extra", json!({})),
        ] {
            let mut review = review.clone();
            *review.pointer_mut(field).unwrap() = value;
            assert!(judge(review).is_err(), "{field}");
        }
    }
}

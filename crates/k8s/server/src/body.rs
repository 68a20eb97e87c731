//! Reads request bodies within limits of size, time and memory, and builds replies.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time;

/// A response that is held whole in memory.
pub type Reply = Response<Full<Bytes>>;

pub fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn text_reply(status: StatusCode, text: impl Into<Bytes>) -> Reply {
    reply(status, "text/plain; charset=utf-8", text)
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the request's body is over the limit of {0} bytes")]
    TooLarge(usize),
    #[error("the request's body did not arrive within {0:?}")]
    TooSlow(Duration),
    #[error("the request's body broke off")]
    Broken,
    #[error("too many large requests are open; try again")]
    OverBudget,
}

impl BodyError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow(_) => StatusCode::REQUEST_TIMEOUT,
            Self::Broken => StatusCode::BAD_REQUEST,
            Self::OverBudget => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// Bounds the memory of the large bodies that are held at once. Small ones never wait for them.
pub struct BodyBudget {
    /// Bodies under this many bytes take nothing from the budget.
    pub small: u32,
    /// The largest body, in bytes.
    pub limit: u32,
    pub timeout: Duration,
    /// One permit for each byte, and at least `limit`.
    pub free: Semaphore,
}

impl BodyBudget {
    /// As [`read_body`], but a large body first waits for its share of the budget. Dropping the permit returns it.
    pub async fn read(&self, body: Incoming) -> Result<(Bytes, Option<SemaphorePermit<'_>>), BodyError> {
        let mut permit = None;
        // One that is over the limit is refused unread, so it needs no budget.
        if let Ok(size) = u32::try_from(body.size_hint().upper().unwrap_or(self.limit.into()))
            && (self.small..=self.limit).contains(&size)
        {
            let waited = time::timeout(self.timeout, self.free.acquire_many(size)).await;
            permit = Some(waited.ok().and_then(Result::ok).ok_or(BodyError::OverBudget)?);
        }
        Ok((read_body(body, self.limit as usize, self.timeout).await?, permit))
    }
}

/// Reads a whole body. One that announces more than `limit` bytes is refused unread.
pub async fn read_body(body: Incoming, limit: usize, timeout: Duration) -> Result<Bytes, BodyError> {
    if body.size_hint().lower() > limit as u64 {
        return Err(BodyError::TooLarge(limit));
    }
    match time::timeout(timeout, Limited::new(body, limit).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(BodyError::TooLarge(limit)),
        Ok(Err(_)) => Err(BodyError::Broken),
        Err(_) => Err(BodyError::TooSlow(timeout)),
    }
}

//! Reading one resource or list from the API server.

use std::time::Duration;

use serde_json::Value;
use stanchion_client::{Pager, RepeatedPage};
use stanchion_model::Unavailable;

pub(crate) const CONCURRENT_REQUESTS: usize = 8;
const PAGE_SIZE: usize = 500;
const MAX_BYTES: usize = 512 << 20;
/// Content is untrusted, and a GET of these reaches into workloads or never ends.
const FORBIDDEN_SUBRESOURCES: [&str; 6] =
    ["proxy", "exec", "attach", "portforward", "log", "ephemeralcontainers"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    /// Holds the HTTP status, if the server answered, and the message.
    #[error("{1}")]
    Failed(Option<u16>, String),
    #[error("content may not read pull secrets, or the Secrets of the operator's own namespace")]
    Withheld,
    #[error("it is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    Paging(#[from] RepeatedPage),
}

impl RequestError {
    pub fn other(message: impl ToString) -> Self {
        Self::Failed(None, message.to_string())
    }
}

/// The API server, as content may read it.
pub struct Api {
    pub client: kube::Client,
    /// The limit on each request.
    pub timeout: Duration,
    /// Path prefixes that content may not read, although the client can.
    pub withheld: Vec<String>,
}

/// Refuses what is not a plain read of a resource.
pub(crate) fn check_uri(uri: &str) -> Result<(), Unavailable> {
    let path = uri.split('?').next().unwrap_or_default();
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let after_version = match segments[..] {
        ["version"] => &[][..],
        ["api", _, ref rest @ ..] | ["apis", _, _, ref rest @ ..] => rest,
        _ => return Err(Unavailable(format!("{uri} is not the path of an API resource"))),
    };
    let resource = if let ["namespaces", _, rest @ ..] = after_version { rest } else { after_version };
    let is_plain = path.starts_with('/')
        && !path.contains('%')
        && !segments.iter().any(|segment| matches!(*segment, "" | "." | ".."))
        && after_version.first() != Some(&"watch")
        && !resource.iter().skip(2).any(|segment| FORBIDDEN_SUBRESOURCES.contains(segment));
    if is_plain { Ok(()) } else { Err(Unavailable(format!("content may not ask for {uri}"))) }
}

impl Api {
    /// Returns an id for the cluster. Kubernetes has none, so by convention it is the UID of `kube-system`.
    pub async fn cluster_id(&self) -> Option<String> {
        let namespace = self.get("/api/v1/namespaces/kube-system").await.ok()??;
        Some(format!("cluster:{}", namespace["metadata"]["uid"].as_str()?))
    }

    /// Reads a resource, or `None` if it does not exist. A list is read whole, whatever `limit` the URI has.
    pub(crate) async fn get(&self, uri: &str) -> Result<Option<Value>, Unavailable> {
        let mut reply = self.read_all_pages(uri).await;
        // The list changed too much between two pages. One more try is nearly always enough.
        if matches!(reply, Err(RequestError::Failed(Some(410), _))) {
            reply = self.read_all_pages(uri).await;
        }
        match reply {
            Err(RequestError::Failed(Some(404), _)) => Ok(None),
            reply => reply.map(Some).map_err(|error| Unavailable(format!("cannot fetch {uri}: {error}"))),
        }
    }

    async fn read_all_pages(&self, uri: &str) -> Result<Value, RequestError> {
        let (mut whole, mut pager, mut bytes) = (None::<Value>, Pager::new(uri, PAGE_SIZE), 0);
        while let Some(uri) = pager.next_uri() {
            let text = self.get_text(&uri).await?;
            bytes += text.len();
            if bytes > MAX_BYTES {
                return Err(RequestError::TooLarge);
            }
            let mut page: Value = serde_json::from_str(&text)
                .map_err(|error| RequestError::other(format!("the reply is not JSON: {error}")))?;
            let next = page.get_mut("metadata").and_then(Value::as_object_mut).and_then(|metadata| {
                metadata.remove("remainingItemCount");
                metadata.remove("continue")
            });
            match (whole.as_mut().and_then(list_items), list_items(&mut page)) {
                (Some(all), Some(more)) => all.append(more),
                _ => whole = Some(page),
            }
            pager.advance(next.as_ref().and_then(Value::as_str).unwrap_or_default())?;
        }
        Ok(whole.unwrap_or_default())
    }

    pub(crate) async fn get_text(&self, uri: &str) -> Result<String, RequestError> {
        if self.withheld.iter().any(|prefix| uri.starts_with(prefix)) {
            return Err(RequestError::Withheld);
        }
        let request = http::Request::get(uri).body(Vec::new()).map_err(RequestError::other)?;
        let timed_out = |_| RequestError::other(format!("timed out after {} s", self.timeout.as_secs_f32()));
        let reply = tokio::time::timeout(self.timeout, self.client.request_text(request)).await;
        let reply = reply.map_err(timed_out)?.map_err(stanchion_client::code_and_cause);
        reply.map_err(|(status, message)| RequestError::Failed(status, message))
    }
}

pub(crate) fn list_items(list: &mut Value) -> Option<&mut Vec<Value>> {
    list.get_mut("items")?.as_array_mut()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allows_only_plain_reads() {
        for uri in
            ["/version", "/api/v1/namespaces/log/configmaps/proxy", "/apis/a.io/v1/proxies/cluster?limit=5"]
        {
            assert_eq!(check_uri(uri), Ok(()), "{uri}");
        }
        for uri in [
            "/api/v1/nodes/a/proxy/logs",
            "/api/v1/namespaces/a/pods/b/exec?command=sh",
            "/api/v1/namespaces/a/pods/b/%70roxy",
            "/api/v1/watch/pods",
            "/api/v1/../../logs",
            "/debug/pprof",
            "https://example.test/api/v1/pods",
        ] {
            assert!(check_uri(uri).is_err(), "{uri}");
        }
    }
}

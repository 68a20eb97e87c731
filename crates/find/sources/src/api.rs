//! Reading one resource or list from the API server.

use std::time::Duration;

use serde_json::Value;
use stanchion_client::Pager;

const PAGE_SIZE: usize = 500;
const MAX_BYTES: usize = 512 << 20;
/// Content is untrusted, and a GET of these reaches into workloads or never ends.
const FORBIDDEN_SUBRESOURCES: [&str; 6] =
    ["proxy", "exec", "attach", "portforward", "log", "ephemeralcontainers"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Failure {
    NotFound,
    Other(String),
}

/// The API server, as content may read it.
pub struct Api {
    pub client: kube::Client,
    /// For each request.
    pub timeout: Duration,
    /// The starts of paths that the client may read only for itself.
    pub withheld: Vec<String>,
}

/// Refuses what is not a plain read of a resource.
pub(crate) fn check_uri(uri: &str) -> Result<(), Failure> {
    let path = uri.split('?').next().unwrap_or_default();
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let after_version = match segments[..] {
        ["version"] => &[][..],
        ["api", _, ref rest @ ..] | ["apis", _, _, ref rest @ ..] => rest,
        _ => return Err(Failure::Other(format!("{uri} is not the path of an API resource"))),
    };
    let resource = if let ["namespaces", _, rest @ ..] = after_version { rest } else { after_version };
    let is_plain = path.starts_with('/')
        && !path.contains('%')
        && !segments.iter().any(|segment| matches!(*segment, "" | "." | ".."))
        && after_version.first() != Some(&"watch")
        && !resource.iter().skip(2).any(|segment| FORBIDDEN_SUBRESOURCES.contains(segment));
    if is_plain { Ok(()) } else { Err(Failure::Other(format!("content may not ask for {uri}"))) }
}

impl Api {
    /// Kubernetes has no id for a cluster, and by convention the UID of `kube-system` stands for one.
    pub async fn cluster_id(&self) -> Option<String> {
        let namespace = self.get("/api/v1/namespaces/kube-system").await.ok()?;
        Some(format!("cluster:{}", namespace["metadata"]["uid"].as_str()?))
    }

    /// A list comes back whole, whatever `limit` the URI has: a part of it would prove nothing.
    pub(crate) async fn get(&self, uri: &str) -> Result<Value, Failure> {
        match self.pages(uri).await {
            // The list changed too much between two pages. One more try is nearly always enough.
            Err((Some(410), _)) => self.pages(uri).await,
            result => result,
        }
        .map_err(|(code, message)| match code {
            Some(404) => Failure::NotFound,
            _ => Failure::Other(format!("cannot fetch {uri}: {message}")),
        })
    }

    async fn pages(&self, uri: &str) -> Result<Value, (Option<u16>, String)> {
        let (mut whole, mut pager, mut bytes) = (None::<Value>, Pager::new(uri, PAGE_SIZE), 0);
        while let Some(uri) = pager.next_uri() {
            let text = self.text(&uri).await?;
            bytes += text.len();
            if bytes > MAX_BYTES {
                return Err((None, format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20)));
            }
            let mut page: Value = serde_json::from_str(&text)
                .map_err(|error| (None, format!("the reply is not JSON: {error}")))?;
            let next = page.get_mut("metadata").and_then(Value::as_object_mut).and_then(|metadata| {
                metadata.remove("remainingItemCount");
                metadata.remove("continue")
            });
            match (whole.as_mut().and_then(items), items(&mut page)) {
                (Some(all), Some(more)) => all.append(more),
                _ => whole = Some(page),
            }
            let token = next.as_ref().and_then(Value::as_str).unwrap_or_default();
            pager.advance(token).map_err(|error| (None, error.to_string()))?;
        }
        Ok(whole.unwrap_or_default())
    }

    pub(crate) async fn text(&self, uri: &str) -> Result<String, (Option<u16>, String)> {
        if self.withheld.iter().any(|start| uri.starts_with(start)) {
            return Err((
                None,
                "content may not read pull secrets, or the Secrets of the operator's own namespace".into(),
            ));
        }
        let request = http::Request::get(uri).body(Vec::new()).map_err(|error| (None, error.to_string()))?;
        match tokio::time::timeout(self.timeout, self.client.request_text(request)).await {
            Ok(Ok(text)) => Ok(text),
            Ok(Err(error)) => Err(stanchion_client::code_and_cause(error)),
            Err(_) => Err((None, format!("timed out after {} s", self.timeout.as_secs_f32()))),
        }
    }
}

pub(crate) fn items(list: &mut Value) -> Option<&mut Vec<Value>> {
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

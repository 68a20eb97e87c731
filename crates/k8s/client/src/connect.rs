//! Makes the client, and decides when it repeats a request.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Request, Response};
use kube::client::retry::RetryPolicy;
use kube::client::{Body, ClientBuilder};
use kube::{Client, Config};
use tower::BoxError;
use tower::buffer::BufferLayer;
use tower::retry::{Policy, RetryLayer};
use tower::util::MapErrLayer;

/// Ends a request to a server that has vanished. It is longer than a healthy watch stays silent.
const READ_TIMEOUT: Duration = Duration::from_secs(310);

/// Makes a client that, as client-go does, repeats a request only if the answer has a `Retry-After` header.
/// kube's own policy would spend minutes on the 503 of a dead kubelet or aggregated API, and hide the cause.
pub fn connect(mut config: Config) -> anyhow::Result<Client> {
    (config.default_retry, config.read_timeout, config.reset_reader_on_write) =
        (false, Some(READ_TIMEOUT), true);
    let policy =
        RetryAfterOnly(RetryPolicy::new(Duration::from_millis(50), Duration::from_secs(1), 10, true)?);
    let builder = ClientBuilder::try_from(config)?;
    let builder = builder.with_layer(&MapErrLayer::new(crate::credential_errors::without_credentials));
    Ok(builder.with_layer(&BufferLayer::new(1024)).with_layer(&RetryLayer::new(policy)).build())
}

#[derive(Clone)]
struct RetryAfterOnly(RetryPolicy);

impl<B> Policy<Request<Body>, Response<B>, BoxError> for RetryAfterOnly {
    type Future = tokio::time::Sleep;

    fn retry(
        &mut self,
        request: &mut Request<Body>,
        result: &mut Result<Response<B>, BoxError>,
    ) -> Option<Self::Future> {
        let has_retry_after =
            result.as_ref().is_ok_and(|response| response.headers().contains_key(RETRY_AFTER));
        has_retry_after.then(|| self.0.retry(request, result)).flatten()
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        Policy::<_, Response<B>, _>::clone_request(&mut self.0, request)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use super::*;

    #[tokio::test]
    async fn only_retry_after_repeats_a_request() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let config = Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        std::thread::spawn(move || {
            for (stream, head) in listener.incoming().zip(["429 X\r\nretry-after: 0", "503 X", "200 X"]) {
                let mut stream = stream.unwrap();
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n").unwrap();
            }
        });
        let response = connect(config).unwrap().send(Request::new(Body::empty())).await.unwrap();
        assert_eq!(response.status(), 503);
    }
}

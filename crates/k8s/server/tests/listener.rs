//! The TLS listener, over real sockets on loopback.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use stanchion_server::{BodyBudget, Credentials, Limits, Shutdown, Tls, crypto_provider, reply, serve_tls};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// Only bounds a failing test.
const TIMEOUT: Duration = Duration::from_secs(60);
const ECHO: &str = "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\nhi";

struct Echo {
    address: SocketAddr,
    credentials: Credentials,
    tls: Tls,
    shutdown: Shutdown,
    budget: &'static BodyBudget,
    /// More than a socket's buffers hold.
    large: &'static Bytes,
    task: JoinHandle<()>,
}

fn new_credentials() -> Credentials {
    Credentials::ephemeral(&["127.0.0.1".to_owned()]).expect("a certificate")
}

impl Echo {
    async fn start() -> Self {
        Self::with_timeout(TIMEOUT).await
    }

    async fn with_timeout(timeout: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let address = listener.local_addr().expect("an address");
        let (credentials, tls, shutdown) = (new_credentials(), Tls::default(), Shutdown::default());
        tls.load(&credentials, None).expect("usable credentials");
        let limits = Limits { head: timeout, ..Limits::default() };
        let budget =
            &*Box::leak(Box::new(BodyBudget { small: 4, limit: 8, timeout, free: Semaphore::new(8) }));
        let large = &*Box::leak(Box::new(Bytes::from(vec![0; 64 << 20])));
        let task = tokio::spawn(serve_tls(
            listener,
            tls.clone(),
            limits,
            shutdown.clone(),
            move |request| async move {
                if request.uri() == "/large" {
                    return reply(StatusCode::OK, "text/plain", large.clone());
                }
                match budget.read(request.into_body()).await {
                    Ok((body, _)) => reply(StatusCode::OK, "text/plain", body),
                    Err(error) => reply(error.status(), "text/plain", error.to_string()),
                }
            },
        ));
        Self { address, credentials, tls, shutdown, budget, large, task }
    }

    async fn connect(&self, trust: &Credentials) -> io::Result<TlsStream<TcpStream>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(trust.trust.as_bytes()).flatten());
        let config = rustls::ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let stream = TcpStream::connect(self.address).await?;
        TlsConnector::from(Arc::new(config)).connect(self.address.ip().into(), stream).await
    }

    async fn open(&self) -> TlsStream<TcpStream> {
        self.connect(&self.credentials).await.expect("a connection")
    }
}

/// What comes back; nothing if the server hangs up.
async fn send(stream: &mut (impl AsyncReadExt + AsyncWriteExt + Unpin), text: &str) -> String {
    let mut buffer = [0; 1024];
    let exchange = async {
        stream.write_all(text.as_bytes()).await?;
        stream.read(&mut buffer).await
    };
    let length = tokio::time::timeout(TIMEOUT, exchange).await.expect("an answer or a hang-up");
    String::from_utf8_lossy(&buffer[..length.unwrap_or(0)]).into_owned()
}

#[tokio::test]
async fn slow_clients_are_dropped_and_resting_ones_kept() {
    let echo = Echo::with_timeout(Duration::from_secs(3)).await;
    let mut resting = echo.open().await;
    assert!(send(&mut resting, ECHO).await.ends_with("hi"));
    assert_eq!(send(&mut TcpStream::connect(echo.address).await.unwrap(), "").await, "");
    assert_eq!(send(&mut echo.open().await, "POST / HT").await, "");
    assert!(send(&mut echo.open().await, ECHO.trim_end_matches('i')).await.starts_with("HTTP/1.1 408"));
    assert!(send(&mut resting, ECHO).await.ends_with("hi"));
}

#[tokio::test]
async fn a_large_reply_is_sent_from_the_shared_bytes_and_not_from_a_copy() {
    let echo = Echo::start().await;
    let mut slow = echo.open().await;
    assert!(echo.large.is_unique());
    assert!(send(&mut slow, "GET /large HTTP/1.1\r\nhost: a\r\n\r\n").await.starts_with("HTTP/1.1 200"));
    assert!(!echo.large.is_unique());
}

#[tokio::test]
async fn large_bodies_are_refused_announced_or_not() {
    let echo = Echo::start().await;
    for rest in ["content-length: 9\r\n\r\n", "transfer-encoding: chunked\r\n\r\n9\r\n123456789\r\n"] {
        let answer = send(&mut echo.open().await, &format!("POST / HTTP/1.1\r\nhost: a\r\n{rest}")).await;
        assert!(answer.starts_with("HTTP/1.1 413"), "{answer}");
    }
}

#[tokio::test]
async fn large_bodies_take_turns_and_small_ones_do_not() {
    let echo = Echo::with_timeout(Duration::from_secs(3)).await;
    let large = "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 5\r\n\r\nhello";
    let taken = echo.budget.free.acquire_many(4).await.unwrap();
    assert!(send(&mut echo.open().await, ECHO).await.ends_with("hi"));
    assert!(send(&mut echo.open().await, large).await.starts_with("HTTP/1.1 503"));
    drop(taken);
    for _ in 0..2 {
        assert!(send(&mut echo.open().await, large).await.ends_with("hello"));
    }
}

#[tokio::test]
async fn a_reload_spares_open_connections_and_a_bad_one_changes_nothing() {
    let (echo, next) = (Echo::start().await, new_credentials());
    let mut open = echo.open().await;
    let mismatched = Credentials { key: next.key.clone(), ..echo.credentials.clone() };
    assert!(echo.tls.load(&mismatched, None).is_err());
    assert!(echo.connect(&echo.credentials).await.is_ok());

    echo.tls.load(&next, None).unwrap();
    assert!(echo.connect(&echo.credentials).await.is_err());
    assert!(echo.connect(&next).await.is_ok());
    assert!(send(&mut open, ECHO).await.ends_with("hi"));
}

#[tokio::test]
async fn a_client_ca_shuts_out_anonymous_callers() {
    let echo = Echo::start().await;
    echo.tls.load(&echo.credentials, Some(&new_credentials().trust)).unwrap();
    assert_eq!(send(&mut echo.open().await, ECHO).await, "");
}

#[tokio::test]
async fn draining_retires_connections_and_stopping_finishes_requests() {
    let echo = Echo::start().await;
    let (mut retired, mut busy) = (echo.open().await, echo.open().await);
    echo.shutdown.drain();
    assert!(send(&mut retired, ECHO).await.contains("connection: close"));

    let head = "POST / HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 2\r\n\r\n";
    assert!(send(&mut busy, head).await.starts_with("HTTP/1.1 100"));
    echo.shutdown.stop();
    assert!(send(&mut busy, "hi").await.ends_with("hi"));
    echo.task.await.unwrap();
}

//! What Stanchion's long-running processes share.
//!
//! A process calls [`init_logging`] and [`Shutdown::on_signal`], then runs [`serve_tls`] for its work
//! and [`serve_health`] for probes. It shows its metrics over TLS, to those whom [`MetricsAccess`] admits.
//! It keeps a [`Tls`] current from a loop of its own, with
//! [`Credentials`] that are mounted or that a [`SecretKeeper`] makes and rotates.

mod activity;
mod body;
mod certificates;
mod health;
mod listen;
mod logging;
mod metrics;
mod shutdown;
mod tls;

pub use body::{BodyBudget, BodyError, Reply, read_body, reply};
pub use certificates::{Credentials, Schedule, SecretKeeper};
pub use health::serve_health;
pub use hyper::body::Incoming;
pub use listen::{Limits, serve as serve_tls};
pub use logging::init_logging;
pub use metrics::{METRICS_PATH, MetricsAccess};
pub use shutdown::Shutdown;
pub use tls::{Tls, crypto_provider};

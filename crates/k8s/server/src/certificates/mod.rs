//! Serving certificates: mounted ones, or ones that replicas make and rotate through a shared Secret.

mod issue;
mod rotation;
mod secret;

use std::path::Path;

use anyhow::Context;

pub use rotation::Schedule;
pub use secret::SecretKeeper;

/// A server's identity, in PEM. It has no `Debug`, so that the key reaches no log.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    pub certificate: String,
    pub key: String,
    /// The CAs that callers must trust: two during a rotation, and none if someone else publishes them.
    pub trust: String,
}

impl Credentials {
    /// Reads `tls.crt`, `tls.key` and, if it is there, `ca.crt`: the layout of a mounted TLS Secret.
    pub fn read(directory: &Path) -> anyhow::Result<Self> {
        let read = |name| {
            let path = directory.join(name);
            std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let trust = if directory.join("ca.crt").exists() { read("ca.crt")? } else { String::new() };
        Ok(Self { certificate: read("tls.crt")?, key: read("tls.key")?, trust })
    }

    /// A new CA and a certificate from it for these DNS names and addresses, valid for a day.
    pub fn ephemeral(names: &[String]) -> anyhow::Result<Self> {
        let issued = issue::Generation::issue(names.to_vec(), jiff::Timestamp::now().as_second(), 86_400)?;
        Ok(Self { certificate: issued.certificate, key: issued.key, trust: issued.ca })
    }
}

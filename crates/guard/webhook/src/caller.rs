//! Distinguishes the API server from anyone else who can reach the port.
//!
//! By default the API server shows a webhook no credentials. The registered paths therefore end in a random
//! key, which only those who may read the webhook configuration can look up. The API server quotes the path
//! when a call fails, so each replica that starts replaces the key.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::anyhow;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use parking_lot::Mutex;
use ring::rand::{SystemRandom, generate};
use tokio::time::Instant;

use crate::cluster::{Kind, Reader};

const PREFIX: &str = "/caller-";
const KEY_BYTES: usize = 16;
/// How long a key works after it was last seen in the configuration. API servers follow a change within seconds.
const KEY_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Callers {
    name: String,
    /// The key that this replica registers when it starts.
    pub own_key: String,
    last_seen: Mutex<HashMap<String, Instant>>,
    last_read: tokio::sync::Mutex<Option<Instant>>,
}

impl Callers {
    pub fn new(name: &str) -> anyhow::Result<Self> {
        let random = generate::<[u8; KEY_BYTES]>(&SystemRandom::new());
        let random = random.map_err(|_| anyhow!("the system gives no random numbers"))?;
        Ok(Self { name: name.to_owned(), own_key: hex::encode(random.expose()), ..Self::default() })
    }

    /// Notes that `key` is registered now, and forgets the keys that have expired.
    pub fn accept(&self, key: &str) {
        let mut last_seen = self.last_seen.lock();
        last_seen.retain(|_, seen| seen.elapsed() < KEY_LIFETIME);
        last_seen.insert(key.to_owned(), Instant::now());
    }

    /// Whether `key` is a registered one. Another replica may just have registered an unknown key, so the
    /// configuration is then read again.
    pub async fn is_registered(&self, reader: Reader<'_>, key: &str) -> bool {
        let is_known = || self.last_seen.lock().get(key).is_some_and(|seen| seen.elapsed() < KEY_LIFETIME);
        if !is_known() {
            let _ = Box::pin(self.read_key(reader.halfway())).await;
        }
        is_known()
    }

    /// Accepts the key in the stored configuration. Concurrent callers share one read.
    async fn read_key(&self, reader: Reader<'_>) -> anyhow::Result<()> {
        let asked = Instant::now();
        let mut last_read = reader.in_time(self.last_read.lock()).await?;
        if last_read.is_none_or(|started| started < asked) {
            *last_read = Some(Instant::now());
            let kind = Kind::named("admissionregistration.k8s.io", "v1", "validatingwebhookconfigurations");
            let stored = reader.get(&kind.path("", &self.name)).await?;
            if let Some(key) = stored.as_ref().and_then(registered_key) {
                self.accept(key);
            }
        }
        Ok(())
    }
}

pub fn with_key(path: &str, key: &str) -> String {
    [path, PREFIX, key].concat()
}

/// Splits a request's path into the route's own path and the key that follows it.
pub fn split_key(path: &str) -> (&str, Option<&str>) {
    let is_key = |key: &str| key.len() == 2 * KEY_BYTES && key.bytes().all(|byte| byte.is_ascii_hexdigit());
    let split = path.rsplit_once(PREFIX).filter(|(_, key)| is_key(key));
    split.map_or((path, None), |(route, key)| (route, Some(key)))
}

pub fn registered_key(stored: &ValidatingWebhookConfiguration) -> Option<&str> {
    let client = &stored.webhooks.as_ref()?.first()?.client_config;
    split_key(client.url.as_ref().or_else(|| client.service.as_ref()?.path.as_ref())?).1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_may_be_named_like_a_key() {
        let key = Callers::new("guard").unwrap().own_key;
        assert_ne!(key, Callers::new("guard").unwrap().own_key);
        assert_eq!(split_key("/freeze/caller-a"), ("/freeze/caller-a", None));
        assert_eq!(split_key(&with_key("/freeze/caller-a", &key)), ("/freeze/caller-a", Some(key.as_str())));
    }
}

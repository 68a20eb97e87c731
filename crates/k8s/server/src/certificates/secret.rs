//! Stores the certificates and the state of their rotation in a Secret.

use std::collections::BTreeMap;

use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};

use super::Credentials;
use super::rotation::{Observed, Plan, Rotation, Schedule};

/// Set on the Secret, with any value, this starts a rotation. It is removed when the rotation starts.
const ROTATE_ANNOTATION: &str = "stanchion.dev/rotate";
const STATE: &str = "rotation.json";

/// Keeps `tls.crt`, `tls.key` and `ca.crt` in a Secret that all replicas share. Needs `get` and
/// `update` on it, and `create` unless it exists (empty will do).
pub struct SecretKeeper {
    secrets: Api<Secret>,
    name: String,
    names: Vec<String>,
    schedule: Schedule,
    last: Option<Rotation>,
}

impl SecretKeeper {
    /// `names` are the DNS names and addresses that callers use.
    pub fn new(client: Client, namespace: &str, name: &str, names: Vec<String>, schedule: Schedule) -> Self {
        let secrets = Api::namespaced(client, namespace);
        Self { secrets, name: name.to_owned(), names, schedule, last: None }
    }

    /// Takes the rotation's next step, if one is due, and returns what to serve and publish.
    ///
    /// Call it several times per [`Schedule::overlap`]. `published` is the bundle that callers have
    /// now: a new certificate waits for its CA to be there.
    pub async fn refresh(&mut self, published: &str) -> anyhow::Result<Credentials> {
        let mut attempts = 1..5;
        loop {
            match self.attempt(published).await {
                Err(error) if is_write_race(&error) && attempts.next().is_some() => {}
                done => {
                    return done.with_context(|| format!("cannot keep certificates in Secret {}", self.name));
                }
            }
        }
    }

    /// Whether the last credentials were made here. Anyone else's can change without an overlap.
    pub fn is_issuer(&self) -> bool {
        self.last.is_some()
    }

    /// Whether a keeper made what this Secret holds.
    pub fn has_issued(secret: &Secret) -> bool {
        text(secret, STATE).is_some()
    }

    /// Reads the Secret, takes one step of the rotation, and stores the result if it differs.
    async fn attempt(&mut self, published: &str) -> anyhow::Result<Credentials> {
        let mut secret = self.secrets.get_opt(&self.name).await?.unwrap_or_default();
        let stored = stored_rotation(&secret)?;
        if stored.is_none()
            && let Some(foreign) = credentials_in(&secret)
        {
            self.last = None;
            return Ok(foreign);
        }

        let rotation_requested = secret.annotations().contains_key(ROTATE_ANNOTATION);
        let now = jiff::Timestamp::now().as_second();
        let observed = Observed { now, names: &self.names, published, rotation_requested };
        let Plan { rotation, still_requested } =
            Rotation::plan(stored.as_ref(), self.last.as_ref(), observed, self.schedule)?;
        if stored.as_ref() != Some(&rotation) {
            let annotations = secret.annotations_mut();
            if still_requested {
                annotations.entry(ROTATE_ANNOTATION.to_owned()).or_insert_with(|| "restored".to_owned());
            } else {
                annotations.remove(ROTATE_ANNOTATION);
            }
            self.store(secret, &rotation).await?;
        }
        Ok(self.last.insert(rotation).credentials())
    }

    /// Writes the state and its credentials to the Secret, which is created if need be.
    async fn store(&self, mut secret: Secret, rotation: &Rotation) -> anyhow::Result<()> {
        let Credentials { certificate, key, trust } = rotation.credentials();
        let state = serde_json::to_string(rotation)?;
        let data = [("tls.crt", certificate), ("tls.key", key), ("ca.crt", trust), (STATE, state)];
        secret.data =
            Some(BTreeMap::from(data.map(|(name, text)| (name.to_owned(), ByteString(text.into())))));
        if secret.metadata.resource_version.is_none() {
            secret.metadata.name = Some(self.name.clone());
            secret.type_ = Some("kubernetes.io/tls".to_owned());
        }
        stanchion_client::put(&self.secrets, &secret).await?;
        Ok(())
    }
}

/// Whether a write lost a race with another writer, or with a deletion.
fn is_write_race(error: &anyhow::Error) -> bool {
    matches!(stanchion_client::status_code(error), Some(404 | 409))
}

/// The value of one key of the Secret, unless it is missing or empty.
fn text(secret: &Secret, key: &str) -> Option<String> {
    let bytes = &secret.data.as_ref()?.get(key)?.0;
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
}

/// Decodes the rotation's state. A later release's gives `None`, so that its certificate is served as it is.
fn stored_rotation(secret: &Secret) -> anyhow::Result<Option<Rotation>> {
    let Some(state) = text(secret, STATE) else { return Ok(None) };
    // The decoder's own error can quote the key.
    let damaged = || format!("its {STATE} is damaged; delete the Secret to start afresh");
    let state: serde_json::Value = serde_json::from_str(&state).ok().with_context(damaged)?;
    if state["version"].as_u64() > Some(Rotation::VERSION.into()) {
        return Ok(None);
    }
    serde_json::from_value(state).ok().map(Some).with_context(damaged)
}

/// The certificate and key in the Secret, if it has both.
fn credentials_in(secret: &Secret) -> Option<Credentials> {
    let trust = text(secret, "ca.crt").unwrap_or_default();
    Some(Credentials { certificate: text(secret, "tls.crt")?, key: text(secret, "tls.key")?, trust })
}

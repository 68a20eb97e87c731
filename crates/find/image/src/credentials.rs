//! Reads registry logins from pull secrets. Credential helpers are programs, so they are not supported.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use oci_spec::distribution::Reference;
use serde::Deserialize;

/// A pull secret could not be parsed. The decoder's own error is dropped, because it can quote a password.
#[derive(Debug, thiserror::Error)]
#[error("it is not a Docker configuration in JSON")]
pub struct InvalidDockerConfig;

/// Logins by registry or repository prefix. It has no `Debug`, so that none reaches a log.
#[derive(Default)]
pub struct Credentials(Vec<(String, Login)>);

#[derive(Clone)]
pub(crate) struct Login {
    pub user: String,
    pub password: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum DockerConfig {
    Current { auths: BTreeMap<String, Entry> },
    Legacy(BTreeMap<String, Entry>),
}

#[derive(Deserialize)]
struct Entry {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

impl Entry {
    /// Decodes the entry's `auth` field, or else takes its user name and password.
    fn into_login(self) -> Option<Login> {
        let Some(encoded) = self.auth.filter(|encoded| !encoded.is_empty()) else {
            return Some(Login { user: self.username?, password: self.password? });
        };
        let decoded = BASE64_STANDARD_NO_PAD.decode(encoded.trim().trim_end_matches('=')).ok()?;
        let (user, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
        Some(Login { user: user.into(), password: password.trim_end_matches(['\r', '\n']).into() })
    }
}

impl Credentials {
    /// Adds the logins of a `.dockerconfigjson` or `.dockercfg` file.
    pub fn add(&mut self, config: &[u8]) -> Result<(), InvalidDockerConfig> {
        let config = config.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(config);
        let (DockerConfig::Current { auths: logins } | DockerConfig::Legacy(logins)) =
            serde_json::from_slice(config).map_err(|_| InvalidDockerConfig)?;
        let usable = logins.into_iter().filter_map(|(key, entry)| Some((scope(&key), entry.into_login()?)));
        self.0.extend(usable);
        Ok(())
    }

    /// Returns the logins to try for an image, in the kubelet's order: the longest scope first, then the
    /// first added. If none matches, a single `None` stands for anonymous access.
    pub(crate) fn for_image(&self, image: &Reference) -> Vec<Option<Login>> {
        let mut matching: Vec<_> = self.0.iter().filter(|(scope, _)| covers(scope, image)).collect();
        matching.sort_by_key(|(scope, _)| std::cmp::Reverse(scope.len()));
        let anonymous = matching.is_empty().then_some(None);
        matching.into_iter().map(|(_, login)| Some(login.clone())).chain(anonymous).collect()
    }
}

/// Normalises a Docker configuration's key to `REGISTRY[/REPOSITORY]`.
fn scope(key: &str) -> String {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim_end_matches('/');
    match key.strip_suffix("/v1").or(key.strip_suffix("/v2")).unwrap_or(key) {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".into(),
        other => other.to_lowercase(),
    }
}

/// Whether a login's scope includes an image. As for the kubelet, `*` stands for one label of the host name.
fn covers(scope: &str, image: &Reference) -> bool {
    let (host, path) = scope.split_once('/').unwrap_or((scope, ""));
    let registry = image.registry().to_lowercase();
    host.split('.').count() == registry.split('.').count()
        && host.split('.').zip(registry.split('.')).all(|(pattern, label)| pattern == "*" || pattern == label)
        && (path.is_empty() || crate::sources::below(image.repository(), path).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(config: &str, image: &str) -> Option<String> {
        let mut credentials = Credentials::default();
        credentials.add(config.as_bytes()).unwrap();
        credentials.for_image(&image.parse().unwrap()).remove(0).map(|login| login.user)
    }

    #[test]
    fn a_login_goes_only_to_its_own_registry_and_the_closest_wins() {
        let config = r#"{"auths": {
            "https://r.example/v1/": {"username": "host", "password": "x"},
            "r.example/team": {"auth": "dGVhbTpwOnc="},
            "*.wild.example": {"username": "wild", "password": "x"}}}"#;
        assert_eq!(user(config, "r.example/team/a:1").as_deref(), Some("team"));
        assert_eq!(user(config, "r.example/teammate/a:1").as_deref(), Some("host"));
        assert_eq!(user(config, "a.wild.example/a:1").as_deref(), Some("wild"));
        for stranger in ["r.example.org/team/a:1", "r.example:5000/a:1", "a.b.wild.example/a:1"] {
            assert_eq!(user(config, stranger), None, "{stranger}");
        }
    }

    #[test]
    fn reads_the_legacy_format_and_docker_hubs_key() {
        let config =
            "\u{feff}{\"https://index.docker.io/v1/\": {\"username\": \"hub\", \"password\": \"x\"}}\r\n";
        assert_eq!(user(config, "team/content").as_deref(), Some("hub"));
    }

    #[test]
    fn an_error_does_not_quote_the_secret() {
        let error = Credentials::default().add(br#"{"auths": "hunter2"}"#).unwrap_err();
        assert!(!format!("{error:#}").contains("hunter2"));
    }
}

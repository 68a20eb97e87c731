//! The serving certificate, and the CAs that the API server is given for it.

use std::path::PathBuf;

use anyhow::Context;
use k8s_openapi::ByteString;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use stanchion_server::{Credentials, SecretKeeper, Tls};

use crate::{Settings, api_service};

enum Source {
    Mounted(PathBuf),
    Generated(Box<SecretKeeper>),
}

pub struct Certificates {
    source: Source,
    names: Vec<String>,
    client_ca: Option<PathBuf>,
    tls: Tls,
}

impl Certificates {
    pub fn new(client: Client, settings: &Settings, namespace: &str, tls: Tls) -> Self {
        let service_host = || format!("{}.{namespace}.svc", settings.name);
        let mut names = vec![settings.url.as_ref().map_or_else(service_host, |url| url.host().to_owned())];
        names.extend_from_slice(&settings.extra_names);
        let source = settings.certificate_directory.clone().map(Source::Mounted).unwrap_or_else(|| {
            let secret = format!("{}-tls", settings.name);
            let keeper = SecretKeeper::new(client, namespace, &secret, names.clone(), settings.schedule);
            Source::Generated(Box::new(keeper))
        });
        Self { source, names, client_ca: settings.client_ca.clone(), tls }
    }

    /// Checks the configured files at start-up, where a wrong one should end the process.
    pub fn check_files(&self) -> anyhow::Result<()> {
        let credentials = match &self.source {
            Source::Mounted(directory) => Credentials::read(directory)?,
            Source::Generated(_) => {
                Credentials::ephemeral(&self.names).context("cannot make a certificate")?
            }
        };
        Tls::check(&credentials, self.read_client_ca()?.as_deref())
    }

    /// Loads the current certificate, and returns the CA bundle that should replace `published`.
    pub async fn refresh(&mut self, published: &str) -> anyhow::Result<String> {
        let (credentials, is_ours) = match &mut self.source {
            Source::Mounted(directory) => (Credentials::read(directory)?, false),
            Source::Generated(keeper) => (keeper.refresh(published).await?, keeper.is_issuer()),
        };
        // A new certificate is served only once the API server has its CA.
        if !self.tls.is_loaded() || published.contains(&credentials.trust) || is_ours {
            self.tls.load(&credentials, self.read_client_ca()?.as_deref())?;
        }
        Ok(if is_ours { credentials.trust } else { extend_bundle(published, &credentials.trust) })
    }

    fn read_client_ca(&self) -> anyhow::Result<Option<String>> {
        let read = |path: &PathBuf| {
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
        };
        self.client_ca.as_ref().map(read).transpose()
    }

    /// Keeps the CA bundle of assisted-service's APIService current, if it points at the guard.
    pub async fn publish_to_api_service(&self, client: &Client, trust: &str) -> anyhow::Result<()> {
        let kind =
            ApiResource::from_gvk(&GroupVersionKind::gvk("apiregistration.k8s.io", "v1", "APIService"));
        let services = Api::<DynamicObject>::all_with(client.clone(), &kind);
        let Some(found) = services.get_opt(api_service::NAME).await? else { return Ok(()) };
        let (spec, bundle) = (&found.data["spec"], json!(ByteString(trust.into())));
        let part = |name| spec["service"][name].as_str().unwrap_or_default();
        let is_ours = self.names.contains(&format!("{}.{}.svc", part("name"), part("namespace")));
        let is_injected =
            found.metadata.annotations.iter().flatten().any(|(key, _)| key.contains("/inject-ca"));
        if is_ours
            && !is_injected
            && !trust.is_empty()
            && spec["insecureSkipTLSVerify"] != true
            && spec["caBundle"] != bundle
        {
            let patch = Patch::Merge(json!({"spec": {"caBundle": bundle}}));
            services.patch(api_service::NAME, &PatchParams::default(), &patch).await?;
        }
        Ok(())
    }
}

/// Adds `trust` to the published bundle and keeps the previous CAs, because replicas see a mounted Secret
/// change at different times. An empty `trust` leaves the bundle for someone else to inject.
fn extend_bundle(published: &str, trust: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    if published.contains(trust) {
        return published.to_owned();
    }
    let old = published.split(BEGIN).skip(1).map(|rest| format!("{BEGIN}{}\n", rest.trim_end()));
    let old: Vec<_> = old.filter(|certificate| !trust.contains(certificate.trim_end())).collect();
    old[old.len().saturating_sub(trust.matches(BEGIN).count())..].concat() + trust
}

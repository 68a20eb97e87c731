//! The serving certificate, and the CAs that the API server is given for it.

use std::path::PathBuf;

use anyhow::Context;
use k8s_openapi::ByteString;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use stanchion_server::{Credentials, SecretKeeper, Tls};

use crate::{Settings, install};

enum Source {
    Mounted(PathBuf),
    Made(Box<SecretKeeper>),
}

pub struct Certificates {
    source: Source,
    names: Vec<String>,
    client_ca: Option<PathBuf>,
    tls: Tls,
}

impl Certificates {
    pub fn new(client: Client, settings: &Settings, namespace: &str, tls: Tls) -> Self {
        let own = settings
            .url
            .as_ref()
            .map_or_else(|| format!("{}.{namespace}.svc", settings.name), |url| url.host().to_owned());
        let names: Vec<_> = [own].into_iter().chain(settings.extra_names.iter().cloned()).collect();
        let source = settings.certificate_directory.clone().map(Source::Mounted).unwrap_or_else(|| {
            let secret = format!("{}-tls", settings.name);
            Source::Made(Box::new(SecretKeeper::new(
                client,
                namespace,
                &secret,
                names.clone(),
                settings.schedule,
            )))
        });
        Self { source, names, client_ca: settings.client_ca.clone(), tls }
    }

    /// Finds a wrong path or file at the start, where it should end the process.
    pub fn check_files(&self) -> anyhow::Result<()> {
        let credentials = match &self.source {
            Source::Mounted(directory) => Credentials::read(directory)?,
            Source::Made(_) => Credentials::ephemeral(&self.names).context("cannot make a certificate")?,
        };
        Tls::check(&credentials, self.client_ca()?.as_deref())
    }

    /// Serves the certificate that is due, and gives the bundle that should replace `published`.
    pub async fn refresh(&mut self, published: &str) -> anyhow::Result<String> {
        let (credentials, is_ours) = match &mut self.source {
            Source::Mounted(directory) => (Credentials::read(directory)?, false),
            Source::Made(keeper) => (keeper.refresh(published).await?, keeper.is_issuer()),
        };
        // Callers must have the CA first.
        if !self.tls.is_loaded() || published.contains(&credentials.trust) || is_ours {
            self.tls.load(&credentials, self.client_ca()?.as_deref())?;
        }
        Ok(if is_ours { credentials.trust } else { extend_bundle(published, &credentials.trust) })
    }

    fn client_ca(&self) -> anyhow::Result<Option<String>> {
        let read = |path: &PathBuf| {
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
        };
        self.client_ca.as_ref().map(read).transpose()
    }

    /// If assisted-service's APIService points at one of our names, it needs our CAs as they rotate.
    pub async fn publish_to_api_service(&self, client: &Client, trust: &str) -> anyhow::Result<()> {
        let kind =
            ApiResource::from_gvk(&GroupVersionKind::gvk("apiregistration.k8s.io", "v1", "APIService"));
        let services = Api::<DynamicObject>::all_with(client.clone(), &kind);
        let Some(found) = services.get_opt(install::API_SERVICE).await? else { return Ok(()) };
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
            services.patch(install::API_SERVICE, &PatchParams::default(), &patch).await?;
        }
        Ok(())
    }
}

/// Replicas see a mounted Secret change at different times, so the CA before the new ones stays.
/// Without a CA of our own, the bundle is someone else's to inject.
fn extend_bundle(published: &str, trust: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    if published.contains(trust) {
        return published.to_owned();
    }
    let old = published.split(BEGIN).skip(1).map(|rest| format!("{BEGIN}{}\n", rest.trim_end()));
    let old: Vec<_> = old.filter(|certificate| !trust.contains(certificate.trim_end())).collect();
    old[old.len().saturating_sub(trust.matches(BEGIN).count())..].concat() + trust
}

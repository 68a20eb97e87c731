//! One repository, over the OCI distribution protocol. Every reply is read under a limit.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, bail, ensure};
use oci_spec::distribution::Reference;
use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use crate::credentials::Login;
use crate::digest::Digest;
use crate::outage::{failure, is_busy};

/// The size of manifest that the distribution specification asks everyone to take.
const MAX_REPLY_BYTES: usize = 4 << 20;
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
const DENIED: &str = "access was denied; check the image's name and the operator's pull secrets";

#[derive(Clone)]
enum Pass {
    None,
    Login,
    Token(String),
}

pub(crate) struct Repository {
    client: Client,
    name: String,
    url: Url,
    login: Option<Login>,
    pass: Mutex<Pass>,
}

impl Repository {
    pub fn new(
        client: Client,
        scheme: &str,
        image: &Reference,
        login: Option<Login>,
    ) -> anyhow::Result<Self> {
        let name = image.repository().to_owned();
        let url = format!("{scheme}://{}/v2/{name}/", image.resolve_registry()).parse()?;
        Ok(Self { client, name, url, login, pass: Pass::None.into() })
    }

    /// Asks with HEAD first, which registries do not count as a pull.
    pub async fn digest_of(&self, version: &str) -> anyhow::Result<Digest> {
        let path = format!("manifests/{version}");
        let head = self.ask(Method::HEAD, &path).await?;
        match head.headers().get("docker-content-digest").filter(|_| head.status().is_success()) {
            Some(digest) => digest.to_str()?.parse(),
            None => Ok(Digest::of(&read(self.get(&path).await?).await?)),
        }
    }

    pub async fn manifest(&self, digest: &Digest) -> anyhow::Result<Vec<u8>> {
        let bytes = read(self.get(&format!("manifests/{digest}")).await?).await?;
        let mut check = digest.check();
        check.add(&bytes);
        check.finish().context("the manifest is damaged").map(|()| bytes)
    }

    /// By digest alone: a descriptor's `urls` would let an image aim requests at any host.
    pub async fn blob(&self, digest: &Digest) -> anyhow::Result<Response> {
        self.get(&format!("blobs/{digest}")).await
    }

    async fn get(&self, path: &str) -> anyhow::Result<Response> {
        accepted(self.ask(Method::GET, path).await?).await
    }

    /// Tokens are short-lived, so any request may be challenged.
    async fn ask(&self, method: Method, path: &str) -> anyhow::Result<Response> {
        let request = || {
            let request = self.client.request(method.clone(), format!("{}{path}", self.url));
            let request = request.header(ACCEPT, MANIFEST_TYPES);
            match &*self.pass.lock().unwrap_or_else(PoisonError::into_inner) {
                Pass::None => request,
                Pass::Login => self.logged_in(request),
                Pass::Token(token) => request.bearer_auth(token),
            }
        };
        let response = send(request()).await?;
        // A host that the registry redirects to has no claim on the login.
        if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != self.url.origin() {
            return Ok(response);
        }
        let pass = self.answer(&response).await?;
        *self.pass.lock().unwrap_or_else(PoisonError::into_inner) = pass;
        send(request()).await
    }

    async fn answer(&self, refusal: &Response) -> anyhow::Result<Pass> {
        let headers = refusal.headers().get_all(WWW_AUTHENTICATE);
        let challenges = headers.iter().filter_map(|it| http_auth::parse_challenges(it.to_str().ok()?).ok());
        let Some(bearer) = challenges.flatten().find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(Pass::Login);
        };
        let parameter = |name: &str| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|it| it.1.to_unescaped())
        };
        let mut realm: Url =
            parameter("realm").and_then(|it| it.parse().ok()).context("it names no token service")?;
        let service = format!("its token service at {}", realm.origin().ascii_serialization());
        ensure!(realm.scheme() == "https" || self.url.scheme() == "http", "{service} has no TLS");
        realm
            .query_pairs_mut()
            .append_pair("scope", &format!("repository:{}:pull", self.name))
            .extend_pairs(parameter("service").map(|service| ("service", service)));
        let granted =
            async { read(accepted(send(self.logged_in(self.client.get(realm))).await?).await?).await };
        let granted = granted.await.with_context(|| service.clone())?;
        let granted: Value = serde_json::from_slice(&granted).unwrap_or_default();
        let token = granted["token"].as_str().or(granted["access_token"].as_str());
        Ok(Pass::Token(token.with_context(|| format!("{service} gave no token"))?.into()))
    }

    fn logged_in(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.login {
            Some(Login { user, password }) => request.basic_auth(user, Some(password)),
            None => request,
        }
    }
}

/// The address is left out of errors, since a redirect's may be signed.
async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    Ok(request.send().await.map_err(reqwest::Error::without_url)?)
}

async fn accepted(response: Response) -> anyhow::Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let reply: Value = serde_json::from_slice(&read(response).await?).unwrap_or_default();
    let said = reply["errors"][0]["message"].as_str().map(|it| format!(" ({it})")).unwrap_or_default();
    match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => bail!("{DENIED}{said}"),
        StatusCode::NOT_FOUND => bail!("there is no such repository, tag or digest{said}"),
        _ => Err(failure(is_busy(status), format!("it answered {status}{said}"))),
    }
}

async fn read(mut response: Response) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        ensure!(
            bytes.len() + chunk.len() <= MAX_REPLY_BYTES,
            "its reply is over the limit of {} MiB",
            MAX_REPLY_BYTES >> 20
        );
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

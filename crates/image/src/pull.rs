use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures::TryStreamExt;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::manifest::{ImageIndexEntry, OciDescriptor};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};

use crate::layer::{self, Found};
use crate::{Credentials, MAX_DOWNLOAD_BYTES, MAX_LAYERS, MAX_LINKS, Mirror, sources};

const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const DOWNLOAD_WITHIN: Duration = Duration::from_secs(15 * 60);

/// How to reach registries. `HTTPS_PROXY` and `NO_PROXY` apply too.
#[derive(Clone, Debug, Default)]
pub struct Registries {
    /// Registries, as `HOST[:PORT]`, that speak HTTP without TLS.
    pub plain_http: Vec<String>,
    pub mirrors: Vec<Mirror>,
    /// Authorities to trust beside the system's, one certificate each, in DER.
    pub authorities: Vec<Vec<u8>>,
}

/// An image that a registry has, pinned to a digest.
pub struct Image {
    client: Client,
    reference: Reference,
    auth: RegistryAuth,
}

impl Registries {
    /// Asks the mirrors in turn, or else the image's own registry, what `image` is now.
    pub async fn resolve(&self, image: &str, credentials: &Credentials) -> anyhow::Result<Image> {
        let mut failures = Vec::new();
        for reference in sources::candidates(image, &self.mirrors)? {
            let (client, auth) = (self.client(reference.registry())?, credentials.for_image(&reference));
            match within(ANSWER_WITHIN, async { Ok(client.fetch_manifest_digest(&reference, &auth).await?) })
                .await
            {
                Ok(digest) => {
                    return Ok(Image { client, reference: reference.clone_with_digest(digest), auth });
                }
                Err(error) => failures.push(format!("{}: {}", reference.registry(), explain(&error))),
            }
        }
        bail!("{}", failures.join("; "))
    }

    /// A client remembers logins and tokens, so each pull has its own and sees a changed secret.
    fn client(&self, registry: &str) -> anyhow::Result<Client> {
        let certificate =
            |der: &Vec<u8>| Certificate { encoding: CertificateEncoding::Der, data: der.clone() };
        let plain = self.plain_http.iter().any(|listed| listed == registry);
        Ok(Client::try_from(ClientConfig {
            protocol: if plain { ClientProtocol::Http } else { ClientProtocol::Https },
            extra_root_certificates: self.authorities.iter().map(certificate).collect(),
            platform_resolver: Some(Box::new(choose_platform)),
            connect_timeout: Some(Duration::from_secs(10)),
            read_timeout: Some(ANSWER_WITHIN),
            user_agent: concat!("stanchion/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        })?)
    }
}

/// Content is data, so where an index lacks this machine's architecture any Linux image will do.
fn choose_platform(entries: &[ImageIndexEntry]) -> Option<String> {
    let linux =
        |entry: &&ImageIndexEntry| entry.platform.as_ref().is_none_or(|it| it.os.to_string() == "linux");
    oci_client::client::current_platform_resolver(entries)
        .or_else(|| entries.iter().find(linux).map(|entry| entry.digest.clone()))
}

impl Image {
    pub fn digest(&self) -> &str {
        self.reference.digest().unwrap_or_default()
    }

    /// Copies the file at `path` to `out`. Layers pass through nameless temporary files.
    pub async fn read_file(&self, path: &str, out: &File) -> anyhow::Result<()> {
        within(DOWNLOAD_WITHIN, self.find(path, out)).await.map_err(|error| anyhow!(explain(&error)))
    }

    async fn find(&self, path: &str, out: &File) -> anyhow::Result<()> {
        let manifest = async { Ok(self.client.pull_image_manifest(&self.reference, &self.auth).await?) };
        let layers = within(ANSWER_WITHIN, manifest).await?.0.layers;
        ensure!(layers.len() <= MAX_LAYERS, "it has {} layers, over the limit of {MAX_LAYERS}", layers.len());

        let mut downloaded: HashMap<usize, File> = HashMap::new();
        let mut wanted = layer::normalize(Path::new(path));
        let (mut unsearched, mut links, mut allowance) = (layers.len(), 0, MAX_DOWNLOAD_BYTES);
        while let Some(index) = unsearched.checked_sub(1) {
            let about = || format!("layer {}", layers[index].digest);
            let file = match downloaded.remove(&index) {
                Some(file) => file,
                None => self.download(&layers[index], &mut allowance).await.with_context(about)?,
            };
            let found =
                search(file.try_clone()?, wanted.clone(), out.try_clone()?).await.with_context(about)?;
            downloaded.insert(index, file);
            (wanted, unsearched, links) = match found {
                Found::File => return Ok(()),
                Found::Removed => break,
                Found::Nothing => (wanted, index, links),
                Found::Symlink(target) => (target, layers.len(), links + 1),
                Found::Hardlink(target) => (target, unsearched, links + 1),
            };
            ensure!(links <= MAX_LINKS, "{path} leads through more than {MAX_LINKS} links");
        }
        bail!("the image has no file /{}", wanted.display())
    }

    async fn download(&self, layer: &OciDescriptor, allowance: &mut u64) -> anyhow::Result<File> {
        let mut expected = u64::try_from(layer.size).context("its size is negative")?;
        *allowance = allowance.checked_sub(expected).with_context(|| {
            format!(
                "its {expected} bytes take the download over the limit of {} GiB",
                MAX_DOWNLOAD_BYTES >> 30
            )
        })?;
        let mut file = tempfile::tempfile()?;
        // By digest alone: the descriptor's `urls` would let an image aim requests at any host.
        let mut chunks = self.client.pull_blob_stream(&self.reference, layer.digest.as_str()).await?;
        while let Some(chunk) = chunks.try_next().await? {
            expected =
                expected.checked_sub(chunk.len() as u64).context("it is larger than its manifest says")?;
            file.write_all(&chunk)?;
        }
        Ok(file)
    }
}

async fn search(mut file: File, wanted: PathBuf, mut out: File) -> anyhow::Result<Found> {
    file.rewind()?;
    tokio::task::spawn_blocking(move || {
        layer::search(BufReader::with_capacity(1 << 16, file), &wanted, &mut out)
    })
    .await?
}

async fn within<T>(limit: Duration, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| anyhow!("no complete answer within {limit:?}"))?
}

/// The client's errors hide the cause under wrappers, and may quote a registry's whole reply.
fn explain(error: &anyhow::Error) -> String {
    use oci_client::errors::OciDistributionError::{AuthenticationFailure, UnauthorizedError};
    let text = match error.downcast_ref() {
        Some(UnauthorizedError { .. } | AuthenticationFailure(_)) => {
            return "access was denied; check the image's name and the operator's pull secrets".into();
        }
        _ => format!("{error:#}"),
    };
    let hint = if text.contains("InvalidContentType") {
        " (if the registry has no TLS, list it as a plain-HTTP registry)"
    } else if text.contains("UnknownIssuer") {
        " (if the registry has a private CA, add that to the trusted CAs)"
    } else {
        ""
    };
    format!("{}{hint}", &text[..text.floor_char_boundary(600)])
}

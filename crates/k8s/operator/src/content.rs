//! Gets data streams out of images, once per digest, and lends them to the engine.

use std::collections::VecDeque;
use std::io::{Read, Seek};
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, ensure};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::Api;
use stanchion_crds::names;
use stanchion_image::{Credentials, Image};
use stanchion_model::redact;
use stanchion_results::Stream;
use stanchion_rules::builtin;
use stanchion_scap::Content;
use tokio::sync::{OnceCell, Semaphore};

use crate::context::{Context, lock};

/// Each is about 1 MiB.
const KEPT_STREAMS: usize = 12;
const MAX_TEXT_BYTES: u64 = 4 << 20;

/// Streams by image digest and path, most recently used first.
#[derive(Default)]
pub struct Cache(Mutex<VecDeque<(String, Arc<OnceCell<Stream>>)>>);

impl Cache {
    fn slot(&self, key: String) -> Arc<OnceCell<Stream>> {
        let mut slots = lock(&self.0);
        let found = slots.iter().position(|(known, _)| *known == key).and_then(|index| slots.remove(index));
        let (key, slot) = found.unwrap_or((key, Arc::default()));
        slots.push_front((key, slot.clone()));
        slots.truncate(KEPT_STREAMS);
        slot
    }
}

/// What `file` in `image` is now. The registry is always asked, so a moved tag or lost access shows.
pub async fn fetch(context: &Context, image: &str, file: &str) -> anyhow::Result<Stream> {
    if image == builtin::NAME {
        return context.contents.slot(image.into()).get_or_try_init(|| on_engine(built_in)).await.cloned();
    }
    let read = async {
        let image = resolve(context, image).await?;
        let slot = context.contents.slot(format!("{} {file}", image.digest()));
        slot.get_or_try_init(|| pull(&image, file)).await.cloned()
    };
    read.await.with_context(|| format!("cannot read {file} from the image {}", redact::addresses(image)))
}

/// A small file that is not a data stream.
pub async fn fetch_text(context: &Context, image: &str, path: &str) -> anyhow::Result<String> {
    let read = async {
        let image = resolve(context, image).await?;
        let pull = async || {
            let (mut file, mut text) =
                (tempfile::tempfile().context("cannot make a temporary file")?, String::new());
            image.read_file(path, &file).await?;
            ensure!(
                file.metadata()?.len() <= MAX_TEXT_BYTES,
                "it is over the limit of {} MiB",
                MAX_TEXT_BYTES >> 20
            );
            file.rewind().and_then(|()| file.read_to_string(&mut text))?;
            Ok(Stream::compress(String::new(), &text)?)
        };
        let slot = context.contents.slot(format!("{} {path} as text", image.digest()));
        anyhow::Ok(String::from_utf8(slot.get_or_try_init(pull).await?.expand()?)?)
    };
    read.await.with_context(|| format!("cannot read {path} from the image {}", redact::addresses(image)))
}

async fn resolve(context: &Context, image: &str) -> anyhow::Result<Image> {
    let reference = follow_image_stream(context, image).await?;
    Ok(context.settings.registries.resolve(&reference, &credentials(context).await?).await?)
}

fn built_in() -> anyhow::Result<Stream> {
    let set = builtin::rules()?;
    let xml =
        stanchion_rules::data_stream(&Vec::from_iter(&set.rules), &set.rules, &set.profiles, &set.version)?;
    let digest = stanchion_model::sha256(xml.as_bytes());
    Ok(Stream::compress(digest, Content::from_bytes(builtin::NAME, xml.into())?.root().source())?)
}

async fn pull(image: &Image, path: &str) -> anyhow::Result<Stream> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
    image.read_file(path, &file).await?;
    let path = path.to_owned();
    on_engine(move || {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        let digest = stanchion_model::sha256(&bytes);
        Ok(Stream::compress(digest, Content::from_bytes(&path, bytes)?.root().source())?)
    })
    .await
}

/// On OpenShift, `[NAMESPACE/]NAME:TAG` may be an ImageStreamTag.
async fn follow_image_stream(context: &Context, image: &str) -> anyhow::Result<String> {
    let (namespace, tagged) = image.split_once('/').unwrap_or((&context.settings.namespace, image));
    let (name, tag) = tagged.split_once(':').unwrap_or((tagged, "latest"));
    let is_tag = tag.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b));
    if namespace.contains('.') || !names::is_valid(namespace) || !names::is_valid(name) || !is_tag {
        return Ok(image.into());
    }
    let path = format!("/apis/image.openshift.io/v1/namespaces/{namespace}/imagestreamtags/{name}:{tag}");
    let found = context.get_if_served(&path).await?.unwrap_or_default();
    Ok(found["image"]["dockerImageReference"].as_str().unwrap_or(image).into())
}

/// Read for each pull, so that a changed secret needs no restart.
async fn credentials(context: &Context) -> anyhow::Result<Credentials> {
    let settings = &context.settings;
    let mut wanted: Vec<_> = settings.pull_secrets.iter().map(|name| (name.clone(), true)).collect();
    if let Some(account) = &settings.service_account {
        let attached = context.api::<ServiceAccount>().get(account).await?.image_pull_secrets;
        wanted.extend(attached.into_iter().flatten().map(|secret| (secret.name, false)));
    }
    let mut credentials = Credentials::default();
    for (full_name, required) in wanted {
        let (namespace, name) = full_name.split_once('/').unwrap_or((&settings.namespace, &full_name));
        let secret = Api::<Secret>::namespaced(context.client.clone(), namespace).get_opt(name).await?;
        let data = secret.and_then(|secret| secret.data).unwrap_or_default();
        match data.get(".dockerconfigjson").or(data.get(".dockercfg")) {
            Some(config) => {
                credentials.add(&config.0).with_context(|| format!("cannot use pull secret {full_name}"))?
            }
            None => ensure!(!required, "pull secret {full_name} is missing, or has no .dockerconfigjson"),
        }
    }
    Ok(credentials)
}

/// Parses `stream` for `work`.
pub async fn with_parsed<T: Send + 'static>(
    name: &str,
    stream: &Stream,
    work: impl FnOnce(&Content) -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let (name, stream) = (name.to_owned(), stream.clone());
    on_engine(move || work(&Content::from_bytes(&name, stream.expand()?)?)).await
}

/// Parsed content is most of the operator's peak memory, so only one exists at a time, and none between uses.
async fn on_engine<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    static TURN: Semaphore = Semaphore::const_new(1);
    let turn = TURN.acquire().await?;
    let in_turn = move || {
        let _turn = turn;
        work()
    };
    tokio::task::spawn_blocking(in_turn).await?
}

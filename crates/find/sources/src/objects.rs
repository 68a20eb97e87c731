//! A cluster as the source of objects for CEL rules.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use stanchion_client::Pager;
use stanchion_rules::{ListError, Object, Resource, Source, Value, resembles, resembles_group};
use tokio::runtime::Handle;

use crate::api::{Api, check_uri};
use crate::fetch::REQUESTS_AT_ONCE;

/// A page is in memory twice, as text and as values.
const PAGE_SIZE: usize = 100;

/// It blocks, so use it on a thread that the runtime does not need.
pub struct Objects {
    api: Api,
    runtime: Handle,
    stopped: Arc<AtomicBool>,
    /// Kept from the list of nodes, if a rule has had that read.
    nodes: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    api_version: Value,
    kind: String,
    #[serde(default)]
    metadata: Value,
    items: Option<Vec<Value>>,
}

/// With the HTTP status, if there was an answer.
type Refusal = (Option<u16>, String);

impl Objects {
    /// To be called inside a runtime.
    pub fn new(api: Api) -> Self {
        Self { api, runtime: Handle::current(), stopped: Arc::default(), nodes: None }
    }

    /// Makes no further request once the flag is set.
    pub fn until(self, stopped: Arc<AtomicBool>) -> Self {
        Self { stopped, ..self }
    }

    async fn get<T: DeserializeOwned>(&self, uri: &str) -> Result<T, Refusal> {
        if self.stopped.load(Ordering::Relaxed) {
            return Err((None, "the scan was stopped".into()));
        }
        serde_json::from_str(&self.api.text(uri).await?)
            .map_err(|_| (None, "the reply is not an object".into()))
    }

    /// A discovery document, which is empty if there is none.
    async fn discover(&self, path: &str) -> Result<Value, Refusal> {
        match self.get(path).await {
            Err((Some(404), _)) => Ok(Value::Null),
            found => found,
        }
    }

    /// What is wrong with a resource that was not found. A rule with a typo, or for a retired version,
    /// must not pass for one that does not apply.
    async fn mistake(&self, resource: &Resource) -> Result<Option<String>, Refusal> {
        let mut api_versions = Vec::new();
        if resource.group.is_empty() {
            api_versions.push("v1".to_owned());
        } else {
            for group in self.discover("/apis").await?.at(&["groups"]).items() {
                if resembles_group(&resource.group.to_lowercase(), group.text_at(&["name"])) {
                    let versions = group.at(&["versions"]).items().iter();
                    api_versions
                        .extend(versions.map(|version| version.text_at(&["groupVersion"]).to_owned()));
                }
            }
        }
        let mut served = Vec::new();
        for api_version in api_versions {
            let root = if api_version.contains('/') { "apis" } else { "api" };
            let list = self.discover(&format!("/{root}/{api_version}")).await?;
            served.extend(
                list.at(&["resources"]).items().iter().map(|entry| (api_version.clone(), entry.clone())),
            );
        }
        Ok(mistake_among(resource, &served))
    }

    fn list(&self, path: &str, visit: &mut dyn FnMut(&Object)) -> Result<(), Refusal> {
        let mut pager = Pager::new(path, PAGE_SIZE);
        while let Some(uri) = pager.next_uri() {
            let page: Page = self.runtime.block_on(self.get(&uri))?;
            let kind: Value = page.kind.strip_suffix("List").unwrap_or(&page.kind).into();
            for item in page.items.into_iter().flatten() {
                visit(&object(&item, [("apiVersion", page.api_version.clone()), ("kind", kind.clone())]));
            }
            pager.advance(page.metadata.text_at(&["continue"])).map_err(|error| (None, error.to_string()))?;
        }
        Ok(())
    }
}

/// With `members` laid over it, and without the record of who set each field, which is half its size.
fn object<const N: usize>(value: &Value, members: [(&str, Value); N]) -> Object {
    let metadata =
        value.at(&["metadata"]).entries().iter().filter(|it| it.0.as_str() != Some("managedFields"));
    let members = [("metadata", Value::map(metadata.cloned()))].into_iter().chain(members);
    Value::map(value.entries().iter().cloned().chain(members.map(|(key, value)| (key.into(), value)))).into()
}

/// `served` has the discovery entries of the resource's group and of those like it, each with its API version.
fn mistake_among(resource: &Resource, served: &[(String, Value)]) -> Option<String> {
    let (path, typed) = (resource.path(), resource.resource.as_str());
    let asked = format!("{}/{}", resource.group, resource.api_version);
    let named = || served.iter().filter(|(_, entry)| entry.text_at(&["name"]) == typed);
    if let Some((_, entry)) = named().find(|(api_version, _)| api_version == asked.trim_start_matches('/')) {
        let is_namespaced = entry.at(&["namespaced"]).as_bool() == Some(true);
        return match (
            is_namespaced,
            resource.resource_namespace.is_empty(),
            resource.resource_name.is_empty(),
        ) {
            (false, false, _) => Some(format!("{typed} are in no namespace; remove resourceNamespace")),
            (true, true, false) => Some(format!("{typed} are in namespaces; add resourceNamespace")),
            (_, _, true) => Some(format!("the cluster serves {path}, but not as a list")),
            _ => None,
        };
    }
    if let Some((api_version, _)) = named().next() {
        return Some(format!("the cluster serves {path} only as {api_version}; change the rule"));
    }
    let (api_version, meant) = served.iter().find(|(_, entry)| {
        let is_short_name = entry.at(&["shortNames"]).items().iter().any(|name| name.as_str() == Some(typed));
        let is_like =
            ["name", "singularName", "kind"].into_iter().any(|key| resembles(typed, entry.text_at(&[key])));
        !entry.text_at(&["name"]).contains('/') && (is_short_name || is_like)
    })?;
    Some(format!(
        "the cluster does not serve {path}; did you mean {api_version}/{}?",
        meant.text_at(&["name"])
    ))
}

fn all_nodes() -> Resource {
    Resource::all("", "v1", "nodes")
}

impl Source for Objects {
    fn is_cluster(&self) -> bool {
        true
    }

    fn each(&mut self, resource: &Resource, visit: &mut dyn FnMut(&Object)) -> Result<(), ListError> {
        let (path, name) = (resource.path(), &resource.resource_name);
        check_uri(&path).map_err(|_| ListError::Failed(format!("a rule may not ask for {path}")))?;
        let read = if !name.is_empty() {
            self.runtime.block_on(self.get(&path)).map(|value| visit(&object(&value, [])))
        } else if *resource == all_nodes() {
            let mut names = Vec::new();
            let read = self.list(&path, &mut |node| {
                names.push(node.name().to_owned());
                visit(node);
            });
            read.map(|()| self.nodes = Some(names))
        } else {
            self.list(&path, visit)
        };
        match read {
            Ok(()) => Ok(()),
            // The answer for an unknown kind names no object.
            Err((Some(404), message)) if !name.is_empty() && message.contains("\" not found") => Ok(()),
            Err((Some(404), _)) => Err(match self.runtime.block_on(self.mistake(resource)) {
                Ok(None) => ListError::NotServed(format!("the cluster does not serve {path}")),
                Ok(Some(mistake)) => ListError::Mistaken(mistake),
                Err((_, message)) => {
                    ListError::Failed(format!("cannot tell whether {path} is served: {message}"))
                }
            }),
            Err((_, message)) => Err(ListError::Failed(format!("cannot fetch {path}: {message}"))),
        }
    }

    fn each_kubelet(&mut self, visit: &mut dyn FnMut(&Object)) -> Result<(), ListError> {
        if self.nodes.is_none() {
            self.each(&all_nodes(), &mut |_| {})?;
        }
        let this = &*self;
        let ask = |name: String| async move { (this.get::<Value>(&crate::configz_path(&name)).await, name) };
        let names = futures::stream::iter(this.nodes.iter().flatten().cloned());
        let mut replies = std::pin::pin!(names.map(ask).buffered(REQUESTS_AT_ONCE));
        let (mut failed, mut hidden) = (Vec::new(), Vec::new());
        while let Some((reply, name)) = this.runtime.block_on(replies.next()) {
            match reply.as_ref().map(|reply| reply.get("kubeletconfig")) {
                Ok(Some(config)) => {
                    let metadata = Value::map([("name".into(), name.as_str().into())]);
                    visit(&object(config, [("kind", "Node".into()), ("metadata", metadata)]));
                }
                Ok(None) => hidden.push(format!("the kubelet of {name} gives no configuration")),
                Err((Some(403..=405 | 501), why)) => {
                    hidden.push(format!("the kubelet of {name} does not show its configuration: {why}"));
                }
                Err((_, why)) => failed.push(format!("cannot ask the kubelet of {name}: {why}")),
            }
        }
        let summary = |all: Vec<String>| match all.len() {
            0 | 1 => all.into_iter().next(),
            count => Some(format!("{}; the same for {} more", all[0], count - 1)),
        };
        summary(failed).map(ListError::Failed).or(summary(hidden).map(ListError::Hidden)).map_or(Ok(()), Err)
    }
}

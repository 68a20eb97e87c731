//! `Cascading`: an object is protected for as long as it is in use. Everything is counted afresh.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use stanchion_policy::protection::wording::{FORBIDDEN, MAX_NAMED};
use stanchion_policy::protection::{Id, is_container, spec_replicas, wording};
use stanchion_policy::{Check, Meta, Request};
use tokio::time::Instant;

use crate::cluster::{CLAIMS, DEFINITIONS, Detail, Kind, NAMESPACES, PODS, Reader};

/// Refuses to delete a `Cascading` object that is in use. `object` is the whole of `id`, in `version`.
pub async fn check(reader: Reader<'_>, id: &Id, version: &str, object: &Value) -> Check {
    match id.resource.as_str() {
        NAMESPACES => check_namespace(reader, id).await,
        DEFINITIONS => check_definition(reader, id).await,
        _ => match replicas(reader, id, version, object).await {
            Ok(Some(count @ 1..)) => {
                Err(wording::in_use(id, &format!("replicas {count}>0"), None, "scale it to 0"))
            }
            Ok(_) => Ok(()),
            Err(error) => Err(wording::count_failed(id, &format!("{FORBIDDEN} for get CRD error"), &error)),
        },
    }
}

/// An object's replica count, from `spec.replicas` or from where its CRD's `scale` subresource points.
pub async fn replicas(reader: Reader<'_>, id: &Id, version: &str, object: &Value) -> Result<Option<i64>> {
    if let Some(replicas) = spec_replicas(object) {
        return Ok(Some(replicas));
    }
    let pointer =
        reader.definition(&id.resource).await?.and_then(|definition| definition.replicas_pointer(version));
    Ok(pointer.and_then(|pointer| object.pointer(&pointer)?.as_i64()))
}

/// Refuses while the namespace has unfinished pods or bound claims.
async fn check_namespace(reader: Reader<'_>, id: &Id) -> Check {
    let unfinished = [("fieldSelector", "status.phase!=Succeeded,status.phase!=Failed")];
    let failed =
        |what, error| wording::count_failed(id, &format!("{FORBIDDEN} for list {what} error"), &error);
    let pods = count(reader, &Kind::named("", "v1", PODS), &id.name, &unfinished, None).await;
    pods.map_err(|error| failed("pods", error))?.refuse_if_any(id, "active pods")?;
    let claims = count(reader, &Kind::named("", "v1", CLAIMS), &id.name, &[], Some("Bound")).await;
    claims.map_err(|error| failed("pvc", error))?.refuse_if_any(id, "\"Bound\" status pvc")
}

/// Refuses while the CRD has custom resources.
async fn check_definition(reader: Reader<'_>, id: &Id) -> Check {
    let definition = reader.definition(&id.name).await;
    let definition = definition
        .map_err(|error| wording::count_failed(id, &format!("failed to list CRs of {}", id.name), &error))?;
    let Some(definition) = definition.filter(|definition| definition.is_established()) else { return Ok(()) };
    let resources = async { count(reader, &definition.kind()?, "", &[], None).await }.await;
    let opening = format!("failed to list CRs of {}", definition.list_kind());
    resources.map_err(|error| wording::count_failed(id, &opening, &error))?.refuse_if_any(id, "active CRs")
}

#[derive(Deserialize)]
struct Item {
    metadata: Meta,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
struct Status {
    phase: Option<String>,
}

#[derive(Default)]
struct Count {
    total: usize,
    first: Vec<Id>,
    stopped_early: bool,
}

/// Counts the objects that are not being deleted and, given a `phase`, are in it. Once it has found one, it
/// may stop early to answer in time.
async fn count(
    reader: Reader<'_>,
    kind: &Kind,
    namespace: &str,
    selectors: &[(&str, &str)],
    phase: Option<&str>,
) -> Result<Count> {
    // One object is enough to refuse, so an exact count gets only half of the remaining time.
    let enough = reader.halfway().deadline;
    let detail = if phase.is_some() { Detail::Whole } else { Detail::Metadata };
    let mut pages = reader.list(&kind.collection(namespace), selectors, detail);
    let mut count = Count::default();
    while let Some(items) = pages.next::<Item>().await? {
        let counts = |item: &&Item| !item.metadata.is_terminating() && item.status.phase.as_deref() == phase;
        for item in items.iter().filter(counts) {
            count.total += 1;
            if count.first.len() < MAX_NAMED {
                count.first.push(Id::of(&kind.resource(), &item.metadata));
            }
        }
        if count.total > 0 && pages.has_more() && Instant::now() > enough {
            return Ok(Count { stopped_early: true, ..count });
        }
    }
    Ok(count)
}

impl Count {
    fn refuse_if_any(&self, id: &Id, what: &str) -> Check {
        if self.total == 0 {
            return Ok(());
        }
        let note = if self.stopped_early { "; counting stopped there" } else { "" };
        let named = wording::list_ids(&self.first, self.total > self.first.len()) + note;
        Err(wording::in_use(id, &format!("{what} {}>0", self.total), Some(&named), "delete those first"))
    }
}

/// Whether `Cascading` can protect the request's object: it has contents, or can have replicas.
pub async fn can_cascade(reader: Reader<'_>, request: &Request<Value>) -> bool {
    let (resource, version) = (request.resource.qualified(), &request.resource.version);
    if is_container(&resource) || request.object.as_ref().and_then(spec_replicas).is_some() {
        return true;
    }
    match reader.definition(&resource).await {
        Ok(Some(definition)) => {
            let spec = definition.schema(version).and_then(|schema| schema.properties.get("spec"));
            definition.replicas_pointer(version).is_some()
                || spec.is_some_and(|spec| spec.properties.contains_key("replicas"))
        }
        Ok(None) => false,
        // If the CRD cannot be read, stay silent rather than risk a wrong warning.
        Err(_) => true,
    }
}

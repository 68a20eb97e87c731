//! `Cascading`: an object is protected for as long as it is in use. Everything is counted afresh.

use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use super::label::{FORBIDDEN, LABEL, spec_replicas};
use super::lineage::Id;
use super::wording::{NAMED, some_of};
use crate::cluster::{DEFINITIONS, Detail, Kind, NAMESPACES, Reader};
use crate::object::Meta;
use crate::verdict::{Cause, Check, Refusal};

/// `object` is the whole of `id`, in `version`.
pub async fn check(reader: Reader<'_>, id: &Id, version: &str, object: &Value) -> Check {
    match id.resource.as_str() {
        NAMESPACES => check_namespace(reader, id).await,
        DEFINITIONS => check_definition(reader, id).await,
        _ => match replicas(reader, id, version, object).await {
            Ok(Some(count @ 1..)) => Err(in_use(id, &format!("replicas {count}>0"), None, "scale it to 0")),
            Ok(_) => Ok(()),
            Err(error) => Err(failed(id, &format!("{FORBIDDEN} for get CRD error"), &error)),
        },
    }
}

pub async fn replicas(
    reader: Reader<'_>,
    id: &Id,
    version: &str,
    object: &Value,
) -> anyhow::Result<Option<i64>> {
    if let Some(replicas) = spec_replicas(object) {
        return Ok(Some(replicas));
    }
    let pointer =
        reader.definition(&id.resource).await?.and_then(|definition| definition.replicas_pointer(version));
    Ok(pointer.and_then(|pointer| object.pointer(&pointer)?.as_i64()))
}

async fn check_namespace(reader: Reader<'_>, id: &Id) -> Check {
    let unfinished = [("fieldSelector", "status.phase!=Succeeded,status.phase!=Failed")];
    let pods = count(reader, &Kind::named("", "v1", "pods"), &id.name, &unfinished, None).await;
    pods.map_err(|error| failed(id, &format!("{FORBIDDEN} for list pods error"), &error))?
        .check(id, "active pods")?;

    let claims =
        count(reader, &Kind::named("", "v1", "persistentvolumeclaims"), &id.name, &[], Some("Bound")).await;
    claims
        .map_err(|error| failed(id, &format!("{FORBIDDEN} for list pvc error"), &error))?
        .check(id, "\"Bound\" status pvc")
}

async fn check_definition(reader: Reader<'_>, id: &Id) -> Check {
    let definition = reader.definition(&id.name).await;
    let definition =
        definition.map_err(|error| failed(id, &format!("failed to list CRs of {}", id.name), &error))?;
    let Some(definition) = definition.filter(|definition| definition.is_established()) else { return Ok(()) };
    let resources = async { count(reader, &definition.kind()?, "", &[], None).await }.await;
    let opening = format!("failed to list CRs of {}", definition.list_kind());
    resources.map_err(|error| failed(id, &opening, &error))?.check(id, "active CRs")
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

/// Counts the objects that are not being deleted and, given a `phase`, are in it.
async fn count(
    reader: Reader<'_>,
    kind: &Kind,
    namespace: &str,
    selectors: &[(&str, &str)],
    phase: Option<&str>,
) -> anyhow::Result<Count> {
    // One object settles the verdict. The exact number is only worth half of the time that is left.
    let enough = reader.halfway().deadline;
    let detail = if phase.is_some() { Detail::Whole } else { Detail::Metadata };
    let mut pages = reader.list(&kind.collection(namespace), selectors, detail);
    let mut count = Count::default();
    while let Some(items) = pages.next::<Item>().await? {
        for item in items
            .iter()
            .filter(|item| !item.metadata.is_terminating() && item.status.phase.as_deref() == phase)
        {
            count.total += 1;
            if count.first.len() < NAMED {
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
    fn check(&self, id: &Id, what: &str) -> Check {
        if self.total == 0 {
            return Ok(());
        }
        let note = if self.stopped_early { "; counting stopped there" } else { "" };
        let named = some_of(&self.first, self.total > self.first.len());
        Err(in_use(id, &format!("{what} {}>0", self.total), Some(&(named + note)), "delete those first"))
    }
}

fn in_use(id: &Id, state: &str, blockers: Option<&str>, remedy: &str) -> Box<Refusal> {
    let opening = format!("{FORBIDDEN} for {LABEL}=Cascading and {state}");
    let advice = format!("; {remedy}, or remove the label: kubectl label {id} {LABEL}-");
    match blockers {
        Some(named) => Refusal::with_details(Cause::Protected, &opening, &format!(" ({named}){advice}")),
        None => Refusal::new(Cause::Protected, opening + &advice),
    }
}

fn failed(id: &Id, opening: &str, error: &anyhow::Error) -> Box<Refusal> {
    let details = format!(": {error:#}; try again, or remove the label: kubectl label {id} {LABEL}-");
    Refusal::with_details(Cause::LookupFailed, opening, &details)
}

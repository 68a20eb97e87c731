//! The AgentClusterInstall guard, with assisted-service's checks, order and words.

mod diff;
mod discovery;
mod platform;
mod spec;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use serde_json::Value;

pub use discovery::{API_SERVICE, PATH, document};

use crate::compare::{Shape, compare, entries};
use crate::object::{Meta, or_default};
use crate::review::{Operation, Request, Review};
use crate::verdict::{Cause, Check, Refusal, Subject, Verdict};

pub const GROUP: &str = "extensions.hive.openshift.io";
pub const VERSION: &str = "v1beta1";
pub const PLURAL: &str = "agentclusterinstalls";

/// Which assisted-service to behave as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InstallRules {
    /// As of commit 8dace63.
    Reference,
    /// As of commit 063b257: more fields, a mutable `ignitionEndpoint`, and platform checks.
    Current,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Install {
    #[serde(deserialize_with = "or_default")]
    metadata: Meta,
    spec: Value,
    #[serde(deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
struct Status {
    #[serde(default, deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: Option<String>,
    reason: Option<String>,
}

/// `text` is the whole review, which is read again for an object that is being deleted.
pub fn judge(rules: InstallRules, request: &Request<Install>, text: &str) -> Verdict {
    let resource = &request.resource;
    if (resource.group.as_str(), resource.version.as_str(), resource.resource.as_str())
        != (GROUP, VERSION, PLURAL)
        || !matches!(request.operation, Operation::Create | Operation::Update)
    {
        return Verdict::Allow;
    }
    let Err(refusal) = check(rules, request) else { return Verdict::Allow };
    match &request.object {
        Some(new) if !new.metadata.is_terminating() => {
            Verdict::Refuse(refusal.about(Subject::of(request, &new.metadata)))
        }
        _ if only_removes_finalizers(text) => Verdict::Allow,
        Some(new) => Verdict::Refuse(refusal.about(Subject::of(request, &new.metadata))),
        None => Verdict::Refuse(refusal),
    }
}

fn check(rules: InstallRules, request: &Request<Install>) -> Check {
    if let Some(error) = &request.undecodable {
        return Err(Refusal::new(Cause::Undecodable, error));
    }
    let new = decoded(rules, request.object.as_ref())?;
    let old = (request.operation == Operation::Update)
        .then(|| decoded(rules, request.old_object.as_ref()))
        .transpose()?;

    let image_set = spec::IMAGE_SET;
    if old.is_some_and(|old| {
        !compare(image_set.shape, &old.spec[image_set.key], &new.spec[image_set.key]).is_empty()
    }) {
        let message = "Attempted to change AgentClusterInstall.ImageSetRef which is immutable";
        return Err(Refusal::new(Cause::InstallFrozen, message));
    }
    let agents = |role| new.spec["provisionRequirements"][role].as_i64().unwrap_or_default();
    if new.spec["networking"]["userManagedNetworking"] == false
        && (agents("controlPlaneAgents"), agents("workerAgents")) == (1, 0)
    {
        return Err(Refusal::new(
            Cause::InstallConflict,
            "UserManagedNetworking must be set to true with SNO",
        ));
    }
    if rules == InstallRules::Current
        && let Some(message) = platform::conflict(old.map_or(&Value::Null, |old| &old.spec), &new.spec)
    {
        return Err(Refusal::new(Cause::InstallConflict, message));
    }
    old.map_or(Ok(()), |old| check_frozen(rules, old, new))
}

fn decoded(rules: InstallRules, install: Option<&Install>) -> Result<&Install, Box<Refusal>> {
    let install = install.ok_or_else(|| Refusal::new(Cause::Undecodable, "there is no content to decode"))?;
    let wrong = |key: &str, (path, expected): (String, &str)| {
        let dot = if key.is_empty() { "" } else { "." };
        Refusal::new(Cause::Undecodable, format!("cannot decode spec{dot}{key}{path}: it must be {expected}"))
    };
    Shape::Record(&[]).check(&install.spec).map_err(|error| wrong("", error))?;
    for field in spec::fields(rules) {
        field.shape.check(&install.spec[field.key]).map_err(|error| wrong(field.key, error))?;
    }
    Ok(install)
}

fn check_frozen(rules: InstallRules, old: &Install, new: &Install) -> Check {
    let completed =
        new.status.conditions.iter().find(|condition| condition.r#type.as_deref() == Some("Completed"));
    let finished = match completed.and_then(|condition| condition.reason.as_deref()) {
        Some("InstallationInProgress" | "ClusterAlreadyInstalling") => false,
        Some("InstallationCompleted" | "InstallationFailed") => true,
        _ => return Ok(()),
    };
    let mutable: &[&str] = match rules {
        InstallRules::Reference => &["ClusterMetadata"],
        InstallRules::Current => &["ClusterMetadata", "IgnitionEndpoint"],
    };
    let is_mutable = |name| mutable.contains(&name) || finished && name == "ProvisionRequirements";
    let mut lines = String::new();
    for field in spec::fields(rules).filter(|field| !is_mutable(field.name)) {
        for difference in compare(field.shape, &old.spec[field.key], &new.spec[field.key]) {
            diff::write_line(&mut lines, field, &difference);
        }
    }
    if lines.is_empty() {
        return Ok(());
    }
    let message = format!(
        "Attempted to change AgentClusterInstall.Spec which is immutable after install started, \
         except for {} fields. Unsupported change: {lines}",
        mutable.join(",")
    );
    Err(Refusal::new(Cause::InstallFrozen, message))
}

/// Refusing this would leave an object that breaks the rules undeletable.
fn only_removes_finalizers(text: &str) -> bool {
    let Ok(Review::<Value> { request, .. }) = serde_json::from_str(text) else { return false };
    let (Some(mut old), Some(mut new)) = (request.old_object, request.object) else { return false };
    let [before, after] = [&mut old, &mut new].map(|object| {
        let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else {
            return Value::Null;
        };
        metadata.remove("managedFields");
        metadata.remove("resourceVersion");
        metadata.remove("finalizers").unwrap_or_default()
    });
    let (before, after) = (entries(&before), entries(&after));
    old["metadata"]["deletionTimestamp"].is_string()
        && after.len() < before.len()
        && after.iter().all(|finalizer| before.contains(finalizer))
        && old == new
}

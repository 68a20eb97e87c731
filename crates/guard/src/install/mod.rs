//! The AgentClusterInstall guard, with assisted-service's checks, order and words.

mod diff;
mod discovery;
mod platform;
mod spec;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json_borrow::Value;

pub use discovery::{API_SERVICE, PATH, document};

use crate::compare::compare;
use crate::object::{Meta, or_default};
use crate::review::{Operation, Request, Review};
use crate::verdict::{Cause, Check, Refusal, Subject, Verdict};

pub const GROUP: &str = "extensions.hive.openshift.io";
pub const VERSION: &str = "v1beta1";
pub const PLURAL: &str = "agentclusterinstalls";

/// For each field of the spec. A list of short entries would otherwise make a diff ten times its size.
const MAX_LINES: usize = 200;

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
pub struct Install<'a> {
    #[serde(deserialize_with = "or_default")]
    metadata: Meta,
    #[serde(borrow, deserialize_with = "Value::deserialize")]
    spec: Value<'a>,
    #[serde(borrow, deserialize_with = "or_default")]
    status: Status<'a>,
}

/// No check reads the old object's metadata or status.
#[derive(Deserialize)]
pub struct OldInstall<'a> {
    #[serde(borrow, default, deserialize_with = "Value::deserialize")]
    spec: Value<'a>,
}

#[derive(Default, Deserialize)]
struct Status<'a> {
    #[serde(borrow, default, deserialize_with = "or_default")]
    conditions: Vec<Condition<'a>>,
}

#[derive(Deserialize)]
struct Condition<'a> {
    #[serde(borrow)]
    r#type: Option<Text<'a>>,
    #[serde(borrow)]
    reason: Option<Text<'a>>,
}

/// serde borrows a bare `Cow`, but not one inside an `Option`.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// `text` is the whole review, which is read again for an object that is being deleted.
pub fn judge(rules: InstallRules, request: &Request<Install, OldInstall>, text: &str) -> Verdict {
    let resource = &request.resource;
    if (resource.group.as_str(), resource.version.as_str(), resource.resource.as_str())
        != (GROUP, VERSION, PLURAL)
        || !matches!(request.operation, Operation::Create | Operation::Update)
    {
        return Verdict::Allow;
    }
    let Err(refusal) = check(rules, request) else { return Verdict::Allow };
    match request.object.as_ref().map(|new| &new.metadata) {
        meta if meta.is_none_or(Meta::is_terminating) && only_removes_finalizers(text) => Verdict::Allow,
        Some(meta) => Verdict::Refuse(refusal.about(Subject::of(request, meta))),
        None => Verdict::Refuse(refusal),
    }
}

fn check(rules: InstallRules, request: &Request<Install, OldInstall>) -> Check {
    if let Some(error) = &request.undecodable {
        return Err(Refusal::new(Cause::Undecodable, error));
    }
    let empty = || Refusal::new(Cause::Undecodable, "there is no content to decode");
    let new = request.object.as_ref().ok_or_else(empty)?;
    check_types(rules, &new.spec)?;
    let old = (request.operation == Operation::Update)
        .then(|| request.old_object.as_ref().ok_or_else(empty))
        .transpose()?;
    old.map_or(Ok(()), |old| check_types(rules, &old.spec))?;

    let image_set = spec::IMAGE_SET;
    if old.is_some_and(|old| {
        !compare(image_set.shape, old.spec.get(image_set.key), new.spec.get(image_set.key), 1).is_empty()
    }) {
        let message = "Attempted to change AgentClusterInstall.ImageSetRef which is immutable";
        return Err(Refusal::new(Cause::InstallFrozen, message));
    }
    let agents = |role| new.spec.get("provisionRequirements").get(role).as_i64().unwrap_or_default();
    if new.spec.get("networking").get("userManagedNetworking").as_bool() == Some(false)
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

fn check_types(rules: InstallRules, spec: &Value) -> Check {
    let wrong = |path: &str, expected: &str| {
        Refusal::new(Cause::Undecodable, format!("cannot decode spec{path}: it must be {expected}"))
    };
    if spec.is_null() {
        return Ok(());
    }
    for (key, value) in spec.iter_object().ok_or_else(|| wrong("", "an object"))? {
        if let Some(field) = spec::fields(rules).find(|field| field.key == key) {
            field.shape.check(value).map_err(|(path, expected)| wrong(&format!(".{key}{path}"), expected))?;
        }
    }
    Ok(())
}

fn check_frozen(rules: InstallRules, old: &OldInstall, new: &Install) -> Check {
    let completed = new
        .status
        .conditions
        .iter()
        .find(|condition| condition.r#type.as_ref().is_some_and(|it| it.0 == "Completed"));
    let finished = match completed.and_then(|condition| Some(&*condition.reason.as_ref()?.0)) {
        Some("InstallationInProgress" | "ClusterAlreadyInstalling") => false,
        Some("InstallationCompleted" | "InstallationFailed") => true,
        _ => return Ok(()),
    };
    let mutable: &[&str] = match rules {
        InstallRules::Reference => &["ClusterMetadata"],
        InstallRules::Current => &["ClusterMetadata", "IgnitionEndpoint"],
    };
    let is_mutable = |name| mutable.contains(&name) || finished && name == "ProvisionRequirements";
    let mut lines = String::with_capacity(256);
    for field in spec::fields(rules).filter(|field| !is_mutable(field.name)) {
        let found = compare(field.shape, old.spec.get(field.key), new.spec.get(field.key), MAX_LINES + 1);
        found.iter().take(MAX_LINES).for_each(|difference| diff::write_line(&mut lines, field, difference));
        if found.len() > MAX_LINES {
            lines.extend(["\n\t", field.name, ": and more"]);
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
    use serde_json::Value;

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
    let [before, after] = [&before, &after].map(|list| list.as_array().map_or(&[][..], Vec::as_slice));
    old["metadata"]["deletionTimestamp"].is_string()
        && after.len() < before.len()
        && after.iter().all(|finalizer| before.contains(finalizer))
        && old == new
}

//! The AgentClusterInstall check. Its rules, their order and its messages are those of assisted-service.

mod diff;
mod phase;
mod platform;
mod spec;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use serde_json_borrow::Value;

use self::phase::Phase;
use self::spec::{Fields, SPEC};
use crate::compare::compare;
use crate::object::{Meta, or_default};
use crate::review::{Operation, Request, Review};
use crate::verdict::{Cause, Check, Refusal, Subject, Verdict, check_decoded};

pub const GROUP: &str = "extensions.hive.openshift.io";
pub const VERSION: &str = "v1beta1";
pub const PLURAL: &str = "agentclusterinstalls";

/// The most diff lines for one field. A list of short entries would otherwise make a diff ten times its size.
const MAX_LINES: usize = 200;

/// Which assisted-service to behave as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InstallRules {
    /// As of commit 8dace63, with the fields that were added since frozen too.
    Reference,
    /// As of commit 063b257: a mutable `ignitionEndpoint`, and platform checks.
    Current,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Install<'a> {
    #[serde(deserialize_with = "or_default")]
    metadata: Meta,
    #[serde(borrow, deserialize_with = "Value::deserialize")]
    spec: Value<'a>,
    #[serde(deserialize_with = "or_default")]
    status: Status,
}

/// No check reads the old object's metadata or status.
#[derive(Deserialize)]
pub struct OldInstall<'a> {
    #[serde(borrow, default, deserialize_with = "Value::deserialize")]
    spec: Value<'a>,
}

#[derive(Default, Deserialize)]
struct Status {
    #[serde(default, deserialize_with = "or_default")]
    conditions: Phase,
}

/// Validates a new or updated AgentClusterInstall. `text` is the whole review, which is decoded again for an
/// object that is being deleted.
pub fn validate(rules: InstallRules, request: &Request<Install, OldInstall>, text: &str) -> Verdict {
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

/// Runs the rules in assisted-service's order, and stops at the first refusal.
fn check(rules: InstallRules, request: &Request<Install, OldInstall>) -> Check {
    check_decoded(request)?;
    let empty = || Refusal::new(Cause::Undecodable, "there is no content to decode");
    let new = request.object.as_ref().ok_or_else(empty)?;
    let after = decode_spec(&new.spec)?;
    let old = (request.operation == Operation::Update)
        .then(|| request.old_object.as_ref().ok_or_else(empty))
        .transpose()?;
    let before = old.map(|old| decode_spec(&old.spec)).transpose()?;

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
        let message = "UserManagedNetworking must be set to true with SNO";
        return Err(Refusal::new(Cause::InstallConflict, message));
    }
    if rules == InstallRules::Current
        && let Some(message) = platform::conflict(old.map_or(&Value::Null, |old| &old.spec), &new.spec)
    {
        return Err(Refusal::new(Cause::InstallConflict, message));
    }
    before.map_or(Ok(()), |before| check_frozen(rules, &before, &after, new.status.conditions))
}

/// Picks out the value of each known field of the spec, and checks its type.
fn decode_spec<'a>(spec: &'a Value<'a>) -> Result<Fields<'a>, Box<Refusal>> {
    let wrong = |path: &str, expected: &str| {
        Refusal::new(Cause::Undecodable, format!("cannot decode spec{path}: it must be {expected}"))
    };
    let mut fields = Fields::default();
    if spec.is_null() {
        return Ok(fields);
    }
    for (key, value) in spec.iter_object().ok_or_else(|| wrong("", "an object"))? {
        if let Some((position, field)) = SPEC.iter().enumerate().find(|(_, field)| field.key == key) {
            field.shape.check(value).map_err(|(path, expected)| wrong(&format!(".{key}{path}"), expected))?;
            fields[position] = Some(value);
        }
    }
    Ok(fields)
}

/// Refuses changes to the fields that are immutable in this phase, with a diff of them.
fn check_frozen(rules: InstallRules, old: &Fields, new: &Fields, phase: Phase) -> Check {
    let mutable: &[_] = match rules {
        _ if phase == Phase::Preparing => return Ok(()),
        InstallRules::Reference => &["ClusterMetadata"],
        InstallRules::Current => &["ClusterMetadata", "IgnitionEndpoint"],
    };
    let is_mutable =
        |name| mutable.contains(&name) || name == "ProvisionRequirements" && phase == Phase::Finished;
    let mut message = format!(
        "Attempted to change AgentClusterInstall.Spec which is immutable after install started, except for {} \
         fields. Unsupported change: ",
        mutable.join(",")
    );
    let opening = message.len();
    for (index, field) in
        SPEC.iter().enumerate().filter(|(index, field)| old[*index] != new[*index] && !is_mutable(field.name))
    {
        let [old, new] = [old[index], new[index]].map(|value| value.unwrap_or(&Value::Null));
        let found = compare(field.shape, old, new, MAX_LINES + 1);
        found.iter().take(MAX_LINES).for_each(|difference| diff::write_line(&mut message, field, difference));
        if found.len() > MAX_LINES {
            message.extend(["\n\t", field.name, ": and more"]);
        }
    }
    if message.len() == opening { Ok(()) } else { Err(Refusal::new(Cause::InstallFrozen, message)) }
}

/// Such an update must pass for an object that is being deleted, or an invalid one could never go away.
fn only_removes_finalizers(text: &str) -> bool {
    use serde_json::Value;

    let Ok(Review::<Value> { request, .. }) = serde_json::from_str(text) else { return false };
    let (Some(mut old), Some(mut new)) = (request.old_object, request.object) else { return false };
    let [before, after] = [&mut old, &mut new].map(|object| {
        let metadata = object.get_mut("metadata").and_then(Value::as_object_mut);
        let Some(metadata) = metadata else { return Value::Null };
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

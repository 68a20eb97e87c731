//! FreezePolicy: fields that never change, and phases in which `spec` is frozen, for any kind.

mod path;
mod policy;
mod resource;
mod rules;
mod selector;
mod store;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kube::core::SelectorExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

pub use policy::Policy;
pub use resource::{Action, FreezePolicy, policies};
#[cfg(any(test, fuzzing))]
pub use rules::Rules;
pub use store::{Policies, keep_policies};

use self::policy::{Fault, with_replicas};
use self::rules::Breach;
use crate::cluster::Reader;
use crate::expression::apart;
use crate::object::Meta;
use crate::review::{Operation, Request};
use crate::verdict::{Cause, Refusal, Subject, Verdict};

/// Their webhooks must fit one object in etcd.
const MAX_POLICIES: usize = 100;

/// The verdict on a policy that is being written.
pub async fn judge_policy(reader: Reader<'_>, known: &Policies, request: &Request<FreezePolicy>) -> Verdict {
    if let Some(error) = &request.undecodable {
        return Verdict::refuse(Cause::Undecodable, error);
    }
    let Some(written) = &request.object else { return Verdict::Allow };
    let checked = async {
        if known.len() >= MAX_POLICIES && request.operation == Operation::Create {
            return Err(Fault::Invalid(format!(
                "the cluster has reached the limit of {MAX_POLICIES} policies"
            )));
        }
        bind_patiently(reader, written).await?.check_fields(reader).await
    };
    let Err(fault) = checked.await else { return Verdict::Allow };
    let cause = if matches!(fault, Fault::Lookup(_)) { Cause::LookupFailed } else { Cause::InvalidPolicy };
    let meta = Meta {
        name: written.name().to_owned(),
        uid: written.metadata.uid.clone().unwrap_or_default(),
        ..Meta::default()
    };
    let message = format!("FreezePolicy {} cannot be enforced: {}", meta.name, fault.message());
    Verdict::Refuse(Refusal::new(cause, message).about(Subject::of(request, &meta)))
}

/// A policy is often applied right behind its kind's CRD, which discovery takes a moment to show.
async fn bind_patiently(reader: Reader<'_>, written: &FreezePolicy) -> Result<Policy, Fault> {
    let backoff = stanchion_client::Backoff::new(Duration::from_millis(150), Duration::from_millis(600));
    let mut pauses = std::iter::once(Duration::ZERO).chain((1..=3).map(|failures| backoff.delay(failures)));
    loop {
        match (Policy::bind(reader, written).await, pauses.next()) {
            (Err(Fault::UnknownKind(_)), Some(pause)) => {
                sleep(pause).await;
                reader.discover().await.map_err(Fault::Lookup)?;
            }
            (bound, _) => return bound,
        }
    }
}

/// The verdict of the policy called `name` on an update.
pub async fn judge_update(
    reader: Reader<'_>,
    known: &Policies,
    name: &str,
    request: &mut Request<Value>,
) -> Verdict {
    let policy = match known.get(name).and_then(|entry| entry.policy.clone()) {
        Some(policy) => Ok(Some(policy)),
        None => read_policy(reader, name).await,
    };
    let (action, failure) = match policy {
        Ok(None) => return Verdict::Allow,
        Ok(Some(policy)) => match enforce(reader, &policy, request).await {
            Ok(verdict) => return verdict,
            Err(error) => (policy.rules.spec.action, error),
        },
        Err(error) => (Action::Deny, error),
    };
    let message = format!("FreezePolicy {name} cannot judge this change: {failure:#}");
    if action == Action::Warn {
        Verdict::Warn(vec![message])
    } else {
        Verdict::refuse(
            if request.undecodable.is_some() { Cause::Undecodable } else { Cause::LookupFailed },
            message,
        )
    }
}

/// Another replica may register a policy before this one has seen it.
async fn read_policy(reader: Reader<'_>, name: &str) -> anyhow::Result<Option<Arc<Policy>>> {
    let Some(written) = reader.get(&policies().path("", name)).await? else { return Ok(None) };
    bind_patiently(reader, &written)
        .await
        .map(|policy| Some(Arc::new(policy)))
        .map_err(|fault| anyhow!(fault.message()))
}

async fn enforce(
    reader: Reader<'_>,
    policy: &Policy,
    request: &mut Request<Value>,
) -> anyhow::Result<Verdict> {
    let (exempt, user) = (&policy.rules.spec.exempt, &request.user_info);
    let is_exempt = exempt.users.iter().any(|name| user.username == name)
        || user.groups.iter().any(|group| exempt.groups.iter().any(|name| *group == name));
    if is_exempt
        || request.operation != Operation::Update
        || request.resource.qualified() != policy.kind.resource()
    {
        return Ok(Verdict::Allow);
    }
    if let Some(error) = &request.undecodable {
        bail!("{error}");
    }
    let (mut old, mut new) =
        (request.old_object.take().unwrap_or_default(), request.object.take().unwrap_or_default());
    if request.sub_resource == "scale" {
        // A Scale has neither the labels nor the state of what it scales.
        let Some(pointer) = &policy.replicas else { return Ok(Verdict::Allow) };
        let scaled = reader.find_whole(&policy.kind, &request.namespace, &request.name).await;
        let Some(scaled) = scaled.context("cannot read what is being scaled")? else {
            return Ok(Verdict::Allow);
        };
        if !policy
            .rules
            .objects
            .matches(&Deserialize::deserialize(&scaled["metadata"]["labels"]).unwrap_or_default())
        {
            return Ok(Verdict::Allow);
        }
        let count = |scale: &Value| json!(scale["spec"]["replicas"].as_i64().unwrap_or_default());
        [old, new] = [old, new].map(|scale| with_replicas(&scaled, pointer, count(&scale)));
    }

    let subject = Subject::new(&policy.kind.api_version(), &policy.kind.kind, &Meta::of(&old));
    let rules = policy.rules.clone();
    let breaches =
        reader.in_time(apart(move || rules.breaches(&old, &new))).await?.map_err(anyhow::Error::msg)?;
    Ok(match policy.rules.spec.action {
        _ if breaches.is_empty() => Verdict::Allow,
        Action::Warn => {
            Verdict::Warn(breaches.iter().flat_map(|breach| warnings(&policy.name, breach)).collect())
        }
        Action::Deny => {
            Verdict::Refuse(Refusal::new(Cause::Frozen, refusal(&policy.name, &breaches)).about(subject))
        }
    })
}

/// The API server drops a warning that has a line break.
fn warnings(policy: &str, breach: &Breach) -> impl Iterator<Item = String> {
    let rule = breach.rule.replace(char::is_control, " ");
    breach.lines.iter().map(move |line| format!("FreezePolicy {policy}: {line}: {rule}"))
}

fn refusal(policy: &str, breaches: &[Breach]) -> String {
    let parts: Vec<_> =
        breaches.iter().map(|Breach { rule, lines }| format!("{rule}:\n\t{}", lines.join("\n\t"))).collect();
    format!("forbidden by FreezePolicy {policy}: {}", parts.join("\n"))
}

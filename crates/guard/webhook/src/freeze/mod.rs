//! Enforces FreezePolicies: reads what a decision needs from the cluster, and runs the policy's rules.

mod policy;
mod store;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::core::SelectorExt;
use serde::Deserialize;
use serde_json::Value;
use stanchion_policy::freeze::{Action, FreezePolicy, policies, verdict_for, with_replicas};
use stanchion_policy::protection::spec_replicas;
use stanchion_policy::{Cause, Check, Meta, Operation, Refusal, Request, Subject, Verdict, check_decoded};
use tokio::time::sleep;

pub use policy::Policy;
pub use store::{Policies, keep_policies};

use self::policy::{PolicyError, run_blocking};
use crate::cluster::Reader;

/// The webhooks of all policies must fit in one object in etcd.
const MAX_POLICIES: usize = 100;

/// Refuses a FreezePolicy that could not be enforced.
pub async fn check_policy(reader: Reader<'_>, known: &Policies, request: &Request<FreezePolicy>) -> Check {
    check_decoded(request)?;
    let Some(written) = &request.object else { return Ok(()) };
    let (name, uid) = (written.name(), written.metadata.uid.clone().unwrap_or_default());
    let subject = Subject::of(request, &Meta { name: name.to_owned(), uid, ..Meta::default() });
    let (cause, problem) = if known.len() >= MAX_POLICIES && request.operation == Operation::Create {
        (Cause::InvalidPolicy, format!("the cluster has reached the limit of {MAX_POLICIES} policies"))
    } else {
        match async { bind_with_retries(reader, written).await?.check_fields(reader).await }.await {
            Ok(()) => return Ok(()),
            Err(error @ PolicyError::LookupFailed(_)) => (Cause::LookupFailed, error.to_string()),
            Err(error) => (Cause::InvalidPolicy, error.to_string()),
        }
    };
    Err(Refusal::new(cause, format!("FreezePolicy {name} cannot be enforced: {problem}")).about(subject))
}

/// Binds a policy, retrying while its kind is unknown, because discovery is slow to show a new CRD.
async fn bind_with_retries(reader: Reader<'_>, written: &FreezePolicy) -> Result<Policy, PolicyError> {
    let backoff = stanchion_client::Backoff::new(Duration::from_millis(150), Duration::from_millis(600));
    let mut pauses = std::iter::once(Duration::ZERO).chain((1..=3).map(|failures| backoff.delay(failures)));
    loop {
        match (Policy::bind(reader, written).await, pauses.next()) {
            (Err(PolicyError::UnknownKind(_)), Some(pause)) => {
                sleep(pause).await;
                reader.discover().await.map_err(PolicyError::LookupFailed)?;
            }
            (bound, _) => return bound,
        }
    }
}

/// Checks an update against the policy called `name`.
pub async fn check_update(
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
    match action {
        Action::Warn => Verdict::Warn(vec![message]),
        Action::Deny if request.undecodable.is_some() => Verdict::refuse(Cause::Undecodable, message),
        Action::Deny => Verdict::refuse(Cause::LookupFailed, message),
    }
}

/// Reads and binds a policy that another replica registered before this one saw it.
async fn read_policy(reader: Reader<'_>, name: &str) -> Result<Option<Arc<Policy>>> {
    let Some(written) = reader.get(&policies().path("", name)).await? else { return Ok(None) };
    Ok(Some(Arc::new(bind_with_retries(reader, &written).await?)))
}

/// Runs a policy's rules on an update. A change to `scale` is checked as a change to the scaled object.
async fn enforce(reader: Reader<'_>, policy: &Policy, request: &mut Request<Value>) -> Result<Verdict> {
    if policy.rules.spec.exempt.includes(&request.user_info)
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
        let labels = Deserialize::deserialize(&scaled["metadata"]["labels"]).unwrap_or_default();
        if !policy.rules.objects.matches(&labels) {
            return Ok(Verdict::Allow);
        }
        let count = |scale: &Value| spec_replicas(scale).unwrap_or_default();
        [old, new] = [old, new].map(|scale| with_replicas(&scaled, pointer, count(&scale)));
    }

    let subject = Subject::new(&policy.kind.api_version(), &policy.kind.kind, &Meta::of(&old));
    let rules = policy.rules.clone();
    let violations = reader.in_time(run_blocking(move || rules.violations(&old, &new))).await??;
    Ok(verdict_for(&policy.name, policy.rules.spec.action, &violations, subject))
}

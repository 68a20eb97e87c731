//! Keeps the stored policies compiled, and tells their authors whether they are in force.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use serde_json::json;
use stanchion_client::{describe, now};
use stanchion_policy::freeze::{FreezePolicy, policies};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::policy::{Policy, PolicyError};
use crate::cluster::{Cluster, Detail, Follower, Reader, Scope};

pub type Policies = BTreeMap<String, Arc<Entry>>;

pub struct Entry {
    written: FreezePolicy,
    /// A policy that names a field which the kind has since lost stays in force for its other fields.
    pub policy: Option<Arc<Policy>>,
    fault: Option<(&'static str, String)>,
}

/// Reloads the policies into `output` when they or the kinds change. It is `None` until the first load.
pub async fn keep_policies(cluster: Arc<Cluster>, output: watch::Sender<Option<Arc<Policies>>>) {
    let (sender, mut changes) = mpsc::channel(64);
    let mut catalogs = cluster.catalog_changes();
    let mut follower = None;
    loop {
        let installed = catalogs.borrow_and_update().resource(&policies().resource()).cloned();
        let start = |kind| Follower::start(cluster.clone(), kind, Scope::Changes, sender.clone());
        follower = installed.map(|kind| follower.take().unwrap_or_else(|| start(kind)));
        let before = output.borrow().clone().unwrap_or_default();
        let mut pause = Duration::from_secs(60);
        match load(&cluster, &before).await {
            Ok(loaded) => {
                if loaded.values().any(|entry| entry.lookup_failed()) {
                    pause = Duration::from_secs(5);
                }
                output.send_replace(Some(Arc::new(loaded)));
            }
            Err(error) => {
                tracing::warn!("cannot load the FreezePolicies: {error:#}");
                pause = Duration::from_secs(5);
            }
        }
        let mut batch = Vec::new();
        tokio::select! {
            _ = changes.recv_many(&mut batch, 64) => {}
            _ = catalogs.changed() => {}
            () = sleep(pause) => {}
        }
    }
}

async fn load(cluster: &Cluster, before: &Policies) -> anyhow::Result<Policies> {
    let mut pages = cluster.unhurried().list(&policies().collection(""), &[], Detail::Whole);
    let mut loaded = Policies::new();
    for written in pages.all::<FreezePolicy>().await? {
        let known = before.get(written.name()).map(Arc::as_ref);
        loaded
            .insert(written.name().to_owned(), Arc::new(load_one(cluster.unhurried(), written, known).await));
    }
    Ok(loaded)
}

/// Compiles one policy, reusing the `known` result if neither it nor its kind has changed.
async fn load_one(reader: Reader<'_>, written: FreezePolicy, known: Option<&Entry>) -> Entry {
    let kept = known.and_then(|known| known.policy.clone());
    if let (Some(Entry { fault: None, .. }), Some(policy)) = (known, &kept)
        && policy.rules.spec == written.spec
        && policy.is_bound_to(&reader.cluster.catalog())
    {
        return Entry { written, policy: kept, fault: None };
    }
    let (policy, fault) = match Policy::bind(reader, &written).await {
        Ok(policy) => {
            let fault = policy.check_fields(reader).await.err();
            (Some(Arc::new(policy)), fault)
        }
        Err(fault @ PolicyError::LookupFailed(_)) => (kept, Some(fault)),
        Err(fault) => (None, Some(fault)),
    };
    Entry { written, policy, fault: fault.map(|fault| ((&fault).into(), fault.to_string())) }
}

impl Entry {
    /// Whether a failed lookup kept the policy from loading. The webhooks that it already has must then stay.
    pub fn is_undecided(&self) -> bool {
        self.policy.is_none() && self.lookup_failed()
    }

    fn lookup_failed(&self) -> bool {
        matches!(self.fault, Some(("LookupFailed", _)))
    }

    /// Sets the Ready condition. Call it once the policy's webhooks are registered.
    pub async fn report(&self, cluster: &Cluster) {
        let (holds, reason, message) = match &self.fault {
            None => (true, "Enforced", "The policy is in force."),
            // Replicas would take turns to overwrite one's passing trouble.
            Some(("LookupFailed", _)) if !self.written.status.conditions.is_empty() => return,
            Some((reason, message)) => (false, *reason, message.as_str()),
        };
        let reported = self.written.status.conditions.first();
        let previous = reported.map(|reported| &reported.condition);
        let ready = stanchion_policy::freeze::PolicyCondition {
            condition: stanchion_crds::Condition::new("Ready", holds, reason, message, previous, now()),
            observed_generation: self.written.metadata.generation,
        };
        if reported == Some(&ready) {
            return;
        }
        let patch = json!({
            "metadata": {"resourceVersion": self.written.metadata.resource_version},
            "status": {"conditions": [ready]},
        });
        let request = http::Request::patch(format!("{}/status", policies().path("", self.written.name())));
        let sent = async {
            let request = request
                .header(CONTENT_TYPE, "application/merge-patch+json")
                .body(patch.to_string().into())?;
            match timeout(Duration::from_secs(5), cluster.client.request_text(request)).await? {
                // Another replica or a user changed the policy first, which triggers another load.
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => anyhow::Ok(()),
                sent => Ok(sent.map(drop)?),
            }
        };
        if let Err(error) = sent.await {
            let name = self.written.name();
            tracing::warn!("cannot set the status of FreezePolicy {name}: {}", describe(&error));
        }
    }
}

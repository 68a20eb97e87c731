//! Keeps the certificates and the one ValidatingWebhookConfiguration right.
//!
//! Every replica does this, and none leads. A replica writes at once when its own view changes. What
//! another one wrote, it corrects only after a whole period, since the other may simply be ahead.

mod certificates;
mod deletion;
mod frozen;
mod hook;
mod known;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration};
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use stanchion_client::{Backoff, describe, is_conflict};
use stanchion_server::Shutdown;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

pub use certificates::Certificates;

use crate::Settings;
use crate::caller::{Callers, registered_key};
use crate::cluster::Cluster;
use crate::freeze::Policies;
use crate::protection::{Holders, Indexed};
use crate::report::Reporter;

/// Between two writes, each of which has every API server compile the conditions again.
const PACE: Duration = Duration::from_millis(100);

pub struct Inputs {
    pub cluster: Arc<Cluster>,
    pub settings: Arc<Settings>,
    pub namespace: String,
    pub indexed: watch::Receiver<Indexed>,
    pub policies: watch::Receiver<Option<Arc<Policies>>>,
    pub reporter: Arc<Reporter>,
    pub callers: Arc<Callers>,
    pub shutdown: Shutdown,
}

pub struct Registrar {
    inputs: Inputs,
    certificates: Certificates,
    api: Api<ValidatingWebhookConfiguration>,
    /// What was published before this replica started. It counts until the index is complete.
    inherited: Option<Holders>,
    /// The webhooks that this replica last wanted, and what the API server made of them.
    settled: Option<(Vec<ValidatingWebhook>, Option<Vec<ValidatingWebhook>>)>,
    /// Since when the stored webhooks have been someone else's.
    disputed: Option<Instant>,
    /// The API server has webhooks that lead here, and a CA for them.
    reachable: watch::Sender<bool>,
}

impl Registrar {
    pub fn new(inputs: Inputs, certificates: Certificates, reachable: watch::Sender<bool>) -> Self {
        let api = Api::all(inputs.cluster.client.clone());
        Self { inputs, certificates, api, inherited: None, settled: None, disputed: None, reachable }
    }

    fn period(&self) -> Duration {
        (self.inputs.settings.schedule.overlap / 4).clamp(PACE, Duration::from_secs(5))
    }

    pub async fn run(mut self) {
        let mut catalogs = self.inputs.cluster.catalog_changes();
        let mut failures = 0;
        loop {
            let holders = self.holders();
            let kept = timeout(Duration::from_secs(20), self.keep(holders.clone())).await;
            let kept = kept.context("the API server did not answer in time").flatten();
            failures = if kept.is_ok() { 0 } else { failures + 1 };
            self.inputs.reporter.metrics.registered.set((failures < 3).into());
            // Replicas often race to write the same thing, and the loser has nothing to tell.
            if let Some(error) = kept.err().filter(|error| failures >= 3 || !is_conflict(error)) {
                tracing::warn!("{}", describe(&error));
            }
            let next = Instant::now()
                + if failures == 0 {
                    self.period()
                } else {
                    Backoff::new(PACE, self.period()).with_factor(1.25).delay(failures)
                };
            sleep(PACE).await;
            let has_news = |indexed: &Indexed| {
                indexed.snapshot.as_ref().map(|it| (&it.holders, it.complete))
                    != holders.as_ref().map(|it| (&it.0, it.1))
            };
            tokio::select! {
                () = sleep_until(next) => {}
                _ = self.inputs.indexed.wait_for(has_news) => {}
                _ = self.inputs.policies.changed() => {}
                _ = catalogs.changed() => {}
            }
        }
    }

    /// With whether they are complete.
    fn holders(&self) -> Option<(Holders, bool)> {
        self.inputs
            .indexed
            .borrow()
            .snapshot
            .as_ref()
            .map(|snapshot| (snapshot.holders.clone(), snapshot.complete))
    }

    async fn keep(&mut self, holders: Option<(Holders, bool)>) -> anyhow::Result<()> {
        let name = &self.inputs.settings.name.clone();
        // Read before the Secret and written against its version, so that a bundle never goes back in time.
        let stored = self.api.get_opt(name).await.context("cannot read the webhook configuration")?;
        let published = stored.as_ref().and_then(bundle_of).unwrap_or_default();
        let refreshed = self.certificates.refresh(&published).await;
        let trust = match &refreshed {
            Ok(trust) => trust,
            // Trouble with the Secret must not keep new holders from the API server.
            Err(_) if self.settled.is_some() && !published.is_empty() => &published,
            Err(_) => return refreshed.map(drop),
        };
        let Some((holders, complete)) = holders else { return refreshed.map(drop) };

        let holders = self.with_inherited(holders, complete, stored.as_ref());
        let policies = self.inputs.policies.borrow_and_update().clone();
        let wanted = self.webhooks(&holders, policies.as_deref(), stored.as_ref(), trust);
        let was_reachable = !published.is_empty() && published == *trust;
        let written = self.publish(stored, wanted, &holders).await;
        if written.is_ok() || was_reachable {
            self.reachable.send_replace(true);
        }
        written.context("cannot write the webhook configuration")?;

        for entry in policies.iter().flat_map(|policies| policies.values()) {
            entry.report(&self.inputs.cluster).await;
        }
        if self.inputs.settings.install_rules.is_some() {
            let published =
                self.certificates.publish_to_api_service(&self.inputs.cluster.client, trust).await;
            published.context("cannot keep the APIService's CA bundle")?;
        }
        refreshed.map(drop)
    }

    fn with_inherited(
        &mut self,
        mut holders: Holders,
        complete: bool,
        stored: Option<&ValidatingWebhookConfiguration>,
    ) -> Holders {
        if complete {
            self.inherited = Some(Holders::default());
        }
        holders.extend(self.inherited.get_or_insert_with(|| {
            let listed = stored.and_then(|stored| stored.annotations().get(known::ANNOTATION));
            listed.and_then(|listed| serde_json::from_str(listed).ok()).unwrap_or_default()
        }));
        known::bounded(holders)
    }

    fn webhooks(
        &self,
        holders: &Holders,
        policies: Option<&Policies>,
        stored: Option<&ValidatingWebhookConfiguration>,
        trust: &str,
    ) -> Vec<ValidatingWebhook> {
        let Inputs { cluster, settings, namespace, .. } = &self.inputs;
        let mut hooks = deletion::hooks(holders, &cluster.catalog());
        hooks.extend(settings.install_rules.map(|_| frozen::install_hook()));
        hooks.push(frozen::policies_hook());
        for policy in
            policies.iter().flat_map(|policies| policies.values()).filter_map(|entry| entry.policy.as_ref())
        {
            hooks.extend(frozen::policy_hooks(policy, namespace, &settings.name));
        }
        let key = self.caller_key(stored);
        let mut webhooks: Vec<_> =
            hooks.into_iter().map(|hook| hook.webhook(settings, namespace, trust, key)).collect();

        // A policy that this replica could not read yet keeps the webhooks that it has.
        let is_undecided = |name| {
            policies.is_none_or(|policies| policies.get(name).is_some_and(|entry| entry.is_undecided()))
        };
        for webhook in stored.iter().flat_map(|stored| stored.webhooks.iter().flatten()) {
            if frozen::policy_of(&webhook.name).is_some_and(is_undecided) {
                let mut kept = webhook.clone();
                kept.client_config.ca_bundle.clone_from(&webhooks[0].client_config.ca_bundle);
                webhooks.push(kept);
            }
        }
        webhooks
    }

    /// A replica registers its own key once, and from then on keeps whichever is registered.
    fn caller_key<'a>(&'a self, stored: Option<&'a ValidatingWebhookConfiguration>) -> &'a str {
        let callers = &self.inputs.callers;
        let registered = stored.and_then(registered_key).inspect(|key| callers.accept(key));
        let key = registered.filter(|_| self.settled.is_some()).unwrap_or(&callers.own_key);
        callers.accept(key);
        key
    }

    async fn publish(
        &mut self,
        stored: Option<ValidatingWebhookConfiguration>,
        wanted: Vec<ValidatingWebhook>,
        holders: &Holders,
    ) -> anyhow::Result<()> {
        let current = stored.as_ref().and_then(|stored| stored.webhooks.clone());
        // Some platforms edit webhooks as they are stored, so what came back last time is also right.
        let unchanged = self.settled.as_ref().filter(|(before, _)| *before == wanted);
        if current.as_ref() == Some(&wanted)
            || current.is_some() && unchanged.is_some_and(|(_, after)| *after == current)
        {
            (self.settled, self.disputed) = (Some((wanted, current)), None);
            return Ok(());
        }
        if current.is_some()
            && unchanged.is_some()
            && self.disputed.get_or_insert_with(Instant::now).elapsed() < self.period()
        {
            return Ok(());
        }

        // A replica on its way out still adds what it learns, but undoes nobody's work: its successor
        // may have newer settings, or someone may be removing the guard.
        if self.inputs.shutdown.is_draining()
            && self.settled.as_ref().is_none_or(|(_, after)| *after != current)
        {
            return Ok(());
        }

        let name = &self.inputs.settings.name;
        let mut next = stored.unwrap_or_default();
        next.webhooks = Some(wanted.clone());
        next.annotations_mut().insert(known::ANNOTATION.to_owned(), serde_json::to_string(holders)?);
        if let Some(role) =
            self.inputs.settings.owner_cluster_role.as_ref().filter(|_| next.owner_references().is_empty())
        {
            let role = Api::<ClusterRole>::all(self.inputs.cluster.client.clone()).get_metadata(role).await?;
            next.owner_references_mut().extend(role.owner_ref(&()));
        }
        let written = if next.metadata.resource_version.is_some() {
            self.api.replace(name, &PostParams::default(), &next).await?
        } else {
            // Unlike a POST, this lets RBAC limit creation to one name.
            next.metadata.name = Some(name.clone());
            self.api.patch(name, &PatchParams::apply("stanchion-guard").force(), &Patch::Apply(&next)).await?
        };
        tracing::debug!("wrote the webhook configuration");
        (self.settled, self.disputed) = (Some((wanted, written.webhooks)), None);
        Ok(())
    }
}

fn bundle_of(stored: &ValidatingWebhookConfiguration) -> Option<String> {
    let bundle =
        stored.webhooks.iter().flatten().find_map(|webhook| webhook.client_config.ca_bundle.as_ref())?;
    Some(String::from_utf8_lossy(&bundle.0).into_owned())
}

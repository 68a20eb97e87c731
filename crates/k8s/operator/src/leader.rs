//! Leader election that writes nothing while all is well.
//!
//! The leader does not renew its Lease; it rereads it. A standby that cannot reach the leader marks the
//! Lease as challenged, and takes it if the mark is still there after the lease duration. A live leader
//! sees the mark and removes it. One that cannot read the Lease stops after two thirds of the duration,
//! so before anyone takes over. No clocks are compared.

use std::time::Duration;

use anyhow::bail;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use stanchion_crds::keys::CHALLENGER;
use stanchion_protocol::Endpoint;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::context::{Context, now};
use crate::objects;

pub const LEASE: &str = "stanchion-operator";

#[derive(Debug, PartialEq)]
enum Step {
    Take,
    /// Challenge, unless the leader answers on its port.
    Doubt,
    Wait,
}

/// What a standby does about a Lease that has not changed for `unchanged`.
fn step(lease: &Lease, identity: &str, unchanged: Duration, duration: Duration) -> Step {
    let promised = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
    let duration = duration.max(Duration::from_secs(promised.unsigned_abs().into()));
    match (holder(lease), lease.annotations().contains_key(CHALLENGER)) {
        (None, _) => Step::Take,
        // The identity is a host and a port that this process has bound, so the earlier holder is gone.
        (Some(holder), _) if holder == identity => Step::Take,
        (_, true) if unchanged >= duration => Step::Take,
        (_, true) => Step::Wait,
        (_, false) => Step::Doubt,
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

pub struct Candidate<'a> {
    pub context: &'a Context,
    pub identity: String,
}

impl Candidate<'_> {
    /// Returns once this process leads, with the time of the last proof.
    pub async fn win(&self) -> Instant {
        let mut seen = (None, Instant::now());
        loop {
            let asked = Instant::now();
            match timeout(self.patience(), self.stand(&mut seen))
                .await
                .unwrap_or_else(|late| Err(late.into()))
            {
                Ok(true) => return asked,
                Ok(false) => {}
                Err(error) => tracing::warn!("cannot stand for leader: {}", objects::describe(&error)),
            }
            sleep(self.interval()).await;
        }
    }

    async fn stand(&self, seen: &mut (Option<String>, Instant)) -> anyhow::Result<bool> {
        let mut lease = self.read().await?;
        if seen.0 != lease.resource_version() {
            *seen = (lease.resource_version(), Instant::now());
        }
        match step(&lease, &self.identity, seen.1.elapsed(), self.context.settings.lease_duration) {
            Step::Take => return self.claim(lease).await.map(|()| true),
            Step::Doubt if !self.leader_answers().await => {
                tracing::info!("the leader, {}, does not answer", holder(&lease).unwrap_or_default());
                lease.annotations_mut().insert(CHALLENGER.into(), self.identity.clone());
                objects::put(&self.context.api(), &lease).await?;
            }
            Step::Doubt | Step::Wait => {}
        }
        Ok(false)
    }

    /// Returns only when this process must stop leading.
    pub async fn defend(&self, mut proved: Instant) -> anyhow::Result<()> {
        loop {
            let deadline = proved + self.patience();
            sleep(self.interval()).await;
            let asked = Instant::now();
            match timeout_at(deadline, self.still_holds()).await {
                Ok(Ok(true)) => proved = asked,
                Ok(Ok(false)) => bail!("another operator took the lead"),
                Ok(Err(error)) if Instant::now() + self.interval() < deadline => {
                    tracing::warn!("cannot confirm the lead: {}", objects::describe(&error));
                }
                _ => {
                    bail!("gave up the lead: Lease {LEASE} could not be confirmed for {:?}", self.patience())
                }
            }
        }
    }

    async fn still_holds(&self) -> anyhow::Result<bool> {
        let lease = self.read().await?;
        if holder(&lease).is_some_and(|holder| holder != self.identity) {
            return Ok(false);
        }
        if holder(&lease).is_none() || lease.annotations().contains_key(CHALLENGER) {
            self.claim(lease).await?;
        }
        Ok(true)
    }

    /// Lets a standby take over at once. Call it after the controllers have stopped.
    pub async fn resign(&self) -> anyhow::Result<()> {
        let mut lease = self.read().await?;
        if holder(&lease) == Some(&self.identity) {
            lease.spec.get_or_insert_default().holder_identity = None;
            objects::put(&self.context.api(), &lease).await?;
        }
        Ok(())
    }

    async fn read(&self) -> anyhow::Result<Lease> {
        let mut lease = self.context.api::<Lease>().get_opt(LEASE).await?.unwrap_or_default();
        lease.metadata.name = Some(LEASE.into());
        Ok(lease)
    }

    async fn claim(&self, mut lease: Lease) -> anyhow::Result<()> {
        lease.annotations_mut().remove(CHALLENGER);
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time = Some(MicroTime(now()));
        }
        spec.renew_time = Some(MicroTime(now()));
        spec.lease_duration_seconds = Some(self.context.settings.lease_duration.as_secs_f32().ceil() as i32);
        objects::put(&self.context.api(), &lease).await?;
        Ok(())
    }

    async fn leader_answers(&self) -> bool {
        let ask = async {
            let endpoint = Endpoint::read(self.context.client.clone(), &self.context.settings.namespace)
                .await
                .ok()??;
            let request = http::Request::get("/v1/leader").body(Vec::new().into()).ok()?;
            Some(endpoint.connect(None).ok()?.send(request).await.ok()?.status().is_success())
        };
        timeout(self.patience() / 4, ask).await == Ok(Some(true))
    }

    fn interval(&self) -> Duration {
        self.context.settings.lease_duration / 15
    }

    fn patience(&self) -> Duration {
        self.context.settings.lease_duration * 2 / 3
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_unanswered_challenge_unseats_a_leader() {
        let decide = |holder: &str, challenged: bool, unchanged| {
            let annotations = if challenged { json!({CHALLENGER: "me"}) } else { json!({}) };
            let lease = json!({"metadata": {"annotations": annotations},
                "spec": {"holderIdentity": holder, "leaseDurationSeconds": 30}});
            let lease = serde_json::from_value(lease).unwrap();
            step(&lease, "me", Duration::from_secs(unchanged), Duration::from_secs(5))
        };
        assert_eq!(decide("other", false, 9999), Step::Doubt);
        assert_eq!(decide("other", true, 29), Step::Wait, "the holder's own duration counts");
        assert_eq!(decide("other", true, 30), Step::Take);
        assert_eq!(decide("", false, 0), Step::Take);
        assert_eq!(decide("me", true, 0), Step::Take);
    }
}

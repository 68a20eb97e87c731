//! Leader election on a Lease, by client-go's scheme.
//!
//! The leader renews the Lease every retry period, and stops if it has not managed to by the renew deadline.
//! A standby takes the Lease once it has seen no change for the lease duration, which is longer. Each measures
//! time on its own clock, and each write is conditional on the resource version that was read.
//!
//! A leader from an earlier release never renews, so its silence proves nothing. It does remove a challenge from the
//! Lease, and stops if it cannot read the Lease. A standby therefore challenges such a holder before it waits.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, ResourceExt};
use stanchion_client::{describe, put};
use stanchion_crds::keys::{CHALLENGER, RENEWED_BY};
use stanchion_crds::names::OPERATOR_LEASE;
use tokio::time::{Instant, sleep, sleep_until, timeout};

#[derive(Debug, PartialEq)]
enum Step {
    Acquire,
    Challenge,
    Wait,
}

/// What a standby does about a Lease that has not changed for `unchanged`.
fn standby_step(lease: &Lease, identity: &str, unchanged: Duration, duration: Duration) -> Step {
    // The identity is a host and a port that this process has bound, so a holder with the same one is gone.
    let Some(holder) = holder(lease).filter(|holder| *holder != identity) else { return Step::Acquire };
    let holder_renews = lease.annotations().get(RENEWED_BY).is_some_and(|renewer| renewer == holder);
    let promised = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
    if !holder_renews && !lease.annotations().contains_key(CHALLENGER) {
        Step::Challenge
    } else if unchanged >= duration.max(Duration::from_secs(promised.unsigned_abs().into())) {
        Step::Acquire
    } else {
        Step::Wait
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// One replica's part in the election.
pub struct Elector {
    pub leases: Api<Lease>,
    pub identity: String,
    pub lease_duration: Duration,
}

impl Elector {
    /// Waits until this process leads. Returns the time from which its first renew deadline counts.
    pub async fn acquire(&self) -> Instant {
        let mut last_change = (None, Instant::now());
        loop {
            let started = Instant::now();
            let attempt = timeout(self.renew_deadline(), self.try_acquire(&mut last_change)).await;
            match attempt.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(true) => return started,
                Ok(false) => {}
                Err(error) => tracing::warn!("cannot stand for leader: {}", describe(&error)),
            }
            sleep(self.retry_period()).await;
        }
    }

    /// Takes the Lease if it is free or has expired. `last_change` is its version, and when that was first seen.
    async fn try_acquire(&self, last_change: &mut (Option<String>, Instant)) -> anyhow::Result<bool> {
        let mut lease = self.read().await?;
        if last_change.0 != lease.resource_version() {
            *last_change = (lease.resource_version(), Instant::now());
        }
        match standby_step(&lease, &self.identity, last_change.1.elapsed(), self.lease_duration) {
            Step::Acquire => return self.write_as_holder(lease).await.map(|()| true),
            Step::Challenge => {
                lease.annotations_mut().insert(CHALLENGER.into(), self.identity.clone());
                put(&self.leases, &lease).await?;
            }
            Step::Wait => {}
        }
        Ok(false)
    }

    /// Renews the Lease, last written at `renewed`, and fails when this process must stop leading.
    pub async fn keep_renewing(&self, mut renewed: Instant) -> anyhow::Result<Infallible> {
        loop {
            renewed = tokio::select! {
                biased;
                () = sleep_until(renewed + self.renew_deadline()) => bail!(
                    "gave up the lead: Lease {OPERATOR_LEASE} could not be renewed for {:?}",
                    self.renew_deadline()
                ),
                started = self.renew() => started?,
            };
        }
    }

    /// Tries every retry period until one renewal succeeds, and returns when that attempt started.
    async fn renew(&self) -> anyhow::Result<Instant> {
        loop {
            sleep(self.retry_period()).await;
            let started = Instant::now();
            let written = match self.read().await {
                Ok(lease) if holder(&lease).is_some_and(|holder| holder != self.identity) => {
                    bail!("another operator took the lead")
                }
                Ok(lease) => self.write_as_holder(lease).await,
                Err(error) => Err(error),
            };
            match written {
                Ok(()) => return Ok(started),
                Err(error) => tracing::warn!("cannot renew the Lease: {}", describe(&error)),
            }
        }
    }

    /// Gives up the Lease, so that a standby takes over at once. Call it after the controllers have stopped.
    pub async fn release(&self) -> anyhow::Result<()> {
        loop {
            let mut lease = self.read().await?;
            if holder(&lease) != Some(&self.identity) {
                return Ok(());
            }
            lease.spec.get_or_insert_default().holder_identity = None;
            lease.annotations_mut().remove(RENEWED_BY);
            match put(&self.leases, &lease).await {
                // A renewal that was in flight when the process stopped can land after the read.
                Err(error) if stanchion_client::has_code(&error, 409) => {}
                written => return Ok(written.map(drop)?),
            }
        }
    }

    /// Reads the Lease, or makes an empty one if there is none.
    async fn read(&self) -> anyhow::Result<Lease> {
        let mut lease = self.leases.get_opt(OPERATOR_LEASE).await?.unwrap_or_default();
        lease.metadata.name = Some(OPERATOR_LEASE.into());
        Ok(lease)
    }

    /// Acquires or renews the Lease, unless it has changed since it was read.
    async fn write_as_holder(&self, mut lease: Lease) -> anyhow::Result<()> {
        lease.annotations_mut().remove(CHALLENGER);
        lease.annotations_mut().insert(RENEWED_BY.into(), self.identity.clone());
        let (spec, now) = (lease.spec.get_or_insert_default(), Some(MicroTime(Timestamp::now())));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time.clone_from(&now);
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.lease_duration.as_secs_f32().ceil() as i32);
        put(&self.leases, &lease).await?;
        Ok(())
    }

    fn retry_period(&self) -> Duration {
        self.lease_duration / 15
    }

    fn renew_deadline(&self) -> Duration {
        self.lease_duration * 2 / 3
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn decide(holder: &str, annotations: Value, unchanged: u64) -> Step {
        let lease = json!({"metadata": {"annotations": annotations}, "spec": {
            "holderIdentity": holder, "leaseDurationSeconds": 30, "renewTime": "2020-01-01T00:00:00.000000Z"}});
        let lease = serde_json::from_value(lease).unwrap();
        standby_step(&lease, "me", Duration::from_secs(unchanged), Duration::from_secs(5))
    }

    #[test]
    fn a_lease_is_taken_once_it_is_free_or_has_not_been_renewed() {
        let renewing = || json!({RENEWED_BY: "other"});
        assert_eq!(decide("other", renewing(), 29), Step::Wait, "the holder's own duration counts");
        assert_eq!(decide("other", renewing(), 30), Step::Acquire);
        assert_eq!(decide("", json!({}), 0), Step::Acquire);
        assert_eq!(decide("me", json!({CHALLENGER: "other"}), 0), Step::Acquire);
    }

    #[test]
    fn only_an_unanswered_challenge_unseats_a_leader_that_never_renews() {
        assert_eq!(decide("other", json!({}), 9999), Step::Challenge);
        assert_eq!(decide("other", json!({RENEWED_BY: "an earlier holder"}), 9999), Step::Challenge);
        assert_eq!(decide("other", json!({CHALLENGER: "me"}), 29), Step::Wait);
        assert_eq!(decide("other", json!({CHALLENGER: "me"}), 30), Step::Acquire);
    }
}

//! The controller of ComplianceSuites, which maintains their scans, starts them on schedule and sums them up.

mod events;
mod plan;
mod schedule;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use stanchion_crds::*;

use crate::context::{Context, now};
use crate::events::EventRecorder;
use crate::objects;

/// Bounds the effect of a clock that is set, and retries a suite whose scan name was taken.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub async fn reconcile(context: Arc<Context>, mut suite: ComplianceSuite) -> anyhow::Result<Action> {
    let deleted = objects::is_deleted(&suite);
    objects::set_finalizer(&context.api(), &mut suite, keys::SUITE_FINALIZER, !deleted).await?;
    if deleted {
        context.metrics.forget(&suite);
        return Ok(Action::await_change());
    }

    let scans = context.api::<ComplianceScan>();
    let mut plan = plan::plan(&suite, &objects::list_as(&scans, "").await?, now());
    let runs: Vec<_> = plan.status.scan_statuses.iter().map(|scan| scan.status.current_index).collect();
    let events = EventRecorder::new(&context, "suitectrl", &suite, format!("{runs:?}"));
    for scan in plan.delete {
        context.delete(&scan).await?;
        if objects::ownership(&suite, &scan) == objects::Ownership::Child {
            let message = format!("Deleted the scan {}, which the suite no longer lists", scan.name_any());
            events.normal("SuiteScanDeleted", &message).await;
        }
    }
    for mut scan in plan.write {
        let guid = profile_guid(&context, &scan.spec).await?;
        scan.labels_mut().insert(keys::PROFILE_GUID.into(), guid);
        match objects::put(&scans, &scan).await {
            Err(error) if objects::is_rejected(&error) => {
                let why = objects::describe(&error.into());
                let error = format!("cannot write the scan {}: {why}", scan.name_any());
                plan.status.conditions = suite.status.conditions.clone();
                plan::conclude(&mut plan.status, Phase::Done, ScanResult::Error, error, now());
            }
            written => drop(written?),
        }
    }

    context.metrics.suite_result(&suite, plan.status.result.unwrap_or_default());
    if plan.status != suite.status && plan.status.phase == Some(Phase::Done) {
        events::record_result(&context, &suite, &plan.status, &events).await?;
    }
    objects::set_status(&context.api(), &mut suite, plan.status).await?;
    let until = |time: Timestamp| Timestamp::now().duration_until(time).try_into().unwrap_or_default();
    Ok(Action::requeue(plan.wake_at.map_or(LONGEST_SLEEP, until).min(LONGEST_SLEEP)))
}

/// Looks up the GUID of the scan's profile. It is empty if the profile is in no bundle.
async fn profile_guid(context: &Context, scan: &ScanSpec) -> anyhow::Result<String> {
    if scan.profile.starts_with(names::TAILORED_PROFILE_PREFIX) {
        return Ok(names::guid(&scan.profile));
    }
    for bundle in crate::bundle::with_content_of(context, scan).await? {
        let profile =
            context.api::<Profile>().get_metadata_opt(&names::child(&bundle, &scan.profile)).await?;
        if let Some(guid) = profile.as_ref().and_then(|profile| profile.labels().get(keys::PROFILE_GUID)) {
            return Ok(guid.clone());
        }
    }
    Ok(String::new())
}

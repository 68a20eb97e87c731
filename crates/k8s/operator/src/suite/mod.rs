//! ComplianceSuites: keeps their scans, starts them on schedule and sums them up.

mod announce;
mod plan;
mod schedule;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DeleteParams;
use kube::runtime::controller::Action;
use stanchion_crds::*;

use crate::context::{Context, now};
use crate::events::Announcer;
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
    let events = Announcer::new(&context, "suitectrl", &suite, format!("{runs:?}"));
    for scan in plan.delete {
        let (name, uid) = (scan.name_any(), scan.uid().unwrap_or_default());
        objects::delete(&scans, &name, &uid, DeleteParams::background()).await?;
        if objects::kinship(&suite, &scan) == objects::Kinship::Child {
            events
                .normal(
                    "SuiteScanDeleted",
                    &format!("Deleted the scan {name}, which the suite no longer lists"),
                )
                .await;
        }
    }
    for mut scan in plan.write {
        let guid = profile_guid(&context, &scan.spec).await?;
        scan.labels_mut().insert(keys::PROFILE_GUID.into(), guid);
        match objects::put(&scans, &scan).await {
            Err(error) if objects::has_code(&error, 403) || objects::has_code(&error, 422) => {
                let error = format!(
                    "cannot write the scan {}: {}",
                    scan.name_any(),
                    objects::describe(&error.into())
                );
                plan.status.conditions = suite.status.conditions.clone();
                plan::conclude(&mut plan.status, Phase::Done, ScanResult::Error, error, now());
            }
            written => drop(written?),
        }
    }

    context.metrics.suite_result(&suite, plan.status.result.unwrap_or_default());
    if plan.status != suite.status && plan.status.phase == Some(Phase::Done) {
        announce::result(&context, &suite, &plan.status, &events).await?;
    }
    objects::set_status(&context.api(), &mut suite, plan.status).await?;
    let until = |time: Timestamp| Timestamp::now().duration_until(time).try_into().unwrap_or_default();
    Ok(Action::requeue(plan.wake_at.map_or(LONGEST_SLEEP, until).min(LONGEST_SLEEP)))
}

/// Empty if the scan's profile is in no bundle.
async fn profile_guid(context: &Context, scan: &ScanSpec) -> anyhow::Result<String> {
    if scan.profile.starts_with(names::TAILORED_PROFILE_PREFIX) {
        return Ok(names::guid(&scan.profile));
    }
    for bundle in crate::bundle::holding(context, scan).await? {
        let profile =
            context.api::<Profile>().get_metadata_opt(&names::child(&bundle, &scan.profile)).await?;
        if let Some(guid) = profile.as_ref().and_then(|profile| profile.labels().get(keys::PROFILE_GUID)) {
            return Ok(guid.clone());
        }
    }
    Ok(String::new())
}

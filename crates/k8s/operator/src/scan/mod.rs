//! ComplianceScans: takes each through its phases, and starts the next run when asked.

mod cel;
mod dispatch;
pub mod exceptions;
mod lifecycle;
mod nodes;
mod platform;
mod policy_report;
mod raw;
mod record;
mod remediation;
mod result;
mod run;
mod stop;
mod tally;
mod write;

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use stanchion_crds::{ComplianceCheckResult, ComplianceScan, Phase, ScanStatus, keys};

pub use self::dispatch::{Dispatch, Round};
use self::lifecycle::Step;
pub use self::raw::key as raw_key;
use crate::context::{Context, now};
use crate::events::Announcer;
use crate::objects;

/// How long a store that is down may hold up a deletion.
const CLEAN_UP_WITHIN: jiff::SignedDuration = jiff::SignedDuration::from_secs(60);
/// The runtime cannot sleep for years, and a machine's clock may be set meanwhile.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

pub async fn reconcile(context: Arc<Context>, mut scan: ComplianceScan) -> anyhow::Result<Action> {
    let api = context.api();
    if objects::is_deleted(&scan) {
        clean_up(&context, &scan).await?;
        objects::set_finalizer(&api, &mut scan, keys::SCAN_FINALIZER, false).await?;
        return Ok(Action::await_change());
    }
    objects::set_finalizer(&api, &mut scan, keys::SCAN_FINALIZER, true).await?;
    loop {
        match lifecycle::step(&scan, now()) {
            Step::Become(status) => advance(&context, &mut scan, *status).await?,
            Step::Run => {
                // The annotation goes only now that the status has moved on, so a crash loses no request.
                if scan.status.phase == Some(Phase::Pending) {
                    objects::annotate(&api, &mut scan, keys::RESCAN, None).await?;
                }
                let gone = until_deleted(&context, ObjectRef::from_obj(&scan), scan.uid());
                tokio::select! {
                    ran = run::run(&context, &mut scan) => ran?,
                    () = gone => return Ok(Action::await_change()),
                }
            }
            Step::Rest => break,
        }
    }
    if !context.metrics.has_checks(&scan) {
        let results =
            objects::list_metadata(&context.api::<ComplianceCheckResult>(), &selector(&scan)).await?;
        context.metrics.set_checks(&scan, results.values());
    }
    let left = scan.status.exception_expires.map(|expires| expires.duration_since(now()).unsigned_abs());
    Ok(left.map_or_else(Action::await_change, |left| Action::requeue(left.min(LONGEST_SLEEP))))
}

async fn advance(context: &Context, scan: &mut ComplianceScan, status: ScanStatus) -> anyhow::Result<()> {
    let changed = status.phase != scan.status.phase;
    objects::set_status(&context.api(), scan, status).await?;
    if changed {
        context.metrics.scan_changed(scan);
    }
    Ok(())
}

async fn until_deleted(context: &Context, scan: ObjectRef<ComplianceScan>, uid: Option<String>) {
    while context.scans.get(&scan).is_some_and(|cached| cached.uid() == uid && !objects::is_deleted(&*cached))
    {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Check results and remediations are left to the garbage collector.
async fn clean_up(context: &Context, scan: &ComplianceScan) -> anyhow::Result<()> {
    if let Some(store) = &context.raw
        && let Err(error) = store.rotate(&raw::key(scan), 0).await.map_err(anyhow::Error::new)
    {
        let asked = scan.metadata.deletion_timestamp.as_ref().map_or_else(now, |time| time.0);
        if now().duration_since(asked) < CLEAN_UP_WITHIN {
            return Err(error.context("cannot delete the raw results"));
        }
        let message = format!("Raw results stay in the store: {error:#}");
        announcer(context, scan).warning("RawResultsLeft", &message).await;
    }
    context.metrics.forget(scan);
    Ok(())
}

fn announcer<'a>(context: &'a Context, scan: &ComplianceScan) -> Announcer<'a> {
    Announcer::new(context, "scanctrl", scan, scan.status.current_index)
}

/// Selects what a scan produced. One whose name cannot be a label has produced nothing.
fn selector(scan: &ComplianceScan) -> String {
    format!(
        "{}={}",
        keys::SCAN_NAME,
        stanchion_crds::names::fit(&scan.name_any(), stanchion_crds::names::MAX_LABEL)
    )
}

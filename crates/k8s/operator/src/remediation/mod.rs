//! Remediations and pool pauses: one loop for the whole namespace. `stanchion_plan` decides.

mod execute;
mod survey;

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use stanchion_client::Backoff;
use stanchion_crds::{ComplianceRemediation, ComplianceScan, ComplianceSuite, RuleException};
use stanchion_machine_config::{MachineConfig, MachineConfigPool};
use stanchion_state::observe;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use self::execute::{Executor, Outcome};
use self::survey::LatestSurvey;
pub use self::survey::Surveys;
use crate::context::{Context, now};
use crate::objects;

/// Without a plan the deadlines of pauses are unknown, so the next look must not be far off.
const LONGEST_WITHOUT_PLAN: Duration = Duration::from_secs(30);
/// After a change, a pass waits for this much quiet, but not for longer than `LONGEST_WAIT`.
const QUIET: Duration = Duration::from_millis(300);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// So that a request that hangs cannot keep a pause.
const REQUEST_LIMIT: Duration = Duration::from_secs(60);

pub async fn run(context: Arc<Context>) {
    let changed = Notify::new();
    let late_answers = async {
        loop {
            context.surveys.late_answer.notified().await;
            changed.notify_one();
        }
    };
    tokio::join!(watch(&context, &changed), work(&context, &changed), late_answers);
}

async fn work(context: &Context, changed: &Notify) {
    let mut executor = Executor::new(context);
    let mut backoff = Backoff::default();
    let mut survey = LatestSurvey::default();
    loop {
        let started = Instant::now();
        let passed = pass(context, &mut executor, &mut survey).await;
        if matches!(passed, Ok((Outcome::Moved | Outcome::Idle, _))) {
            backoff.reset();
        }
        let recheck = match passed {
            Ok((Outcome::Moved, _)) => continue,
            Ok((Outcome::Raced, _)) => QUIET,
            Ok((Outcome::Failed, recheck)) => recheck.min(backoff.next_delay()),
            Ok((Outcome::Idle, recheck)) => recheck,
            Err(error) => {
                tracing::warn!("cannot look at the remediations: {}", objects::describe(&error));
                backoff.after(&error).min(LONGEST_WITHOUT_PLAN)
            }
        };
        // In a large cluster a rollout changes something all the time, and a pass reads much.
        sleep(started.elapsed().min(recheck)).await;
        if timeout(recheck, changed.notified()).await.is_ok() {
            let quiet = async { while timeout(QUIET, changed.notified()).await.is_ok() {} };
            let _ = timeout(LONGEST_WAIT, quiet).await;
        }
    }
}

async fn pass(
    context: &Context,
    executor: &mut Executor<'_>,
    survey: &mut LatestSurvey,
) -> anyhow::Result<(Outcome, Duration)> {
    let observing = observe(&context.client, &context.settings.remediation_kinds, None);
    let mut observed = timeout(REQUEST_LIMIT, observing).await??;
    let questions = stanchion_planner::questions(&observed.world, now());
    observed.world.node_files = Some(survey.answer(&context.surveys, questions).await?);
    let plan = stanchion_planner::plan(&observed.world, now());
    Ok((executor.execute(&observed, plan.steps).await, plan.recheck))
}

/// A pass reads everything afresh, so the watches keep nothing.
async fn watch(context: &Context, changed: &Notify) {
    let (client, namespace) = (&context.client, &context.settings.namespace);
    let own =
        |kind| Api::<PartialObjectMeta<DynamicObject>>::namespaced_with(client.clone(), namespace, &kind);
    let shared = |kind| Api::<PartialObjectMeta<DynamicObject>>::all_with(client.clone(), &kind);
    let apis = [
        own(ApiResource::erase::<ComplianceSuite>(&())),
        own(ApiResource::erase::<ComplianceScan>(&())),
        own(ApiResource::erase::<ComplianceRemediation>(&())),
        own(ApiResource::erase::<RuleException>(&())),
        shared(ApiResource::erase::<MachineConfigPool>(&())),
        shared(ApiResource::erase::<MachineConfig>(&())),
    ];
    let events = |api| watcher(api, watcher::Config::default().page_size(100)).default_backoff().boxed();
    // A cluster need not have pools, and a pass reports whatever else keeps a watch from working.
    let mut events = stream::select_all(apis.map(events));
    while let Some(event) = events.next().await {
        if event.is_ok_and(|event| !matches!(event, watcher::Event::Init)) {
            changed.notify_one();
        }
    }
}

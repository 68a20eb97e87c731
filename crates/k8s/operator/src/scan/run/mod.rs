//! One run of a scan: LAUNCHING, RUNNING, AGGREGATING, DONE.

mod launch;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use kube::ResourceExt;
use stanchion_crds::*;
use stanchion_protocol::Report;
use tokio::time::{Instant, sleep, timeout_at};

use self::launch::Launched;
use super::dispatch::Round;
use super::lifecycle::{self, Ending, Valid};
use super::tally::{Gap, Outcome};
use super::write::{self, Surroundings};
use super::{advance, announcer, cel, exceptions, nodes, platform, raw, record};
use crate::context::{Context, now};
use crate::events::{self, Announcer};
use crate::objects::{self, Backoff};

const WRITE_ATTEMPTS: u32 = 5;
const WRITE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(2));

/// An error here leaves the scan unfinished, and the run is done again.
pub async fn run(context: &Context, scan: &mut ComplianceScan) -> anyhow::Result<()> {
    let events = announcer(context, scan);
    let mut run = Run { context, spec: scan.spec.clone(), status: scan.status.clone(), scan, events };
    run.status.conditions.remove(raw::CONDITION);
    let ending = match lifecycle::validate(run.scan) {
        Ok(valid) => match run.perform(valid).await {
            Ok(ending) => ending,
            Err(error) if objects::is_transient(&error) => return Err(error),
            Err(error) if error.is::<kube::Error>() && !context.api_is_ready().await => return Err(error),
            Err(error) => Ending::error(objects::describe(&error)),
        },
        Err((reason, message)) => {
            run.events.warning(reason, &message).await;
            Ending::error(message)
        }
    };
    run.announce(&ending).await;
    advance(context, run.scan, lifecycle::done(run.status, &ending, now())).await
}

struct Run<'a> {
    context: &'a Context,
    scan: &'a mut ComplianceScan,
    /// As it was when the run began.
    spec: ScanSpec,
    status: ScanStatus,
    events: Announcer<'a>,
}

/// What running yields.
struct Scanned {
    outcomes: Vec<Option<Outcome>>,
    ending: Ending,
    targets: usize,
    /// Those that the outcomes speak for.
    nodes: Vec<String>,
}

impl Run<'_> {
    async fn perform(&mut self, valid: Valid) -> anyhow::Result<Ending> {
        self.enter(Phase::Launching).await?;
        // From now and not from the start of the run: time that the operator was down is not the nodes'.
        let deadline = valid.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let (exceptions, unusable) =
            exceptions::read(self.context).await.context("cannot read the exceptions")?;
        let mut launched = match self.spec.scanner_type {
            ScannerType::Scap => self.launch(deadline, exceptions).await?,
            ScannerType::Cel => self.launch_cel(deadline, exceptions).await?,
        };
        let unknown = exceptions::for_unknown_rules(self.context, &launched.exceptions, &launched.checklist)
            .await
            .context("cannot list the rules that exceptions name")?;
        launched.checklist.warnings.extend(unusable.into_iter().chain(unknown));
        let (context, spec) = (self.context, self.spec.clone());
        let scanning = async {
            match valid.scan_type {
                ScanType::Node => self.scan_nodes(&launched).await,
                ScanType::Platform => self.scan_platform(&launched).await,
            }
        };
        let (scanned, surroundings) =
            tokio::try_join!(scanning, Surroundings::read(context, &spec, &launched.checklist.checks))?;
        self.enter(Phase::Aggregating).await?;
        self.aggregate(&launched, scanned, &surroundings).await
    }

    async fn enter(&mut self, phase: Phase) -> anyhow::Result<()> {
        self.status = lifecycle::in_phase(self.status.clone(), phase, now());
        advance(self.context, self.scan, self.status.clone()).await
    }

    async fn scan_nodes(&mut self, launched: &Launched) -> anyhow::Result<Scanned> {
        let nodes = nodes::list(self.context, &self.spec).await.context("cannot list the nodes")?;
        let targets = nodes.len();
        let round = Arc::new(Round {
            task: launched.task.clone(),
            stream: launched.stream.clone(),
            reads_kubelet_config: launched.checklist.reads_kubelet_config,
            raw: launched.raw.clone(),
            debug: self.spec.settings.debug,
            tally: launched.tally(nodes.keys().cloned()).with_exceptions(launched.exceptions.clone()).into(),
            reported: Default::default(),
        });
        let _open = self.context.dispatch.open(round.clone());
        self.enter(Phase::Running).await?;
        nodes::wait(self.context, self.scan, &round, nodes, launched.deadline).await?;

        let (outcomes, mut ending) = round.tally().conclude(self.spec.settings.strict_node_scan);
        if targets == 0 {
            ending.warnings.push("No Linux node matches the scan's nodeSelector".into());
            self.events.warning("NoMatchingNodes", &ending.warnings[0]).await;
        } else if let Some(left_out) = ending.warnings.first() {
            self.events.warning("UnschedulableNode", left_out).await;
        }
        let nodes = round.tally().counted_nodes(self.spec.settings.strict_node_scan);
        Ok(Scanned { outcomes, ending, targets, nodes })
    }

    async fn scan_platform(&mut self, launched: &Launched) -> anyhow::Result<Scanned> {
        self.enter(Phase::Running).await?;
        let mut tally = launched.tally([String::new()].into_iter());
        let mut object_scan = None;
        // CEL rules apply their exceptions themselves, to each object.
        if launched.cel.is_none() {
            tally = tally.with_exceptions(launched.exceptions.clone());
        }
        let scanning = async {
            let Some(job) = &launched.cel else {
                return platform::scan(self.context, &launched.task, &launched.stream, &launched.raw).await;
            };
            let scanned = cel::scan(self.context, job.clone(), launched.exceptions.clone()).await?;
            Ok((object_scan.insert(scanned).report.findings.clone(), Vec::new()))
        };
        let scanned = match launched.deadline {
            Some(deadline) => timeout_at(deadline, scanning).await.ok(),
            None => Some(scanning.await),
        };
        let mut warnings = Vec::new();
        match scanned.transpose()? {
            Some((findings, unfetched)) => {
                tally.record("", Report::Checked { findings, objected: Default::default() });
                warnings = unfetched;
            }
            None => {
                tally.give_up("", Gap::TimedOut("Timeout while waiting for the scan to be finished".into()))
            }
        }
        let (mut outcomes, mut ending) = tally.conclude(true);
        if let Some((job, scanned)) = launched.cel.as_ref().zip(object_scan) {
            cel::complete(job, &mut outcomes, scanned);
        }
        if ending.result == ScanResult::NotApplicable
            && outcomes.iter().flatten().any(|it| it.exception.is_some())
        {
            ending.result = ScanResult::Compliant;
        }
        Ok(Scanned { outcomes, ending: Ending { warnings, ..ending }, targets: 1, nodes: Vec::new() })
    }

    async fn aggregate(
        &mut self,
        launched: &Launched,
        scanned: Scanned,
        around: &Surroundings,
    ) -> anyhow::Result<Ending> {
        let (context, Scanned { outcomes, mut ending, targets, nodes }) = (self.context, scanned);
        let scan = ComplianceScan { spec: self.spec.clone(), ..self.scan.clone() };
        let writing = async {
            let mut attempt = 1;
            loop {
                match write::write(context, &scan, &launched.checklist.checks, &outcomes, around).await {
                    Err(_) if attempt < WRITE_ATTEMPTS => sleep(WRITE_BACKOFF.delay(attempt)).await,
                    // Flattened, so that a lasting conflict ends the run instead of repeating it for ever.
                    Err(error) if objects::is_conflict(&error) => {
                        break Err(anyhow!(objects::describe(&error)));
                    }
                    done => break done,
                }
                attempt += 1;
            }
        };
        let (written, (kept, reason, message)) = tokio::join!(writing, launched.raw.close(context, targets));
        self.status.conditions.set(raw::CONDITION, kept, reason, &message, now());
        let written = written?;
        self.status.exception_expires = outcomes.iter().flatten().filter_map(|it| it.exception_expires).min();

        ending.warnings.extend_from_slice(&launched.checklist.warnings);
        // With no node to scan, every check is NOT-APPLICABLE and there is nothing to record.
        if targets > 0 {
            let unkept =
                record::publish(context, &scan, &launched.task, &launched.checklist, &outcomes, nodes);
            ending.warnings.extend(unkept.await);
        }
        if written.any_outdated {
            self.events.normal("HaveOutdatedRemediations", &events::outdated_remediations("The scan")).await;
        }
        for (reason, message) in written.skipped {
            self.events.by("aggregator").warning(reason, &message).await;
            ending.warnings.extend((reason == "CannotRemediate").then_some(message));
        }
        objects::annotate(&context.api(), self.scan, keys::CHECK_COUNT, Some(&written.results.to_string()))
            .await?;
        objects::annotate(&context.api(), self.scan, keys::TIMEOUT, ending.timed_out.then_some("")).await?;
        Ok(ending)
    }

    async fn announce(&self, ending: &Ending) {
        tracing::info!(parent: None, "scan {} is {} {}", self.scan.name_any(), ending.result, ending.error);
        self.events
            .normal("ResultAvailable", &format!("ComplianceScan's result is: {}", ending.result))
            .await;
        match ending.result {
            ScanResult::NotApplicable => {
                let message = "No check applies; see that the profile suits the scan's type and nodes";
                self.events.warning("ScanNotApplicable", message).await;
            }
            ScanResult::Inconsistent => {
                let message =
                    format!("Nodes differ; see the check results labeled {}", keys::INCONSISTENT_CHECK);
                self.events.normal("ScanNotConsistent", &message).await;
            }
            _ if ending.timed_out && self.status.remaining_retries > Some(0) => {
                self.events.warning("Retrying", &ending.error).await;
            }
            _ => {}
        }
    }
}

//! One run of a scan: LAUNCHING, RUNNING, AGGREGATING, DONE.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use stanchion_api::protocol::{Report, ScanTask};
use stanchion_api::*;
use stanchion_catalog::Checklist;
use stanchion_checks::{Exceptions, builtin};
use stanchion_image::Outage;
use stanchion_raw::Stream;
use tokio::time::{Instant, sleep, timeout_at};

use super::dispatch::Round;
use super::lifecycle::{self, Ending, Valid};
use super::raw::{self, RawSink};
use super::tally::{Gap, Outcome, Tally, Treatment};
use super::write::{self, Surroundings};
use super::{advance, announcer, cel, exceptions, nodes, platform, record};
use crate::context::{Context, now};
use crate::events::{self, Announcer};
use crate::{content, objects};

const WRITE_ATTEMPTS: u32 = 5;
/// The shortest and the longest pause before a registry that is down is asked again.
const REGISTRY_PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(30)];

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

/// What launching yields.
struct Launched {
    task: ScanTask,
    stream: Stream,
    checklist: Checklist,
    manual_rules: String,
    raw: Arc<RawSink>,
    deadline: Option<Instant>,
    cel: Option<cel::Job>,
    /// Whether the content is the built-in benchmark.
    is_built_in: bool,
    exceptions: Exceptions,
}

impl Launched {
    fn tally(&self, targets: impl Iterator<Item = String>) -> Tally {
        let rules = self.checklist.checks.iter().map(|check| {
            let treatment = match check.hidden {
                true => Treatment::Hidden,
                false if self.manual_rules.split(',').any(|id| id == check.result.id) => Treatment::Manual,
                false if self.is_built_in => Treatment::WhereApplicable,
                false => Treatment::Normal,
            };
            (check.result.id.clone(), treatment)
        });
        Tally::new(rules, targets.collect())
    }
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
        launched.checklist.warnings.extend(unusable);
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

    async fn launch_cel(
        &mut self,
        deadline: Option<Instant>,
        exceptions: Exceptions,
    ) -> anyhow::Result<Launched> {
        let cel::Prepared { job, checklist, manual_rules, digest } =
            cel::prepare(self.context, &self.spec).await?;
        self.status.content_digest = digest.clone();
        let stream = Stream { digest: digest.clone(), compressed: Default::default() };
        let raw = Arc::new(RawSink::open(self.context, self.scan, &stream).await);
        let task = ScanTask { content_digest: digest, ..ScanTask::default() };
        Ok(Launched {
            task,
            stream,
            checklist,
            manual_rules,
            raw,
            deadline,
            cel: Some(job),
            is_built_in: false,
            exceptions,
        })
    }

    async fn launch(
        &mut self,
        deadline: Option<Instant>,
        exceptions: Exceptions,
    ) -> anyhow::Result<Launched> {
        let (tailoring, manual_rules) = self.tailoring(deadline).await?;
        let stream = self.content(deadline).await?;
        self.status.content_digest = stream.digest.clone();

        let raw = Arc::new(RawSink::open(self.context, self.scan, &stream).await);
        let task = ScanTask {
            id: protocol::random_token()?,
            scan: self.scan.name_any(),
            content_name: self.spec.content.clone(),
            content_digest: stream.digest.clone(),
            profile: self.spec.profile.trim().into(),
            rule: Some(self.spec.rule.trim().to_owned()).filter(|rule| !rule.is_empty()),
            tailoring,
            keep_raw: raw.is_open(),
            ..ScanTask::default()
        };
        let asked = task.clone();
        let checklist = content::with_parsed(&task.content_name, &stream, move |content| {
            stanchion_catalog::with_plan(content, &asked, stanchion_catalog::checklist)
        });
        let checklist = checklist.await?;
        if checklist.deprecated {
            let reason =
                if task.tailoring.is_some() { "DeprecatedTailoredProfile" } else { "DeprecatedProfile" };
            self.events
                .warning(reason, &format!("{} is deprecated, or extends a profile that is", task.profile))
                .await;
        }
        let is_built_in = self.image()? == builtin::NAME;
        Ok(Launched {
            task,
            stream,
            checklist,
            manual_rules,
            raw,
            deadline,
            cel: None,
            is_built_in,
            exceptions,
        })
    }

    fn image(&self) -> anyhow::Result<&String> {
        let image = Some(&self.spec.content_image).filter(|image| !image.is_empty());
        let image = image.or(self.context.settings.content_image.as_ref());
        image.context("spec.contentImage is empty, and the operator has no default content image")
    }

    /// A registry that is down is awaited, or a short outage would cost a scheduled scan its results.
    async fn content(&mut self, deadline: Option<Instant>) -> anyhow::Result<Stream> {
        let (began, [shortest, longest]) = (Instant::now(), REGISTRY_PAUSES);
        loop {
            let error = match content::fetch(self.context, self.image()?, &self.spec.content).await {
                Err(error) if error.is::<Outage>() => error,
                fetched => return fetched,
            };
            let pause = began.elapsed().clamp(shortest, longest);
            if deadline.is_some_and(|deadline| Instant::now() + pause >= deadline) {
                return Err(error);
            }
            let warnings = format!("Waiting for the registry: {}", objects::describe(&error));
            advance(self.context, self.scan, ScanStatus { warnings, ..self.status.clone() }).await?;
            sleep(pause).await;
            // The warning may have shown its reader a mistake in the address.
            if let Some(latest) = self.context.scans.get(&ObjectRef::from_obj(&*self.scan)) {
                self.spec.content_image.clone_from(&latest.spec.content_image);
            }
        }
    }

    /// The tailoring and its manual rules. It is awaited, because it often arrives together with the scan.
    async fn tailoring(&mut self, deadline: Option<Instant>) -> anyhow::Result<(Option<String>, String)> {
        let Some(TailoringReference { name }) = self.spec.tailoring_config_map.clone() else {
            return Ok((None, String::new()));
        };
        let missing = format!("the tailoring ConfigMap {name:?} was not found");
        let map = loop {
            if !names::is_valid(&name) || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                bail!(missing);
            }
            if let Some(map) = self.context.api::<ConfigMap>().get_opt(&name).await? {
                break map;
            }
            if self.scan.status.warnings != missing {
                self.events.warning("TailoringError", &missing).await;
                advance(
                    self.context,
                    self.scan,
                    ScanStatus { warnings: missing.clone(), ..self.status.clone() },
                )
                .await?;
            }
            sleep(Duration::from_secs(2)).await;
        };
        let Some(xml) = map.data.as_ref().and_then(|data| data.get(keys::TAILORING_FILE)) else {
            let message = format!("the ConfigMap {name} has no text under the key {}", keys::TAILORING_FILE);
            self.events.warning("TailoringError", &message).await;
            bail!(message);
        };
        Ok((Some(xml.clone()), map.annotations().get(keys::MANUAL_RULES).cloned().unwrap_or_default()))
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
        let mut checked = Vec::new();
        // CEL rules apply their exceptions themselves, to each object.
        if launched.cel.is_none() {
            tally = tally.with_exceptions(launched.exceptions.clone());
        }
        let scanning = async {
            let Some(job) = &launched.cel else {
                return platform::scan(self.context, &launched.task, &launched.stream, &launched.raw).await;
            };
            checked = cel::scan(self.context, job.clone(), launched.exceptions.clone()).await?;
            Ok((checked.iter().map(stanchion_catalog::cel::check).collect(), Vec::new()))
        };
        let scanned = match launched.deadline {
            Some(deadline) => timeout_at(deadline, scanning).await.ok(),
            None => Some(scanning.await),
        };
        let mut warnings = Vec::new();
        match scanned.transpose()? {
            Some((checks, unfetched)) => {
                tally.record("", Report::Checked(checks));
                warnings = unfetched;
            }
            None => {
                tally.give_up("", Gap::TimedOut("Timeout while waiting for the scan to be finished".into()))
            }
        }
        let (mut outcomes, mut ending) = tally.conclude(true);
        launched.cel.iter().for_each(|job| cel::complete(job, &mut outcomes, std::mem::take(&mut checked)));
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
                    Err(_) if attempt < WRITE_ATTEMPTS => sleep(Duration::from_millis(100 << attempt)).await,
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

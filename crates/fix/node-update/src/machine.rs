//! Moves the journal on, one look at a time.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use stanchion_machine_config::protocol::{MAX_PATHS, Order, Report, first_paths};
use stanchion_machine_config::rollout::{Drain, State};
use stanchion_machine_config::{Config, MachineConfigSpec};

use crate::entry::Entry;
use crate::host::{Host, Settings};
use crate::kept::{self, Keeper};
use crate::plan::{self, Plan};
use crate::root::Root;
use crate::setback::{Setback, may_pass};
use crate::store::{Applied, Change, Failure, Journal, Phase, Store};
use crate::{hard_links, health, packages, rescue, transaction};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
/// How long a live node must stay healthy. A unit that chokes on its configuration takes a moment to do so.
const SETTLE: Duration = Duration::from_secs(5);
/// How many drifted files a report names.
const NAMED: usize = 5;
/// Journals hold this text.
const CUT_OFF: &str = "the node cannot reach the operator";

pub struct Machine {
    root: Root,
    host: Host,
    wait: Wait,
    setback: Setback,
}

/// What this process remembers of a phase. It needs no clock that survives a reboot.
#[derive(Default)]
struct Wait {
    /// The turn, the phase and the boot.
    what: Option<(u32, Phase, String)>,
    looked: Option<Instant>,
    /// The time spent with the operator in reach, and without. Neither is held against the other.
    in_touch: Duration,
    cut_off: Duration,
    healthy_since: Option<Instant>,
    rebooting: Option<Result<(), String>>,
}

#[derive(Debug, Default)]
pub struct Progress {
    pub report: Report,
    /// An update is under way, so the next step should come soon, whether or not the order changes.
    pub busy: bool,
    /// After an error that may pass, how long to leave the node alone first.
    pub rest: Duration,
    /// Send the report, then call [`Machine::reboot`].
    pub wants_reboot: bool,
}

fn progress(state: State, reason: impl Into<String>, wants_drain: bool) -> Progress {
    Progress {
        report: Report { state, reason: reason.into(), wants_drain, ..Report::default() },
        ..Progress::default()
    }
}

impl Machine {
    pub fn new(settings: Settings) -> Result<Self> {
        let root = Root::open(&settings.root)?;
        Ok(Self { root, host: Host { settings }, wait: Wait::default(), setback: Setback::default() })
    }

    /// `order` is `None` while the operator cannot be reached. `desired` is the config that it names, which
    /// is needed only while its state is Working or Rebooting.
    pub fn step(&mut self, order: Option<&Order>, desired: Option<&MachineConfigSpec>) -> Progress {
        let (mut current, mut finished, mut replaced) = (None, None, Vec::new());
        let drained = order.is_some_and(|order| order.drain != Drain::NotWanted);
        let boot = self.boot();
        let may_retry = order.is_none_or(|order| order.state.is_at_work())
            && self.setback.is_within(self.host.settings.health_timeout);
        let stepped = Store::open(&self.root).and_then(|store| {
            let mut journal = store.load()?;
            let (host, wait) = (&self.host, &mut self.wait);
            let mut step = Step { store: &store, host, wait, order, boot: boot?, may_retry, undone: None };
            let stepped = step.run(&mut journal, desired);
            replaced = first_paths(journal.applied.replaced());
            (current, finished) = (Some(journal.applied.config), journal.finished);
            stepped
        });
        let mut progress = match stepped {
            Err(error) if may_retry && may_pass(&error) => {
                let waiting = progress(State::Working, format!("trying again after: {error:#}"), drained);
                Progress { busy: true, rest: self.setback.prolong(), ..waiting }
            }
            ended => {
                self.setback = Setback::default();
                ended.unwrap_or_else(|error| progress(State::Degraded, format!("{error:#}"), drained))
            }
        };
        progress.report.turn = order.map_or(0, |order| order.turn);
        progress.report.current = current.unwrap_or_default();
        progress.report.finished = order.is_some_and(|it| finished == Some((it.turn, it.desired.clone())));
        progress.report.abilities = plan::abilities(&self.root, &self.host);
        progress.report.replaced = replaced;
        progress.report.kept_copies = first_paths(kept::newest(&self.root, MAX_PATHS).unwrap_or_default());
        // A node that was drained for an earlier attempt stays so until this one is over.
        progress.report.wants_drain |= drained && progress.report.state.is_at_work();
        progress
    }

    pub fn reboot(&mut self) {
        tracing::info!("rebooting");
        self.wait.rebooting = Some(self.host.reboot().map_err(|error| format!("{error:#}")));
    }

    pub(crate) fn boot(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.root.read(&self.root.real(BOOT_ID)?)?.1).trim().into())
    }
}

struct Step<'a> {
    store: &'a Store<'a>,
    host: &'a Host,
    wait: &'a mut Wait,
    order: Option<&'a Order>,
    boot: String,
    /// Whether an error that may pass leaves the turn open.
    may_retry: bool,
    /// Such an error in writing. It ends the step once the writes are undone.
    undone: Option<anyhow::Error>,
}

enum Verdict {
    Waiting(Progress),
    Healthy,
    Unhealthy(String),
    /// The operator has been out of reach for the whole time-out.
    CutOff,
}

impl Step<'_> {
    fn run(&mut self, journal: &mut Journal, desired: Option<&MachineConfigSpec>) -> Result<Progress> {
        loop {
            let outcome = match journal.change.clone() {
                Some(change) => self.carry_on(journal, change)?,
                None => self.consider(journal, desired)?,
            };
            if let Some(progress) = outcome {
                return Ok(Progress { busy: journal.change.is_some(), ..progress });
            }
        }
    }

    /// With no update under way. `None` means that one has begun.
    fn consider(
        &mut self,
        journal: &mut Journal,
        desired: Option<&MachineConfigSpec>,
    ) -> Result<Option<Progress>> {
        *self.wait = Wait::default();
        rescue::disarm(self.store)?;
        self.store.drop_spare_blobs(&journal.applied)?;
        self.undone.take().map_or(Ok(()), Err)?;
        let Some(order) = self.order else { return Ok(Some(Progress::default())) };
        if let Some(failure) = &journal.failure {
            let is_answered =
                order.state.is_at_work() && (failure.turn, &failure.config) != (order.turn, &order.desired);
            if !is_answered && failure.turn == order.turn {
                let stays_drained = !failure.recovered && order.drain != Drain::NotWanted;
                return Ok(Some(progress(State::Degraded, &failure.reason, stays_drained)));
            }
            journal.failure = None;
            self.store.save(journal)?;
        }
        if !order.state.is_at_work() || journal.finished == Some((order.turn, order.desired.clone())) {
            // Within a turn, drift would hide the turn's own outcome.
            let at_rest = !order.state.is_at_work() && order.desired == journal.applied.config;
            return Ok(Some(match at_rest.then(|| drift(self.store.root, &journal.applied)).flatten() {
                Some(drift) => progress(State::Degraded, drift, false),
                None => progress(State::Done, "", false),
            }));
        }

        let planned = desired.context("it does not exist").and_then(|spec| {
            let config = Config::parse(spec)?;
            Ok((plan::plan(self.store, self.host, &journal.applied, &order.desired, &config)?, config))
        });
        let (mut plan, config) = match planned {
            Ok(planned) => planned,
            Err(error) if self.may_retry && may_pass(&error) => return Err(error),
            Err(error) => {
                let reason = format!("cannot apply {}: {error:#}", order.desired);
                return Ok(Some(progress(State::Unreconcilable, reason, order.drain != Drain::NotWanted)));
            }
        };
        if plan.change.reboot && order.drain != Drain::Done {
            return Ok(Some(progress(State::Working, "", true)));
        }
        (plan.change.turn, plan.change.boot) = (order.turn, self.boot.clone());
        health::take_baseline(self.host, &config, &mut plan.change);
        self.begin(journal, plan).map(|()| None)
    }

    fn begin(&mut self, journal: &mut Journal, plan: Plan) -> Result<()> {
        let Plan { mut change, blobs, superseded } = plan;
        tracing::info!("applying {}, which changes {} paths", change.next.config, change.edits.len());
        let sides = change.edits.values().flat_map(|edit| [&edit.before, &edit.after]);
        for digest in
            sides.chain(change.next.paths.values().map(|path| &path.original)).filter_map(Entry::blob)
        {
            if let Some(bytes) = blobs.get(digest) {
                self.store.keep(digest, bytes)?;
            }
        }
        let mut keeper = Keeper::new(self.store.root);
        for (path, original) in &superseded {
            let bytes = original.blob().map(|digest| self.store.blob(digest)).transpose()?;
            keeper.keep(path, original, &bytes.unwrap_or_default())?;
        }
        packages::mark_packaged_originals(self.store, self.host, &journal.applied, &mut change.next)?;
        hard_links::record(self.store.root, &mut change)?;
        if change.reboot {
            rescue::arm(self.store, &self.host.settings)?;
        }
        self.enter(journal, &change, Phase::Writing)?;
        let phase = match transaction::write(self.store, self.host, &journal.applied, &change) {
            Ok(()) => Phase::Checking,
            Err(error) if self.may_retry && may_pass(&error) => {
                self.undone = Some(error);
                Phase::Undoing { reason: None }
            }
            Err(error) => Phase::Undoing { reason: Some(format!("{error:#}")) },
        };
        // On a full disk the phase cannot be recorded, but the files must not stay half written.
        self.enter(journal, &change, phase).inspect_err(|_| {
            // A save can fail after its rename. The journal then vouches for the new files, so they stay.
            let stored = self.store.load().ok().and_then(|stored| stored.change);
            if stored.is_none_or(|stored| stored.phase != Phase::Checking) {
                drop(transaction::undo(self.store, self.host, &change));
            }
        })
    }

    fn enter(&self, journal: &mut Journal, change: &Change, phase: Phase) -> Result<()> {
        journal.change = Some(Change { phase, ..change.clone() });
        self.store.save(journal)
    }

    /// `None` means that the journal has moved on.
    fn carry_on(&mut self, journal: &mut Journal, change: Change) -> Result<Option<Progress>> {
        let config = &change.next.config;
        let next = match &change.phase {
            // The lock is free, so whoever was writing has died.
            Phase::Writing => Phase::Undoing { reason: None },
            Phase::Checking => match self.judge(&change, change.reboot.then_some(&change.boot)) {
                Verdict::Waiting(progress) => return Ok(Some(progress)),
                Verdict::Unhealthy(why) => Phase::Undoing { reason: Some(why) },
                // What needs no reboot does not touch the network, so it begins again.
                Verdict::CutOff => Phase::Undoing { reason: change.reboot.then(|| CUT_OFF.into()) },
                Verdict::Healthy => {
                    tracing::info!("running {config}");
                    let finished = Some((change.turn, config.clone()));
                    let done = Journal { applied: change.next, finished, ..Journal::default() };
                    self.store.save(&done)?;
                    *journal = done;
                    return Ok(None);
                }
            },
            Phase::Undoing { reason } => {
                let why = reason.as_deref().unwrap_or("the agent was interrupted");
                tracing::warn!("rolling {config} back: {why}");
                transaction::undo(self.store, self.host, &change)
                    .with_context(|| format!("{config} failed ({why}), and cannot be rolled back"))?;
                let leave = (change.reboot && self.boot != change.boot).then(|| self.boot.clone());
                Phase::Rechecking { reason: reason.clone(), leave }
            }
            Phase::Rechecking { reason, leave } => {
                let verdict = match (reason, leave) {
                    (None, None) => Verdict::Healthy,
                    _ => self.judge(&change, leave.as_ref()),
                };
                let update = Some((change.turn, config.clone()));
                let (recovered, still) = match verdict {
                    Verdict::Waiting(progress) => return Ok(Some(progress)),
                    // The old config is cut off too, so the new one may not be the cause.
                    Verdict::CutOff if reason.as_deref() == Some(CUT_OFF) && journal.excused != update => {
                        journal.excused = update;
                        let blameless = Phase::Rechecking { reason: None, leave: leave.clone() };
                        return self.enter(journal, &change, blameless).map(|()| None);
                    }
                    // Nothing is left to undo, and nobody would hear a verdict.
                    Verdict::CutOff => return Ok(Some(progress(State::Working, CUT_OFF, change.reboot))),
                    Verdict::Healthy => (true, String::new()),
                    Verdict::Unhealthy(why) => (false, format!(". The node is still unhealthy: {why}")),
                };
                let why = reason.as_deref().or((!recovered).then_some("the agent was interrupted"));
                journal.failure = why.map(|why| Failure {
                    turn: change.turn,
                    config: config.clone(),
                    reason: format!("{config} was rolled back: {why}{still}"),
                    recovered,
                });
                journal.change = None;
                return self.store.save(journal).map(|()| None);
            }
        };
        self.enter(journal, &change, next).map(|()| None)
    }

    /// Waits for the boot `leave` to end, and then for the node to be healthy.
    fn judge(&mut self, change: &Change, leave: Option<&String>) -> Verdict {
        let what = Some((change.turn, change.phase.clone(), self.boot.clone()));
        if self.wait.what != what {
            *self.wait = Wait { what, ..Wait::default() };
        }
        let timeout = self.host.settings.health_timeout;
        let spent = if self.order.is_some() { &mut self.wait.in_touch } else { &mut self.wait.cut_off };
        *spent += self.wait.looked.replace(Instant::now()).map_or(Duration::ZERO, |last| last.elapsed());
        let is_late = *spent >= timeout;
        if leave == Some(&self.boot) {
            let waiting = progress(State::Rebooting, "", true);
            return match &self.wait.rebooting {
                None => Verdict::Waiting(Progress { wants_reboot: true, ..waiting }),
                // Even a failure is waited out: a shutdown may well kill the command that began it.
                Some(_) if !is_late => Verdict::Waiting(waiting),
                Some(Err(why)) => Verdict::Unhealthy(why.clone()),
                Some(Ok(())) => Verdict::Unhealthy(format!("the node did not reboot within {timeout:?}")),
            };
        }
        let waiting = |reason: String| Verdict::Waiting(progress(State::Working, reason, change.reboot));
        let Some(order) = self.order else {
            self.wait.healthy_since = None;
            return if is_late { Verdict::CutOff } else { waiting(CUT_OFF.into()) };
        };
        if let Err(error) = health::check(self.host, change, order, &self.boot) {
            self.wait.healthy_since = None;
            return if is_late {
                Verdict::Unhealthy(format!("{error:#}"))
            } else {
                waiting(format!("{error:#}"))
            };
        }
        let settles = self.host.settings.live && (change.reboot || !change.reload.is_empty());
        let is_steady = self.wait.healthy_since.get_or_insert_with(Instant::now).elapsed() >= SETTLE;
        if settles && !is_steady { waiting(String::new()) } else { Verdict::Healthy }
    }
}

fn drift(root: &Root, applied: &Applied) -> Option<String> {
    let mut faults = Vec::new();
    for (real, path) in &applied.paths {
        match root.read(real) {
            Ok((found, _)) => {
                faults.extend(found.difference(&path.written).map(|how| format!("{} {how}", path.name)))
            }
            Err(error) => faults.push(format!("{error:#}")),
        }
    }
    if faults.len() > NAMED {
        let more = faults.drain(NAMED..).count();
        faults.push(format!("and {more} more"));
    }
    (!faults.is_empty()).then(|| format!("drift from {}: {}", applied.config, faults.join("; ")))
}

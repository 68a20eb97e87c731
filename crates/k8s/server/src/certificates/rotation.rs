//! A rotation that loses no request: publish the next CA, wait, switch, wait, withdraw the old CA.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Credentials;
use super::issue::Generation;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// A rotation starts when two thirds of this have passed.
    pub lifetime: Duration,
    /// How long callers get to learn a new CA, and then replicas to load the new certificate.
    pub overlap: Duration,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { lifetime: Duration::from_secs(365 * 86_400), overlap: Duration::from_secs(300) }
    }
}

/// What a replica sees when it takes a step. Times are seconds since 1970.
#[derive(Clone, Copy)]
pub(super) struct Observed<'a> {
    pub now: i64,
    pub names: &'a [String],
    pub published: &'a str,
    pub rotation_requested: bool,
}

/// The state to store after a step.
pub(super) struct Plan {
    pub rotation: Rotation,
    /// Whether the request to rotate must be kept. A rotation that had already begun does not satisfy it,
    /// because that rotation's new key may be the one that leaked.
    pub still_requested: bool,
}

/// The stored state. Any replica may take the next step.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Rotation {
    version: u32,
    current: Generation,
    #[serde(flatten)]
    stage: Stage,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "camelCase")]
enum Stage {
    Steady,
    Introducing { next: Generation, published: Option<i64> },
    Retiring { ca: String, since: i64 },
}

impl Rotation {
    pub const VERSION: u32 = 1;

    /// Decides the next state. If the `stored` state was lost, the `remembered` one is restored, which avoids an
    /// outage, and then rotated. The remembered state can be a step behind, and in any stage.
    pub fn plan(
        stored: Option<&Self>,
        remembered: Option<&Self>,
        observed: Observed<'_>,
        schedule: Schedule,
    ) -> Result<Plan, rcgen::Error> {
        let is_trusted =
            |state: &&Self| observed.published.is_empty() || observed.published.contains(&state.current.ca);
        let Some(before) = stored.or(remembered.filter(is_trusted)) else {
            return Ok(Plan { rotation: Self::begin(observed, schedule)?, still_requested: false });
        };
        let rotation_requested = observed.rotation_requested || stored.is_none();
        let rotation = before.step(Observed { rotation_requested, ..observed }, schedule)?;
        Ok(Plan { rotation, still_requested: rotation_requested && before.stage != Stage::Steady })
    }

    /// The first state, with a new certificate.
    fn begin(observed: Observed<'_>, schedule: Schedule) -> Result<Self, rcgen::Error> {
        let current = Generation::issue(observed.names.to_vec(), observed.now, seconds(schedule.lifetime))?;
        // Other replicas may still be serving under what is published.
        let stage = match observed.published.trim() {
            "" => Stage::Steady,
            published => Stage::Retiring { ca: format!("{published}\n"), since: observed.now },
        };
        Ok(Self { version: Self::VERSION, current, stage })
    }

    /// Moves the rotation on by one stage if that is due, and replaces an unusable certificate at once.
    fn step(&self, observed: Observed<'_>, schedule: Schedule) -> Result<Self, rcgen::Error> {
        let Self { current, stage, .. } = self;
        // Old names stay, or replicas that disagree during an upgrade would replace each other's work.
        let mut names = current.names.clone();
        names.extend(observed.names.iter().filter(|name| !current.names.contains(name)).cloned());
        let unusable = names != current.names || observed.now >= current.expires;
        let issue = || Generation::issue(names, observed.now, seconds(schedule.lifetime));
        let switch_to = |next| (next, Stage::Retiring { ca: current.ca.clone(), since: observed.now });
        let stay = |stage| (current.clone(), stage);
        let waited = |since: i64| observed.now - since > seconds(schedule.overlap);
        let due = (observed.now - current.issued) * 3 >= (current.expires - current.issued) * 2;

        let (current, stage) = match stage {
            _ if unusable => switch_to(issue()?),
            Stage::Steady if due || observed.rotation_requested => {
                stay(Stage::Introducing { next: issue()?, published: None })
            }
            Stage::Introducing { next, published } => {
                let is_published = observed.published.contains(&next.ca);
                let published = is_published.then(|| published.unwrap_or(observed.now));
                match published {
                    Some(since) if waited(since) => switch_to(next.clone()),
                    _ => stay(Stage::Introducing { next: next.clone(), published }),
                }
            }
            Stage::Retiring { since, .. } if waited(*since) => stay(Stage::Steady),
            _ => stay(stage.clone()),
        };
        Ok(Self { version: Self::VERSION, current, stage })
    }

    /// The certificate to serve and the CAs to publish in this state.
    pub fn credentials(&self) -> Credentials {
        let Generation { ca, certificate, key, .. } = &self.current;
        // Oldest first, so that the switch itself leaves the bundle as it is.
        let trust = match &self.stage {
            Stage::Steady => ca.clone(),
            Stage::Introducing { next, .. } => format!("{ca}{}", next.ca),
            Stage::Retiring { ca: old, .. } => format!("{old}{ca}"),
        };
        Credentials { certificate: certificate.clone(), key: key.clone(), trust }
    }
}

/// A duration in seconds, capped at over a century so that a certificate can still hold the date.
fn seconds(duration: Duration) -> i64 {
    u32::try_from(duration.as_secs()).unwrap_or(u32::MAX).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCHEDULE: Schedule =
        Schedule { lifetime: Duration::from_secs(90), overlap: Duration::from_secs(5) };
    const START: i64 = 1_800_000_000;

    fn at<'a>(elapsed: i64, names: &'a [String], published: &'a str) -> Observed<'a> {
        Observed { now: START + elapsed, names, published, rotation_requested: false }
    }

    #[test]
    fn callers_and_replicas_that_lag_by_the_overlap_always_agree() {
        let names = ["a.example".to_owned()];
        let mut history = vec![Rotation::begin(at(0, &names, ""), SCHEDULE).unwrap()];
        for elapsed in 1..300 {
            let last = history.last().unwrap();
            history.push(last.step(at(elapsed, &names, &last.credentials().trust), SCHEDULE).unwrap());
            assert!(history.last().unwrap().current.expires > START + elapsed + 5);
        }
        for recent in history.windows(6) {
            for (caller, replica) in [(&recent[0], &recent[5]), (&recent[5], &recent[0])] {
                assert!(caller.credentials().trust.contains(&replica.current.ca));
            }
        }
        history.dedup_by_key(|state| state.current.issued);
        assert_eq!(history.len(), 5);
    }

    #[test]
    fn an_unpublished_ca_is_not_switched_to() {
        let names = ["a.example".to_owned()];
        let first = Rotation::begin(at(0, &names, ""), SCHEDULE).unwrap();
        let mut state = first.clone();
        for elapsed in 1..90 {
            state = state.step(at(elapsed, &names, &first.current.ca), SCHEDULE).unwrap();
        }
        assert!(state.stage != Stage::Steady && state.current == first.current);
    }

    #[test]
    fn an_expired_or_misnamed_certificate_is_replaced_at_once() {
        let (old, new) = (["a.example".to_owned()], ["127.0.0.1".to_owned()]);
        let first = Rotation::begin(at(0, &old, ""), SCHEDULE).unwrap();
        assert_eq!(first.step(at(90, &old, ""), SCHEDULE).unwrap().current.issued, START + 90);
        let renamed = first.step(at(1, &new, ""), SCHEDULE).unwrap();
        assert_eq!(renamed.current.names, ["a.example", "127.0.0.1"]);
        assert!(renamed.step(at(2, &old, ""), SCHEDULE).unwrap() == renamed);
    }

    #[test]
    fn a_request_or_a_loss_in_any_stage_replaces_every_key_once() {
        let names = ["a.example".to_owned()];
        let plan = |last: &Rotation, is_stored: bool, elapsed, rotation_requested| {
            let published = last.credentials().trust;
            let observed = Observed { rotation_requested, ..at(elapsed, &names, &published) };
            Rotation::plan(is_stored.then_some(last), Some(last), observed, SCHEDULE).unwrap()
        };
        for (is_stored, moment) in [true, false].into_iter().flat_map(|is| (2..20).map(move |at| (is, at))) {
            let mut state = Rotation::begin(at(0, &names, ""), SCHEDULE).unwrap();
            for elapsed in 1..moment {
                state = plan(&state, true, elapsed, elapsed == 1).rotation;
            }
            let mut next = plan(&state, is_stored, moment, is_stored);
            for elapsed in moment + 1..50 {
                next = plan(&next.rotation, true, elapsed, next.still_requested);
            }
            assert!(next.rotation.current.issued >= START + moment, "stored: {is_stored}, at {moment}");
            assert!(next.rotation.stage == Stage::Steady && !next.still_requested);
        }
    }

    #[test]
    fn a_replica_that_knows_no_current_key_leaves_the_published_ca_for_the_overlap() {
        let names = ["a.example".to_owned()];
        let [outdated, in_use] = [0, 1].map(|now| Rotation::begin(at(now, &names, ""), SCHEDULE).unwrap());
        for remembered in [None, Some(&outdated)] {
            let plan = Rotation::plan(None, remembered, at(2, &names, &in_use.current.ca), SCHEDULE);
            let fresh = plan.unwrap().rotation;
            assert_eq!(fresh.credentials().trust, format!("{}{}", in_use.current.ca, fresh.current.ca));
            let later = fresh.step(at(8, &names, &fresh.credentials().trust), SCHEDULE).unwrap();
            assert_eq!(later.credentials().trust, fresh.current.ca);
        }
    }

    #[test]
    fn version_1_still_opens() {
        let generation = r#"{"ca":"A","certificate":"C","key":"K","names":["a"],"issued":1,"expires":2}"#;
        for (stage, trust) in [
            (r#""steady""#.to_owned(), "A"),
            (format!(r#""introducing","next":{generation},"published":1"#), "AA"),
            (r#""retiring","ca":"B","since":1"#.to_owned(), "BA"),
        ] {
            let stored = format!(r#"{{"version":1,"current":{generation},"stage":{stage}}}"#);
            assert_eq!(serde_json::from_str::<Rotation>(&stored).unwrap().credentials().trust, trust);
        }
    }
}

//! A plan carried out.

use jiff::Timestamp;
use stanchion_findings::{Finding, Verdict};
use stanchion_oval::{Collector, Objection};
use stanchion_xml::Error;

use crate::Plan;
use crate::check::Check;
use crate::library::Answers;
use crate::plan::Step;
use crate::profile::Role;

pub struct Scan<'p, 'c> {
    pub(crate) plan: &'p Plan<'c>,
    pub(crate) started: Timestamp,
    pub(crate) finished: Timestamp,
    pub(crate) about_platforms: Answers<'c>,
    pub(crate) about_rules: Answers<'c>,
    /// In the benchmark's order.
    pub(crate) results: Vec<RuleResult<'p, 'c>>,
}

pub(crate) struct RuleResult<'p, 'c> {
    pub step: &'p Step<'c>,
    pub finding: Finding,
    /// `None` if the rule's platforms kept it from being checked.
    pub check: Option<&'p Check<'c>>,
}

impl<'c> Plan<'c> {
    /// Fails only on faults in the content. What cannot be read from the system is a verdict.
    pub fn scan(&self, collector: &dyn Collector) -> Result<Scan<'_, 'c>, Error> {
        let started = Timestamp::now();
        let about_platforms = self.library.answer(&self.platforms.questions(), collector, started)?;
        let obstacles: Vec<_> = self.steps.iter().map(|step| self.obstacle(step, &about_platforms)).collect();
        let mut questions = Vec::new();
        for (step, _) in self.steps.iter().zip(&obstacles).filter(|(_, obstacle)| obstacle.is_none()) {
            step.check.gather(&mut questions);
        }
        let about_rules = self.library.answer(&questions, collector, started)?;
        let mut results = Vec::new();
        for (step, obstacle) in self.steps.iter().zip(obstacles) {
            match (obstacle, &step.check) {
                (Some(platforms), _) => results.push(self.kept_out(step, platforms, &about_platforms)),
                (None, Check::Separate(parts)) => {
                    results.extend(parts.iter().map(|p| self.checked(step, p, &about_rules)))
                }
                (None, check) => results.push(self.checked(step, check, &about_rules)),
            }
        }
        Ok(Scan { plan: self, started, finished: Timestamp::now(), about_platforms, about_rules, results })
    }

    /// A list of platforms of which none holds, or else one about which that is not known.
    fn obstacle<'s>(&self, step: &'s Step<'c>, answers: &Answers) -> Option<&'s [&'c str]> {
        let first = |outcome| step.platforms.iter().find(|list| self.platforms.any(list, answers) == outcome);
        first(Some(false)).or_else(|| first(None)).map(Vec::as_slice)
    }

    fn kept_out<'p>(&self, step: &'p Step<'c>, platforms: &[&str], answers: &Answers) -> RuleResult<'p, 'c> {
        let names = platforms.iter().map(|id| id.trim_start_matches('#')).collect::<Vec<_>>().join(" or ");
        let (verdict, reason) = match self.platforms.any(platforms, answers) {
            Some(_) => (Verdict::NotApplicable, format!("the target is not the platform {names}")),
            None => (Verdict::Error, format!("cannot tell whether the target is the platform {names}")),
        };
        let (remarks, evidence) = self.platforms.explain(platforms, answers);
        let reason = Some([reason.as_str()].into_iter().chain(remarks).collect::<Vec<_>>().join("; "));
        RuleResult { step, finding: Finding { reason, evidence, ..self.finding(step, verdict) }, check: None }
    }

    fn checked<'p>(&self, step: &'p Step<'c>, check: &'p Check<'c>, answers: &Answers) -> RuleResult<'p, 'c> {
        let verdict = check.verdict(answers);
        let unscored = step.item.is_some_and(|index| self.settings[index].role == Role::Unscored);
        let counted =
            if unscored && verdict != Verdict::NotChecked { Verdict::Informational } else { verdict };
        let mut finding = self.finding(step, counted);
        finding.reason = check.reason(verdict).map(str::to_owned);
        finding.evidence = check.evidence(answers, true);
        if let Check::Oval { question, .. } = check {
            finding.check =
                matches!(step.check, Check::Separate(_)).then(|| question.definition.id.to_owned());
            if step.item.is_none() || finding.check.is_some() {
                finding.title = question.definition.title();
            }
        }
        RuleResult { step, finding, check: Some(check) }
    }

    fn finding(&self, step: &Step, result: Verdict) -> Finding {
        Finding {
            id: step.id.to_owned(),
            title: self.rule_of(step).map(|rule| rule.title()).unwrap_or_default(),
            severity: step.item.map(|index| self.settings[index].severity).unwrap_or_default(),
            result,
            check: None,
            reason: None,
            evidence: Vec::new(),
            objects: Vec::new(),
            exception: None,
        }
    }
}

impl Scan<'_, '_> {
    /// One for each selected rule, or for each part of a rule that is a `multi-check`.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.results.iter().map(|result| &result.finding)
    }

    /// The text in files that a rule fails by.
    pub fn objections(&self, rule: &str) -> Vec<Objection> {
        let own = self.results.iter().filter(|result| result.step.id == rule);
        let failed =
            own.filter(|result| result.finding.result == Verdict::Fail).filter_map(|result| result.check);
        failed.flat_map(|check| check.objections(&self.about_rules, true)).collect()
    }

    pub fn started(&self) -> Timestamp {
        self.started
    }

    pub fn finished(&self) -> Timestamp {
        self.finished
    }
}

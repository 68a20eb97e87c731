//! A rule's checks, and the verdict that their answers add up to.

use stanchion_findings::{Evidence, Verdict};
use stanchion_oval::{Bindings, NAMESPACE, Objection, Outcome};
use stanchion_xml::{Element, Error};

use crate::library::{Answers, Library, Question};
use crate::{Content, Item, Missing};

pub(crate) enum Check<'c> {
    /// There is nothing to ask, for the reason given.
    Settled(Verdict, String),
    Oval {
        element: Option<Element<'c>>,
        href: &'c str,
        question: Question<'c>,
        negate: bool,
    },
    Combined {
        all: bool,
        negate: bool,
        parts: Vec<Check<'c>>,
    },
    /// A `multi-check`: each part is a result of its own.
    Separate(Vec<Check<'c>>),
}

pub(crate) struct CheckReader<'a, 'c> {
    pub content: &'c Content,
    pub library: &'a mut Library<'c>,
    pub value_of: &'a dyn Fn(&str) -> Option<Vec<String>>,
}

impl<'c> CheckReader<'_, 'c> {
    /// The rule's complex check, or else its OVAL check with that selector, or else with none.
    pub fn of_rule(&mut self, rule: Item<'_, 'c>, selector: &str) -> Result<Check<'c>, Error> {
        if let Some(complex) = rule.property("complex-check") {
            return self.read(complex);
        }
        let checks = rule.properties("check");
        let with = |wanted: &str| -> Vec<_> {
            checks
                .iter()
                .copied()
                .filter(|check| check.attribute("selector").unwrap_or("") == wanted)
                .collect()
        };
        let candidates = Some(with(selector)).filter(|found| !found.is_empty()).unwrap_or_else(|| with(""));
        match candidates
            .iter()
            .rfind(|check| check.attribute("system") == Some(NAMESPACE))
            .or(candidates.first())
        {
            Some(check) => self.read(*check),
            None => Ok(Check::Settled(
                Verdict::NotChecked,
                "the rule has no check; a person must judge it".into(),
            )),
        }
    }

    fn read(&mut self, check: Element<'c>) -> Result<Check<'c>, Error> {
        let negate = check.flag("negate")?.unwrap_or(false);
        if check.name() == "complex-check" {
            let all = check.choice("operator", &[("AND", true), ("OR", false)])?.unwrap_or(true);
            let parts = check.children().map(|part| self.read(part)).collect::<Result<_, _>>()?;
            return Ok(Check::Combined { all, negate, parts });
        }
        let system = check.required("system")?;
        if system != NAMESPACE {
            let reason = match system {
                _ if system.contains("ocil") => {
                    "the rule has only a questionnaire; a person must judge it".into()
                }
                _ => format!("the rule has only a check for {system}, and those are never run"),
            };
            return Ok(Check::Settled(Verdict::NotChecked, reason));
        }
        self.read_oval(check, negate)
    }

    fn read_oval(&mut self, check: Element<'c>, negate: bool) -> Result<Check<'c>, Error> {
        let mut bindings = Bindings::new();
        for export in check.named("check-export") {
            let id = export.required("value-id")?;
            let value = (self.value_of)(id).ok_or_else(|| export.error(format!("there is no value {id}")))?;
            bindings.entry(export.required("export-name")?.to_owned()).or_default().extend(value);
        }
        let mut failure = Check::Settled(Verdict::NotChecked, "the check has no content".into());
        // References are alternatives, and come before any content written in place.
        for source in check.named("check-content-ref").chain(check.child("check-content")) {
            let (href, name) = (source.attribute("href").unwrap_or(""), source.attribute("name"));
            let root = match source.children().next().map_or_else(|| self.content.resolve(source, href), Ok) {
                Ok(root) => root,
                Err(missing) => {
                    let verdict = if matches!(missing, Missing::Remote(_)) {
                        Verdict::NotChecked
                    } else {
                        Verdict::Error
                    };
                    failure = Check::Settled(verdict, missing.to_string());
                    continue;
                }
            };
            let questions = self.library.questions(root, name, &bindings)?;
            let part = |negate| move |question| Check::Oval { element: Some(check), href, question, negate };
            match questions[..] {
                [] => {
                    failure = Check::Settled(
                        Verdict::NotChecked,
                        format!("{href} has no {}", name.unwrap_or("definitions")),
                    )
                }
                [only] if name.is_some() => return Ok(part(negate)(only)),
                _ if check.flag("multi-check")? == Some(true) => {
                    return Ok(Check::Separate(questions.into_iter().map(part(negate)).collect()));
                }
                _ => {
                    return Ok(Check::Combined {
                        all: true,
                        negate,
                        parts: questions.into_iter().map(part(false)).collect(),
                    });
                }
            }
        }
        Ok(failure)
    }
}

impl<'c> Check<'c> {
    pub fn gather(&self, questions: &mut Vec<Question<'c>>) {
        match self {
            Self::Settled(..) => {}
            Self::Oval { question, .. } => questions.push(*question),
            Self::Combined { parts, .. } | Self::Separate(parts) => {
                parts.iter().for_each(|part| part.gather(questions))
            }
        }
    }

    pub fn verdict(&self, answers: &Answers) -> Verdict {
        match self {
            Self::Settled(verdict, _) => *verdict,
            Self::Oval { question, negate, .. } => {
                let outcome =
                    answers.of(*question).map_or(Outcome::Error, |e| e.outcome(question.definition.id));
                match outcome.negated_if(*negate != question.definition.finds_a_fault()) {
                    Outcome::True => Verdict::Pass,
                    Outcome::False => Verdict::Fail,
                    Outcome::Error => Verdict::Error,
                    Outcome::Unknown => Verdict::Unknown,
                    Outcome::NotEvaluated => Verdict::NotChecked,
                    Outcome::NotApplicable => Verdict::NotApplicable,
                }
            }
            Self::Combined { all, negate, parts } => {
                negated_if(combine(*all, parts.iter().map(|p| p.verdict(answers))), *negate)
            }
            Self::Separate(parts) => combine(true, parts.iter().map(|part| part.verdict(answers))),
        }
    }

    /// `should_pass` is false below an odd number of negations.
    pub fn evidence(&self, answers: &Answers, should_pass: bool) -> Vec<Evidence> {
        let (parts, negate) = match self {
            Self::Settled(..) => return Vec::new(),
            Self::Oval { question, negate, .. } => {
                let wanted = should_pass == (*negate == question.definition.finds_a_fault());
                return answers
                    .of(*question)
                    .map(|e| e.evidence(question.definition.id, wanted))
                    .unwrap_or_default();
            }
            Self::Combined { parts, negate, .. } => (parts, *negate),
            Self::Separate(parts) => (parts, false),
        };
        let verdict = negated_if(self.verdict(answers), negate);
        let deciding = parts.iter().filter(|part| part.verdict(answers) == verdict);
        deciding
            .flat_map(|part| part.evidence(answers, should_pass != negate))
            .take(Evidence::MAX_TESTS)
            .collect()
    }

    /// The text that the failing parts object to. `should_pass` is as for [`Self::evidence`].
    pub fn objections(&self, answers: &Answers, should_pass: bool) -> Vec<Objection> {
        let (parts, negate) = match self {
            Self::Settled(..) => return Vec::new(),
            Self::Oval { question, negate, .. } => {
                let wanted = should_pass == (*negate == question.definition.finds_a_fault());
                let evaluation = answers.of(*question);
                return evaluation
                    .map_or_else(Vec::new, |found| found.objections(question.definition.id, wanted));
            }
            Self::Combined { parts, negate, .. } => (parts, *negate),
            Self::Separate(parts) => (parts, false),
        };
        parts.iter().flat_map(|part| part.objections(answers, should_pass != negate)).collect()
    }

    /// Why a part that decided the verdict was not asked.
    pub fn reason(&self, verdict: Verdict) -> Option<&str> {
        match self {
            Self::Settled(settled, reason) => (*settled == verdict).then_some(reason),
            Self::Oval { .. } => None,
            Self::Combined { parts, .. } | Self::Separate(parts) => {
                parts.iter().find_map(|part| part.reason(verdict))
            }
        }
    }
}

fn negated_if(verdict: Verdict, negate: bool) -> Verdict {
    match verdict {
        Verdict::Pass if negate => Verdict::Fail,
        Verdict::Fail if negate => Verdict::Pass,
        other => other,
    }
}

/// XCCDF's truth tables come down to an order: the first of these that is present wins.
pub(crate) fn combine(all: bool, verdicts: impl Iterator<Item = Verdict>) -> Verdict {
    use Verdict::*;
    let (first, last) = if all { (Fail, Pass) } else { (Pass, Fail) };
    let order = [first, Unknown, Error, last, NotApplicable, NotChecked, NotSelected, Informational];
    verdicts.min_by_key(|verdict| order.iter().position(|ranked| ranked == verdict)).unwrap_or(NotChecked)
}

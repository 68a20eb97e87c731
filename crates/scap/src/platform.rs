//! Whether a rule applies: CPE names, and the logical expressions over them.

use std::collections::HashMap;

use stanchion_findings::Evidence;
use stanchion_oval::{Bindings, Outcome};
use stanchion_xml::{Element, Error};

use crate::Content;
use crate::library::{Answers, Library, Question};

/// Every platform that a plan refers to, by its `idref`.
#[derive(Default)]
pub(crate) struct Platforms<'c>(HashMap<&'c str, Condition<'c>>);

enum Condition<'c> {
    Question(Question<'c>),
    Logic {
        all: bool,
        negate: bool,
        parts: Vec<Condition<'c>>,
    },
    /// Nothing can be asked: `Some(false)` for a name without a check, `None` for a check that is missing.
    Settled(Option<bool>, String),
}

pub(crate) struct PlatformReader<'a, 'c> {
    pub content: &'c Content,
    pub library: &'a mut Library<'c>,
    /// Dictionaries and platform specifications.
    pub sources: Vec<Element<'c>>,
}

impl<'c> PlatformReader<'_, 'c> {
    fn platform(&mut self, reference: Element<'c>, id: &str) -> Result<Condition<'c>, Error> {
        let Some(id) = id.strip_prefix('#') else { return self.name(id) };
        let mut platforms = self.sources.iter().flat_map(|source| source.named("platform"));
        let test = platforms
            .find(|platform| platform.attribute("id") == Some(id))
            .and_then(|p| p.child("logical-test"));
        self.expression(test.ok_or_else(|| reference.error(format!("there is no platform #{id}")))?)
    }

    fn expression(&mut self, element: Element<'c>) -> Result<Condition<'c>, Error> {
        match element.name() {
            "fact-ref" => self.name(element.required("name")?),
            "check-fact-ref" => self.question(element, element.required("id-ref")?),
            "logical-test" => Ok(Condition::Logic {
                all: element.choice("operator", &[("AND", true), ("OR", false)])?.unwrap_or(true),
                negate: element.flag("negate")?.unwrap_or(false),
                parts: element.children().map(|part| self.expression(part)).collect::<Result<_, _>>()?,
            }),
            other => Err(element.error(format!("<{other}> does not belong in a platform's test"))),
        }
    }

    fn name(&mut self, name: &str) -> Result<Condition<'c>, Error> {
        let items = self.sources.iter().flat_map(|source| source.named("cpe-item"));
        let covered = items.filter(|item| item.attribute("name").is_some_and(|listed| covers(name, listed)));
        let checks: Vec<_> = covered.flat_map(|item| item.named("check")).collect();
        if checks.is_empty() {
            return Ok(Condition::Settled(
                Some(false),
                format!("no CPE dictionary says how to recognise {name}"),
            ));
        }
        let parts = checks.into_iter().map(|check| self.question(check, check.text().trim()));
        Ok(Condition::Logic { all: false, negate: false, parts: parts.collect::<Result<_, _>>()? })
    }

    fn question(&mut self, check: Element<'c>, id: &str) -> Result<Condition<'c>, Error> {
        let href = check.required("href")?;
        let questions = match self.content.resolve(check, href) {
            Ok(root) => self.library.questions(root, Some(id), &Bindings::new())?,
            Err(missing) => return Ok(Condition::Settled(None, missing.to_string())),
        };
        let undefined = || Condition::Settled(None, format!("{href} has no {id}"));
        Ok(questions.first().map_or_else(undefined, |question| Condition::Question(*question)))
    }
}

/// A name covers those that agree with it in every part that it gives.
fn covers(name: &str, listed: &str) -> bool {
    let mut theirs = listed.split(':');
    name.split(':')
        .all(|part| theirs.next().unwrap_or("").eq_ignore_ascii_case(part) || matches!(part, "" | "*"))
}

impl<'c> Platforms<'c> {
    /// Reads `<platform idref>` elements, and gives back their ids.
    pub fn add(
        &mut self,
        reader: &mut PlatformReader<'_, 'c>,
        references: &[Element<'c>],
    ) -> Result<Vec<&'c str>, Error> {
        let mut ids = Vec::new();
        for reference in references {
            let id = reference.required("idref")?;
            if !self.0.contains_key(id) {
                self.0.insert(id, reader.platform(*reference, id)?);
            }
            ids.push(id);
        }
        Ok(ids)
    }

    pub fn questions(&self) -> Vec<Question<'c>> {
        let mut questions = Vec::new();
        self.0.values().flat_map(Condition::leaves).for_each(|leaf| {
            if let Condition::Question(question) = leaf {
                questions.push(*question);
            }
        });
        questions.sort_by_key(|question| question.definition.id);
        questions
    }

    /// Whether any of the platforms holds; `None` if that could not be found out.
    pub fn any(&self, ids: &[&str], answers: &Answers) -> Option<bool> {
        logic(false, ids.iter().map(|id| self.0.get(*id)?.holds(answers)))
    }

    /// The ids of the platforms that hold, sorted.
    pub fn holding(&self, answers: &Answers) -> Vec<&'c str> {
        let mut ids: Vec<_> =
            self.0.keys().copied().filter(|id| self.any(&[id], answers) == Some(true)).collect();
        ids.sort_unstable();
        ids
    }

    /// What stands behind the outcome of [`Self::any`]: remarks, and evidence.
    pub fn explain(&self, ids: &[&str], answers: &Answers) -> (Vec<&str>, Vec<Evidence>) {
        let (mut remarks, mut evidence) = (Vec::new(), Vec::new());
        let outcome = self.any(ids, answers);
        for condition in ids.iter().filter_map(|id| self.0.get(*id)).filter(|c| c.holds(answers) == outcome) {
            condition.explain(answers, true, &mut remarks, &mut evidence);
        }
        evidence.truncate(Evidence::MAX_TESTS);
        (remarks, evidence)
    }
}

impl Condition<'_> {
    fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Logic { parts, .. } => parts.iter().flat_map(Self::leaves).collect(),
            leaf => vec![leaf],
        }
    }

    /// A fact holds only if its definition is true. An error is not taken for false, though: that
    /// would make rules not applicable because something could not be read.
    fn holds(&self, answers: &Answers) -> Option<bool> {
        match self {
            Self::Settled(holds, _) => *holds,
            Self::Question(question) => match answers.of(*question)?.outcome(question.definition.id) {
                Outcome::Error => None,
                outcome => Some(outcome == Outcome::True),
            },
            Self::Logic { all, negate, parts } => {
                Some(logic(*all, parts.iter().map(|p| p.holds(answers)))? != *negate)
            }
        }
    }

    fn explain<'s>(
        &'s self,
        answers: &Answers,
        wanted: bool,
        remarks: &mut Vec<&'s str>,
        evidence: &mut Vec<Evidence>,
    ) {
        match self {
            Self::Settled(_, remark) => remarks.push(remark),
            Self::Question(question) => {
                evidence.extend(
                    answers
                        .of(*question)
                        .into_iter()
                        .flat_map(|e| e.evidence(question.definition.id, wanted)),
                );
            }
            Self::Logic { negate, parts, .. } => {
                let outcome = self.holds(answers).map(|holds| holds != *negate);
                for part in parts.iter().filter(|part| part.holds(answers) == outcome) {
                    part.explain(answers, wanted != *negate, remarks, evidence);
                }
            }
        }
    }
}

fn logic(all: bool, parts: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let parts: Vec<_> = parts.collect();
    if parts.contains(&Some(!all)) { Some(!all) } else { (!parts.contains(&None)).then_some(all) }
}

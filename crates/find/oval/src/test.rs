//! A test's outcome, from the items of its object.

use std::sync::Arc;

use stanchion_xml::{Element, Error};

use crate::logic::{Existence, Quantifier};
use crate::state::{State, Trial};
use crate::{Collection, Flag, Outcome, Problem};

pub(crate) struct Test<'d> {
    pub element: Element<'d>,
    /// `None` for an `unknown_test`.
    pub object: Option<&'d str>,
    pub states: Vec<&'d str>,
    pub existence: Existence,
    pub check: Quantifier,
    pub state_operator: Quantifier,
}

pub(crate) struct Tested<'d> {
    pub test: Test<'d>,
    pub outcome: Outcome,
    /// One for each item, or none if the states were never reached.
    pub items: Vec<Outcome>,
    pub problem: Option<Problem>,
}

impl<'d> Test<'d> {
    pub fn new(element: Element<'d>) -> Result<Self, Error> {
        Ok(Self {
            element,
            object: element.child("object").map(|object| object.required("object_ref")).transpose()?,
            states: element
                .named("state")
                .map(|state| state.required("state_ref"))
                .collect::<Result<_, _>>()?,
            existence: element.choice("check_existence", Existence::WORDS)?.unwrap_or(Existence::AtLeastOne),
            check: element.choice("check", Quantifier::CHECKS)?.unwrap_or(Quantifier::All),
            state_operator: element
                .choice("state_operator", Quantifier::OPERATORS)?
                .unwrap_or(Quantifier::All),
        })
    }

    pub fn run(self, collection: Option<&Collection>, states: &[Arc<State>]) -> Tested<'d> {
        let Some(collection) = collection else {
            let problem = Some(format!("the content has no automatic check here ({})", self.element.name()));
            return Tested { test: self, outcome: Outcome::Unknown, items: Vec::new(), problem };
        };
        let mut trial = Trial { is_filter: false, problem: collection.problem.clone() };
        let count = collection.items.len();
        let mut items = Vec::new();
        if !states.is_empty() && collection.flag != Flag::Error && self.existence.holds(count) {
            let judge =
                |item| self.state_operator.of(states.iter().map(|state| state.judge(item, &mut trial)));
            items = collection.items.iter().map(|item| item as _).map(judge).collect();
        }
        let outcome = self.outcome(collection.flag, count, &items);
        let problem = trial.problem.filter(|_| !matches!(outcome, Outcome::True | Outcome::False));
        Tested { test: self, outcome, items, problem }
    }

    fn outcome(&self, flag: Flag, count: usize, items: &[Outcome]) -> Outcome {
        let checked = (!items.is_empty()).then(|| self.check.of(items.iter().copied()));
        match flag {
            Flag::Error => Outcome::Error,
            Flag::NotCollected => Outcome::Unknown,
            Flag::NotApplicable => Outcome::NotApplicable,
            Flag::Complete | Flag::DoesNotExist if self.existence.holds(count) => {
                checked.unwrap_or(Outcome::True)
            }
            Flag::Complete | Flag::DoesNotExist => Outcome::False,
            // Only what further items could not overturn.
            Flag::Incomplete => {
                let some_hold = items.contains(&Outcome::True);
                let enough = count > 0 && matches!(self.existence, Existence::AtLeastOne | Existence::Any);
                match (checked, self.check) {
                    _ if count > 0 && !self.existence.holds(count) => Outcome::False,
                    (None, _) if enough => Outcome::True,
                    (Some(Outcome::True), Quantifier::Any) if enough => Outcome::True,
                    (Some(Outcome::False), Quantifier::All | Quantifier::None) => Outcome::False,
                    (Some(Outcome::False), Quantifier::One) if some_hold => Outcome::False,
                    _ => Outcome::Unknown,
                }
            }
        }
    }
}

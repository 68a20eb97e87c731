//! The text in files that a failing definition objects to.

use std::collections::HashSet;

use crate::evaluation::CriterionKind;
use crate::evidence::deciding;
use crate::logic::{Existence, Quantifier};
use crate::test::Tested;
use crate::{Evaluation, Item, Outcome};

/// Part of one line of a file. It is not redacted, and must not be shown.
pub struct Objection {
    pub path: String,
    pub text: String,
}

impl Evaluation<'_> {
    /// The matches that are wrong in themselves, among those that kept a definition from being `wanted`.
    pub fn objections(&self, definition: &str, wanted: bool) -> Vec<Objection> {
        let (mut found, mut seen, mut ahead) = (Vec::new(), HashSet::new(), vec![(definition, wanted)]);
        while let Some((id, wanted)) = ahead.pop() {
            let mut leaves = Vec::new();
            if let Some(Some(criteria)) = self.definitions.get(id) {
                deciding(criteria, wanted, &mut leaves);
            }
            for (leaf, wanted) in leaves {
                match leaf.kind {
                    CriterionKind::Definition(id) if seen.insert(id) => ahead.push((id, wanted)),
                    CriterionKind::Test(id) if seen.insert(id) => found
                        .extend(self.tests.get(id).into_iter().flat_map(|test| self.faults(test, wanted))),
                    _ => {}
                }
            }
        }
        found
    }

    fn faults(&self, tested: &Tested, wanted: bool) -> Vec<Objection> {
        let test = &tested.test;
        let collection = test.object.and_then(|id| self.objects.get(id));
        let Some(collection) = collection.filter(|_| tested.outcome == Outcome::from(!wanted)) else {
            return Vec::new();
        };
        let items = &collection.items;
        let must_not_exist = match wanted {
            true => test.existence == Existence::None,
            false => test.existence == Existence::AtLeastOne && test.states.is_empty(),
        };
        if must_not_exist {
            return items.iter().filter_map(|item| objection(item, true)).collect();
        }
        // Where any one of many matches would have done, none of them is at fault.
        let faulty = match (test.check, wanted) {
            (Quantifier::All, true) => Outcome::False,
            (Quantifier::None, true) | (Quantifier::Any, false) => Outcome::True,
            _ if items.len() == 1 => tested.items.first().copied().unwrap_or(Outcome::Unknown),
            _ => return Vec::new(),
        };
        let judged = items.iter().zip(&tested.items).filter(|(_, outcome)| **outcome == faulty);
        judged.filter_map(|(item, _)| objection(item, false)).collect()
    }
}

/// A pattern that spans lines swallows everything before the setting that it is after. Only the line with
/// its capture counts or, if the match is `forbidden` whatever it holds, its last.
fn objection(item: &Item, forbidden: bool) -> Option<Objection> {
    let text = item.values("text").next()?.text();
    let captured = item.values("subexpression").next().map(|value| value.text());
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let holding = captured.as_deref().map(str::trim).filter(|captured| !captured.is_empty());
    let holding = holding.and_then(|captured| lines.iter().rfind(|line| line.contains(captured)));
    let line = holding.or(lines.last().filter(|_| forbidden || lines.len() == 1))?;
    Some(Objection { path: item.values("filepath").next()?.text().into_owned(), text: (*line).to_owned() })
}

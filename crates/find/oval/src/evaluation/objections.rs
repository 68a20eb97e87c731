//! Finds the text in files that made a definition fail.

use crate::logic::{Existence, Quantifier};
use crate::test::TestResult;
use crate::{Evaluation, Item, Outcome};

/// Part of a line that made a test fail. It is not redacted, so it must never be shown.
pub struct Objection {
    pub path: String,
    pub text: String,
}

impl Evaluation<'_> {
    /// Returns the text matches that are themselves the reason why a definition's outcome is not `wanted`.
    pub fn objections(&self, definition: &str, wanted: bool) -> Vec<Objection> {
        let tests = self.deciding_tests(definition, wanted).into_iter();
        tests.flat_map(|(result, wanted)| self.objections_of_test(result, wanted)).collect()
    }

    fn objections_of_test(&self, result: &TestResult, wanted: bool) -> Vec<Objection> {
        let test = &result.test;
        if result.outcome != Outcome::from(!wanted) {
            return Vec::new();
        }
        let items = self.items_of(result);
        let must_not_exist = match wanted {
            true => test.existence == Existence::None,
            false => test.existence == Existence::AtLeastOne && test.states.is_empty(),
        };
        if must_not_exist {
            return items.iter().filter_map(|item| objection(item, true)).collect();
        }
        // If one good match among many would have passed the test, no single match is to blame.
        let faulty = match (test.check, wanted) {
            (Quantifier::All, true) => Outcome::False,
            (Quantifier::None, true) | (Quantifier::Any, false) => Outcome::True,
            _ if items.len() == 1 => result.items.first().copied().unwrap_or(Outcome::Unknown),
            _ => return Vec::new(),
        };
        let offending = items.iter().zip(&result.items).filter(|(_, outcome)| **outcome == faulty);
        offending.filter_map(|(item, _)| objection(item, false)).collect()
    }
}

/// Picks the offending line of a match: the one with its capture or, if any match is `forbidden`, the last.
/// Patterns that span lines also match everything before the setting that they look for.
fn objection(item: &Item, forbidden: bool) -> Option<Objection> {
    let text = item.values("text").next()?.text();
    let captured = item.values("subexpression").next().map(|value| value.text());
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let holding = captured.as_deref().map(str::trim).filter(|captured| !captured.is_empty());
    let holding = holding.and_then(|captured| lines.iter().rfind(|line| line.contains(captured)));
    let line = holding.or(lines.last().filter(|_| forbidden || lines.len() == 1))?;
    Some(Objection { path: item.values("filepath").next()?.text().into_owned(), text: (*line).to_owned() })
}

//! Compares collected values with what one entity of an object or state requires.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use stanchion_xml::Element;

use crate::EvalError::Compare;
use crate::bindings::{Values, Variables};
use crate::compare::{Cast, Operand, Operation};
use crate::logic::{Quantifier, Tally};
use crate::{Datatype, EvalError, Outcome, Pattern, Value};

/// What one entity of an object or state says: an operation and its values, literal or from a variable.
#[derive(Clone)]
pub(crate) struct Condition {
    pub operation: Operation,
    pub datatype: Datatype,
    pub quantifier: Quantifier,
    pub values: Values,
}

/// A [`Condition`] that is prepared for comparing many collected values.
pub struct Matcher {
    pub(crate) condition: Condition,
    operands: OnceLock<Operands>,
}

type Prepared = Result<Operand, EvalError>;

/// A walk asks whether each file's owner or path is in a list, so long lists are indexed.
enum Operands {
    List(Vec<Prepared>),
    Texts(HashMap<String, usize>),
    SortedInts(Vec<i128>),
}

impl Condition {
    pub fn new(entity: Element, variables: &Variables) -> Result<Self, EvalError> {
        let operation = entity.choice("operation", Operation::words())?.unwrap_or(Operation::Equals);
        let mut datatype = entity.choice("datatype", Datatype::words())?.unwrap_or(Datatype::String);
        let quantifier = entity.choice("var_check", Quantifier::CHECKS)?.unwrap_or(Quantifier::All);
        let values = match entity.attribute("var_ref") {
            Some(id) => {
                let (declared, values) = variables.get(id)?;
                // Content often states the datatype on the variable alone.
                if datatype == Datatype::String {
                    datatype = declared;
                }
                values
            }
            None => Arc::from([Value::from(entity.text())]),
        };
        Ok(Self { operation, datatype, quantifier, values })
    }
}

impl Matcher {
    pub(crate) fn new(mut condition: Condition) -> Self {
        if condition.operation == Operation::Matches {
            condition.datatype = Datatype::String;
        }
        Self { condition, operands: OnceLock::new() }
    }

    /// Returns the prepared operands. They are built at first use, since many patterns are for absent files.
    fn operands(&self) -> &Operands {
        self.operands.get_or_init(|| {
            let Condition { operation, datatype, ref values, .. } = self.condition;
            let indexed = values.len() > 4 && matches!(operation, Operation::Equals | Operation::NotEqual);
            indexed.then(|| Operands::indexed(values, datatype)).flatten().unwrap_or_else(|| {
                Operands::List(values.iter().map(|value| Operand::new(value, datatype, operation)).collect())
            })
        })
    }

    pub fn values(&self) -> &[Value<'static>] {
        &self.condition.values
    }

    /// Returns the only values that can match, if the condition lists them. A probe can look those up
    /// directly.
    pub fn literals(&self) -> Option<&[Value<'static>]> {
        (self.condition.operation == Operation::Equals && self.condition.quantifier != Quantifier::None)
            .then_some(&self.condition.values)
    }

    /// Returns the patterns, if a value must match at least one of them to be accepted.
    pub fn patterns(&self) -> Option<Vec<&Pattern>> {
        let Operands::List(operands) = self.operands() else { return None };
        let patterns = operands.iter().map(|operand| match operand {
            Ok(Operand::Pattern(pattern)) if self.condition.quantifier != Quantifier::None => Some(pattern),
            _ => None,
        });
        patterns.collect()
    }

    pub fn accepts_text(&self, text: &str) -> Result<bool, EvalError> {
        self.accepts(&Value::Text(text.into()))
    }

    pub fn accepts(&self, collected: &Value) -> Result<bool, EvalError> {
        // A package's version may be stated as an rpm version, though dpkg orders it.
        if self.condition.datatype == Datatype::Evr && collected.datatype() == Datatype::DebianEvr {
            return Self::new(Condition { datatype: Datatype::DebianEvr, ..self.condition.clone() })
                .accepts(collected);
        }
        let collected = Cast::new(collected, self.condition.datatype)?;
        let equal = match (self.operands(), &collected) {
            (Operands::List(operands), _) => return self.accepts_by_list(operands, &collected),
            (Operands::Texts(counts), Cast::Text(text)) => counts.get(&**text).copied().unwrap_or(0),
            (Operands::SortedInts(sorted), Cast::Int(number)) => {
                let end = sorted.partition_point(|other| other <= number);
                end - sorted.partition_point(|other| other < number)
            }
            _ => 0,
        };
        let Condition { operation, quantifier, ref values, .. } = self.condition;
        let mut tally = Tally::default();
        tally.add((operation == Operation::Equals).into(), equal);
        tally.add((operation != Operation::Equals).into(), values.len() - equal);
        Ok(quantifier.over(&tally) == Outcome::True)
    }

    fn accepts_by_list(&self, operands: &[Prepared], collected: &Cast) -> Result<bool, EvalError> {
        let mut context = MatchContext::default();
        let outcome = self.condition.quantifier.of(operands.iter().map(|operand| match operand {
            Ok(operand) => context.record(operand.holds_for(collected, self.condition.operation)),
            Err(error) => context.record(Err(error.clone())),
        }));
        match outcome {
            Outcome::True => Ok(true),
            Outcome::False => Ok(false),
            // The original error could quote a pattern that was built from a secret.
            _ if self.condition.values.iter().any(Value::is_secret) => {
                Err(Compare("a redacted value cannot be compared".into()))
            }
            _ => Err(context.error_or("the variable to compare with has no value")),
        }
    }
}

/// Says what a series of comparisons is for, and keeps its first error.
#[derive(Default)]
pub(crate) struct MatchContext {
    /// In a filter, nothing equals a variable without values. In a test that is an error.
    pub is_filter: bool,
    pub problem: Option<EvalError>,
}

impl MatchContext {
    /// Turns the result of a comparison into an outcome, and keeps its error if that is the first.
    pub fn record(&mut self, holds: Result<bool, EvalError>) -> Outcome {
        holds.map(Outcome::from).unwrap_or_else(|error| {
            self.problem.get_or_insert(error);
            Outcome::Error
        })
    }

    /// Returns the first error, or one with this message if an outcome was undecided without any.
    pub fn error_or(self, message: &str) -> EvalError {
        self.problem.unwrap_or_else(|| Compare(message.into()))
    }
}

impl Operands {
    /// Builds an index for testing equality with many values, if their datatype allows one.
    fn indexed(values: &[Value], datatype: Datatype) -> Option<Self> {
        match datatype {
            Datatype::String => Some(Self::Texts(values.iter().counts_by(|value| value.text().into_owned()))),
            Datatype::Int => {
                let numbers: Option<Vec<i128>> =
                    values.iter().map(|value| value.text().trim().parse().ok()).collect();
                Some(Self::SortedInts(numbers?.into_iter().sorted_unstable().collect()))
            }
            _ => None,
        }
    }
}

/// For evidence: `<= 600`, `= any of (a, b)`.
impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 5;
        let symbol = self.operation;
        if let [only] = &*self.values {
            let negation = if self.quantifier == Quantifier::None { "not " } else { "" };
            return write!(out, "{negation}{symbol} {only}");
        }
        if self.values.is_empty() {
            return write!(out, "{symbol} a variable that has no value here");
        }
        let how_many = match self.quantifier {
            Quantifier::All => "each",
            Quantifier::Any => "any",
            Quantifier::One | Quantifier::Odd => "one",
            Quantifier::None => "none",
        };
        let mut shown: Vec<_> = self.values.iter().take(SHOWN).map(Value::to_string).collect();
        shown.extend((self.values.len() > SHOWN).then(|| format!("{} more", self.values.len() - SHOWN)));
        write!(out, "{symbol} {how_many} of ({})", shown.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_index_answers_as_the_list_would(
            stated in prop::collection::vec(0..6i64, 5..12),
            collected in 0..6i64,
            operation in prop::sample::select(vec![Operation::Equals, Operation::NotEqual]),
            datatype in prop::sample::select(vec![Datatype::Int, Datatype::String]),
            (_, quantifier) in prop::sample::select(&Quantifier::CHECKS),
        ) {
            let each = stated.iter().map(|&value| ((value == collected) == (operation == Operation::Equals)).into());
            let expected = quantifier.of(each) == Outcome::True;
            let matcher = Matcher::new(Condition { operation, datatype, quantifier, values: stated.iter().map(|&n| n.into()).collect() });
            prop_assert!(!matches!(matcher.operands(), Operands::List(_)));
            prop_assert_eq!(matcher.accepts(&collected.into()), Ok(expected));
        }
    }
}

//! OVAL's six-valued logic.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    True,
    False,
    Error,
    Unknown,
    #[strum(to_string = "not evaluated")]
    NotEvaluated,
    #[strum(to_string = "not applicable")]
    NotApplicable,
}

impl Outcome {
    pub fn negated_if(self, negate: bool) -> Self {
        match self {
            Self::True if negate => Self::False,
            Self::False if negate => Self::True,
            other => other,
        }
    }
}

impl From<bool> for Outcome {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// How several outcomes become one. OVAL's operators and its checks share these tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantifier {
    All,
    Any,
    One,
    Odd,
    None,
}

impl Quantifier {
    pub const OPERATORS: [(&str, Self); 4] =
        [("AND", Self::All), ("OR", Self::Any), ("ONE", Self::One), ("XOR", Self::Odd)];
    pub const CHECKS: [(&str, Self); 5] = [
        ("all", Self::All),
        ("at least one", Self::Any),
        ("only one", Self::One),
        ("none satisfy", Self::None),
        ("none exist", Self::None),
    ];

    /// Combines `outcomes` into one, and stops reading them once the rest cannot change it.
    pub fn of(self, outcomes: impl IntoIterator<Item = Outcome>) -> Outcome {
        let mut tally = Tally::default();
        for outcome in outcomes {
            tally.add(outcome, 1);
            if let Some(settled) = self.early_outcome(&tally) {
                return settled;
            }
        }
        self.over(&tally)
    }

    /// Returns the combined outcome if no further outcome could change it.
    fn early_outcome(self, tally: &Tally) -> Option<Outcome> {
        match self {
            Self::All if tally.count(Outcome::False) > 0 => Some(Outcome::False),
            Self::Any if tally.count(Outcome::True) > 0 => Some(Outcome::True),
            Self::One if tally.count(Outcome::True) > 1 => Some(Outcome::False),
            Self::None if tally.count(Outcome::True) > 0 => Some(Outcome::False),
            _ => None,
        }
    }

    /// Combines outcomes that have already been counted.
    pub fn over(self, tally: &Tally) -> Outcome {
        if let Some(settled) = self.early_outcome(tally) {
            return settled;
        }
        let undecided = [Outcome::Error, Outcome::Unknown, Outcome::NotEvaluated];
        if let Some(outcome) = undecided.into_iter().find(|&outcome| tally.count(outcome) > 0) {
            return outcome;
        }
        let trues = tally.count(Outcome::True);
        if trues + tally.count(Outcome::False) == 0 {
            return if tally.total() == 0 { Outcome::Unknown } else { Outcome::NotApplicable };
        }
        Outcome::from(match self {
            Self::All | Self::None => true,
            Self::Any => false,
            Self::One => trues == 1,
            Self::Odd => trues % 2 == 1,
        })
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally([usize; 6]);

impl Tally {
    pub fn add(&mut self, outcome: Outcome, times: usize) {
        self.0[outcome as usize] += times;
    }

    fn count(&self, outcome: Outcome) -> usize {
        self.0[outcome as usize]
    }

    pub fn total(&self) -> usize {
        self.0.iter().sum()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Existence {
    AtLeastOne,
    Any,
    None,
    OnlyOne,
}

impl Existence {
    /// Probes report no item for what is absent, which makes `all_exist` the same as at least one.
    pub const WORDS: [(&str, Self); 5] = [
        ("at_least_one_exists", Self::AtLeastOne),
        ("all_exist", Self::AtLeastOne),
        ("any_exist", Self::Any),
        ("none_exist", Self::None),
        ("only_one_exists", Self::OnlyOne),
    ];

    /// Whether finding `count` items satisfies the check.
    pub fn holds(self, count: usize) -> bool {
        match self {
            Self::AtLeastOne => count >= 1,
            Self::Any => true,
            Self::None => count == 0,
            Self::OnlyOne => count == 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;

    #[test]
    fn follows_the_tables_of_the_specification() {
        let rows: &[(&[Outcome], [Outcome; 5])] = &[
            (&[True, True], [True, True, False, False, False]),
            (&[True, False], [False, True, True, True, False]),
            (&[False, False], [False, False, False, False, True]),
            (&[True, Error], [Error, True, Error, Error, False]),
            (&[False, Error, Unknown], [False, Error, Error, Error, Error]),
            (&[True, True, Error], [Error, True, False, Error, False]),
            (&[NotEvaluated, Unknown], [Unknown; 5]),
            (&[True, NotApplicable], [True, True, True, True, False]),
            (&[NotApplicable], [NotApplicable; 5]),
        ];
        let quantifiers =
            [Quantifier::All, Quantifier::Any, Quantifier::One, Quantifier::Odd, Quantifier::None];
        for (outcomes, expected) in rows {
            assert_eq!(
                &quantifiers.map(|quantifier| quantifier.of(outcomes.iter().copied())),
                expected,
                "{outcomes:?}"
            );
        }
    }
}

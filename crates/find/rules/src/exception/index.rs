//! Finds the first of many patterns that matches, without trying them all.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use crate::ids::matches_wildcard;

/// Patterns for a kind, a namespace and a name, in lower case.
pub(super) type Pattern = [String; 3];

/// Text that one of the three fields must contain, or equal, for a pattern to match.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Literal {
    field: usize,
    text: Vec<u8>,
    is_whole_field: bool,
}

#[derive(Debug, Default)]
pub(super) struct Index {
    /// Each pattern with its rank, filed under its rarest literal, or under `None` if it is all wildcards.
    buckets: HashMap<Option<Literal>, Vec<(usize, Pattern)>>,
    /// For each field, the lengths of the literals that may be anywhere in it.
    lengths: [BTreeSet<usize>; 3],
}

impl Index {
    /// Indexes patterns, which must be sorted by rank.
    pub fn new(patterns: Vec<(usize, Pattern)>) -> Self {
        let counts = patterns.iter().flat_map(|(_, pattern)| literals(pattern)).counts();
        let mut index = Self::default();
        for (rank, pattern) in patterns {
            let literal =
                literals(&pattern).min_by_key(|literal| (counts[literal], usize::MAX - literal.text.len()));
            if let Some(literal) = literal.as_ref().filter(|literal| !literal.is_whole_field) {
                index.lengths[literal.field].insert(literal.text.len());
            }
            index.buckets.entry(literal).or_default().push((rank, pattern));
        }
        index
    }

    /// Returns the lowest rank among the patterns that match these fields, which must be in lower case.
    pub fn first(&self, fields: &[String; 3]) -> Option<usize> {
        let present = fields.iter().enumerate().flat_map(|(field, text)| {
            let literal =
                move |text: &[u8], is_whole_field| Literal { field, text: text.to_vec(), is_whole_field };
            let parts = self.lengths[field].iter().flat_map(move |&length| text.as_bytes().windows(length));
            parts.map(move |part| literal(part, false)).chain([literal(text.as_bytes(), true)])
        });
        let buckets = present.map(Some).chain([None]).filter_map(|literal| self.buckets.get(&literal));
        let fits = |pattern: &Pattern| {
            pattern.iter().zip(fields).all(|(pattern, text)| matches_wildcard(pattern, text))
        };
        let first_in_each = buckets.filter_map(|bucket| bucket.iter().find(|(_, pattern)| fits(pattern)));
        first_in_each.map(|(rank, _)| *rank).min()
    }
}

/// Returns the texts between a pattern's wildcards.
fn literals(pattern: &Pattern) -> impl Iterator<Item = Literal> {
    pattern.iter().enumerate().flat_map(|(field, text)| {
        let is_whole_field = !text.contains('*');
        let parts = text.split('*').filter(move |part| is_whole_field || !part.is_empty());
        parts.map(move |part| Literal { field, text: part.into(), is_whole_field })
    })
}

#[cfg(test)]
mod tests {
    use proptest::array::uniform3;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn patterns_that_differ_in_any_part_are_kept_apart() {
        let forms: [fn(usize) -> [String; 2]; 4] = [
            |n| ["shop".into(), format!("web-{n}")],
            |n| [format!("shop-{n}"), "web".into()],
            |n| ["*".into(), format!("web-{n}-*")],
            |n| ["shop".into(), format!("web*-{n}-*")],
        ];
        for form in forms {
            let patterns = (0..500).map(form).map(|[namespace, name]| ["pod".to_owned(), namespace, name]);
            assert_eq!(Index::new(patterns.enumerate().collect()).buckets.len(), 500);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(12), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_finds_what_trying_every_pattern_finds(
            patterns in prop::collection::vec(uniform3("\\*|[aé*]{0,3}"), 0..20),
            fields in uniform3("[aé]{0,3}"),
        ) {
            let expected = patterns.iter().position(|pattern| (0..3).all(|at| matches_wildcard(&pattern[at], &fields[at])));
            prop_assert_eq!(Index::new(patterns.into_iter().enumerate().collect()).first(&fields), expected);
        }
    }
}

//! Finds the first of many patterns that matches, without trying them all.

use std::collections::{BTreeSet, HashMap};

/// Patterns for a kind, a namespace and a name, in lower case.
pub(super) type Pattern = [String; 3];

/// Text that one of the three fields must have for a pattern to match.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Anchor {
    field: usize,
    text: Vec<u8>,
    is_whole_field: bool,
}

#[derive(Debug, Default)]
pub(super) struct Index {
    /// Each pattern is filed, with its rank, under the one of its anchors that the fewest others have.
    buckets: HashMap<Option<Anchor>, Vec<(usize, Pattern)>>,
    /// For each field, the lengths of the anchors that may be anywhere in it.
    lengths: [BTreeSet<usize>; 3],
}

impl Index {
    /// The patterns come with their ranks, lowest first.
    pub fn new(patterns: Vec<(usize, Pattern)>) -> Self {
        let mut counts = HashMap::<_, usize>::new();
        for anchor in patterns.iter().flat_map(|(_, pattern)| anchors(pattern)) {
            *counts.entry(anchor).or_default() += 1;
        }
        let mut index = Self::default();
        for (rank, pattern) in patterns {
            let anchor =
                anchors(&pattern).min_by_key(|anchor| (counts[anchor], usize::MAX - anchor.text.len()));
            if let Some(anchor) = anchor.as_ref().filter(|anchor| !anchor.is_whole_field) {
                index.lengths[anchor.field].insert(anchor.text.len());
            }
            index.buckets.entry(anchor).or_default().push((rank, pattern));
        }
        index
    }

    /// The lowest rank among the patterns that match these fields, which are in lower case.
    pub fn first(&self, fields: &[String; 3]) -> Option<usize> {
        let present = fields.iter().enumerate().flat_map(|(field, text)| {
            let anchor =
                move |text: &[u8], is_whole_field| Anchor { field, text: text.to_vec(), is_whole_field };
            let parts = self.lengths[field].iter().flat_map(move |&length| text.as_bytes().windows(length));
            parts.map(move |part| anchor(part, false)).chain([anchor(text.as_bytes(), true)])
        });
        let buckets = present.map(Some).chain([None]).filter_map(|anchor| self.buckets.get(&anchor));
        let fits =
            |pattern: &Pattern| pattern.iter().zip(fields).all(|(pattern, text)| matches(pattern, text));
        buckets
            .filter_map(|bucket| bucket.iter().find(|(_, pattern)| fits(pattern)))
            .map(|(rank, _)| *rank)
            .min()
    }
}

fn anchors(pattern: &Pattern) -> impl Iterator<Item = Anchor> {
    pattern.iter().enumerate().flat_map(|(field, text)| {
        let is_whole_field = !text.contains('*');
        let parts = text.split('*').filter(move |part| is_whole_field || !part.is_empty());
        parts.map(move |part| Anchor { field, text: part.into(), is_whole_field })
    })
}

/// `*` stands for anything.
pub(super) fn matches(pattern: &str, text: &str) -> bool {
    if !pattern.contains('*') {
        return pattern == text;
    }
    let mut parts = pattern.split('*');
    let (first, last) = (parts.next().unwrap_or_default(), parts.next_back().unwrap_or_default());
    let middle = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle.and_then(|middle| parts.try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))).is_some()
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
            let expected = patterns.iter().position(|pattern| (0..3).all(|at| matches(&pattern[at], &fields[at])));
            prop_assert_eq!(Index::new(patterns.into_iter().enumerate().collect()).first(&fields), expected);
        }
    }
}

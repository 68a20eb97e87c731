//! Pairs the entries of two lists by a shortest edit script.

#[derive(Clone, Copy, PartialEq)]
pub enum Similarity {
    Equal,
    /// Reads better as one entry that changed than as a removal and an addition.
    Similar,
    Different,
}

/// Indices into the old and the new list. A removal has no new one, an addition no old one.
pub type Pair = (Option<usize>, Option<usize>);

/// Above this many pairings, entries are paired by position, so that cost stays linear.
const MAX_PAIRINGS: usize = 1024;

/// Pairs the entries of two lists with these lengths, leaving out the equal entries at both ends.
pub fn align(
    mut old_end: usize,
    mut new_end: usize,
    similarity: impl Fn(usize, usize) -> Similarity,
) -> Vec<Pair> {
    if (old_end, new_end) == (1, 1) && similarity(0, 0) == Similarity::Similar {
        return vec![(Some(0), Some(0))];
    }
    let start =
        (0..old_end.min(new_end)).take_while(|&index| similarity(index, index) == Similarity::Equal).count();
    while old_end.min(new_end) > start && similarity(old_end - 1, new_end - 1) == Similarity::Equal {
        (old_end, new_end) = (old_end - 1, new_end - 1);
    }
    let (old_count, new_count) = (old_end - start, new_end - start);
    if old_count.saturating_mul(new_count) > MAX_PAIRINGS || old_count == 0 || new_count == 0 {
        let pair = |index| ((index < old_end).then_some(index), (index < new_end).then_some(index));
        return (start..old_end.max(new_end)).map(pair).collect();
    }

    // A cell holds the fewest edits from there, and their first step. Ties prefer a change, then a removal.
    let cell = |old: usize, new: usize| old * (new_count + 1) + new;
    let mut best = vec![(0, (0, 0)); cell(old_count, new_count) + 1];
    for (old, new) in (0..=old_count).rev().flat_map(|old| (0..=new_count).rev().map(move |new| (old, new))) {
        let paired = (old < old_count && new < new_count).then(|| similarity(start + old, start + new));
        let steps = [
            paired
                .filter(|pairing| *pairing != Similarity::Different)
                .map(|pairing| (usize::from(pairing == Similarity::Similar), (1, 1))),
            (old < old_count).then_some((1, (1, 0))),
            (new < new_count).then_some((1, (0, 1))),
        ];
        let total =
            |(cost, step): (_, (usize, usize))| (cost + best[cell(old + step.0, new + step.1)].0, step);
        let cheapest = steps.into_iter().flatten().map(total).min_by_key(|(total, _): &(usize, _)| *total);
        best[cell(old, new)] = cheapest.unwrap_or_default();
    }
    let (mut old, mut new, mut pairs) = (0, 0, Vec::new());
    while (old, new) != (old_count, new_count) {
        let step = best[cell(old, new)].1;
        pairs.push(((step.0 == 1).then_some(start + old), (step.1 == 1).then_some(start + new)));
        (old, new) = (old + step.0, new + step.1);
    }
    pairs
}

//! Pairs the entries of two lists by a shortest edit script.

#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    Equal,
    /// Reads better as one entry that changed than as a removal and an addition.
    Similar,
    Unlike,
}

/// Indices into the old and the new list. A removal has no new one, an addition no old one.
pub type Pair = (Option<usize>, Option<usize>);

/// Above this many pairings, entries are paired by position, so that cost stays linear.
const MAX_PAIRINGS: usize = 1024;

/// Leaves out the equal entries at both ends.
pub fn align(
    mut old_end: usize,
    mut new_end: usize,
    likeness: impl Fn(usize, usize) -> Likeness,
) -> Vec<Pair> {
    if (old_end, new_end) == (1, 1) && likeness(0, 0) == Likeness::Similar {
        return vec![(Some(0), Some(0))];
    }
    let start = (0..old_end.min(new_end)).take_while(|&at| likeness(at, at) == Likeness::Equal).count();
    while old_end.min(new_end) > start && likeness(old_end - 1, new_end - 1) == Likeness::Equal {
        (old_end, new_end) = (old_end - 1, new_end - 1);
    }
    let (olds, news) = (old_end - start, new_end - start);
    if olds.saturating_mul(news) > MAX_PAIRINGS || olds == 0 || news == 0 {
        let pair = |at| ((at < old_end).then_some(at), (at < new_end).then_some(at));
        return (start..old_end.max(new_end)).map(pair).collect();
    }

    // For the lists from each two positions on: the fewest edits, and the first step. Ties go to a
    // change, then a removal.
    let cell = |old: usize, new: usize| old * (news + 1) + new;
    let mut best = vec![(0, (0, 0)); cell(olds, news) + 1];
    for (old, new) in (0..=olds).rev().flat_map(|old| (0..=news).rev().map(move |new| (old, new))) {
        let paired = (old < olds && new < news).then(|| likeness(start + old, start + new));
        let steps = [
            paired
                .filter(|is| *is != Likeness::Unlike)
                .map(|is| (usize::from(is == Likeness::Similar), (1, 1))),
            (old < olds).then_some((1, (1, 0))),
            (new < news).then_some((1, (0, 1))),
        ];
        let totals =
            steps.into_iter().flatten().map(|(cost, by)| (cost + best[cell(old + by.0, new + by.1)].0, by));
        best[cell(old, new)] = totals.min_by_key(|(total, _)| *total).unwrap_or_default();
    }
    let (mut old, mut new, mut pairs) = (0, 0, Vec::new());
    while (old, new) != (olds, news) {
        let by = best[cell(old, new)].1;
        pairs.push(((by.0 == 1).then_some(start + old), (by.1 == 1).then_some(start + new)));
        (old, new) = (old + by.0, new + by.1);
    }
    pairs
}

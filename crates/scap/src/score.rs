//! XCCDF's scoring models.

use stanchion_findings::Verdict;

use crate::check::combine;
use crate::{Benchmark, Scan};

const DEFAULT: &str = "urn:xccdf:scoring:default";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score<'c> {
    pub system: &'c str,
    pub value: f64,
    pub maximum: f64,
}

/// A rule that counts.
struct Counted {
    item: Option<usize>,
    passed: bool,
    weight: f64,
}

impl<'c> Scan<'_, 'c> {
    /// The default score, out of 100; `None` if no rule counted.
    pub fn score(&self) -> Option<f64> {
        let counted = self.counted();
        match self.plan.benchmark() {
            Some(benchmark) => self.averaged_by_group(benchmark, &counted),
            None => {
                Some(100.0 * counted.iter().filter(|rule| rule.passed).count() as f64 / counted.len() as f64)
                    .filter(|s| s.is_finite())
            }
        }
    }

    /// The default score, then that of each other model that the benchmark names.
    pub fn scores(&self) -> Vec<Score<'c>> {
        let counted = self.counted();
        let flat = |weight: &dyn Fn(&Counted) -> f64| {
            let total = |only_passed: bool| {
                counted.iter().filter(|r| r.passed || !only_passed).map(weight).fold(0.0, |a, b| a + b)
            };
            (total(true), total(false))
        };
        let named =
            self.plan.benchmark().into_iter().flat_map(|benchmark| benchmark.element().named("model"));
        let others = named.filter_map(|model| model.attribute("system")).filter_map(|system| {
            let (value, maximum) = match system.strip_prefix("urn:xccdf:scoring:")? {
                "flat" => flat(&|rule| rule.weight),
                "flat-unweighted" => flat(&|rule| f64::from(rule.weight > 0.0)),
                "absolute" => (f64::from(counted.iter().all(|rule| rule.passed || rule.weight == 0.0)), 1.0),
                _ => return None,
            };
            Some(Score { system, value, maximum })
        });
        [Score { system: DEFAULT, value: self.score().unwrap_or(0.0), maximum: 100.0 }]
            .into_iter()
            .chain(others)
            .collect()
    }

    fn counted(&self) -> Vec<Counted> {
        let rules = self.results.chunk_by(|a, b| a.step.id == b.step.id).filter_map(|parts| {
            let (item, verdict) =
                (parts[0].step.item, combine(true, parts.iter().map(|part| part.finding.result)));
            let weight = item.map_or(1.0, |index| self.plan.settings[index].weight);
            (verdict == Verdict::Pass || verdict.is_problem()).then_some(Counted {
                item,
                passed: verdict == Verdict::Pass,
                weight,
            })
        });
        rules.collect()
    }

    /// Each group's score is the weighted mean of its children that count.
    fn averaged_by_group(&self, benchmark: &Benchmark, counted: &[Counted]) -> Option<f64> {
        let mean = |(sum, weights): (f64, f64)| (weights > 0.0).then(|| sum / weights);
        let mut sums = vec![(0.0, 0.0); benchmark.all().len()];
        for rule in counted {
            rule.item
                .into_iter()
                .for_each(|index| sums[index] = (if rule.passed { 100.0 } else { 0.0 }, 1.0));
        }
        let mut whole = (0.0, 0.0);
        for item in benchmark.all().rev() {
            if let Some(score) = mean(sums[item.index]) {
                let weight = self.plan.settings[item.index].weight;
                let above = item.group().map_or(&mut whole, |group| &mut sums[group.index]);
                *above = (above.0 + score * weight, above.1 + weight);
            }
        }
        mean(whole)
    }
}

//! Which orders or scores are too extreme to be taken at face value.
//!
//! A value far beyond its arm's others is left out of that arm's estimate. If such values keep
//! coming, they are believed: as the arm's own if it has clearly more than its share of them or
//! once there are many, and until then as a tail that all arms have.

use std::collections::BTreeMap;

use super::counts::Counts;
use crate::bandit::fit::Trials;
use crate::bandit::{Cell, Magnitude};

/// An arm's fence is this many deviations of a value's logarithm above the arm's typical value.
/// Three lognormal values in a million pass it.
const FENCE_DEVIATIONS: f64 = 4.5;
/// It is at least this many times that value, since a bin spans a factor of two.
const LEAST_FENCE: f64 = 4.0;
/// An arm's tail is its own once that is this many standard errors above its share.
const OWN_TAIL_ERRORS: f64 = 2.5;
/// The fewest outliers that make a common tail.
const FEWEST_IN_TAIL: f64 = 3.0;
/// From this many on, as with timeouts, they are part of the traffic and each arm answers for its own.
const MANY_OUTLIERS: f64 = 10.0;

#[derive(Debug, Clone, Default)]
pub struct Outliers {
    /// By arm: a value larger than this, of either sign, is left out.
    fences: Vec<f64>,
    /// By arm: whether it has the common tail, and not its own.
    shares_tail: Vec<bool>,
    tail: Tail,
}

/// The outliers that some arms have in common.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tail {
    /// The other values of those arms.
    pub body: Counts,
    pub outliers: Counts,
    pub squares: f64,
}

impl Outliers {
    pub fn find(trials: &Trials) -> Outliers {
        let histograms: Vec<_> = (0..trials.arms()).map(|arm| Histogram::of(trials, arm)).collect();
        let mut fences = fences(&histograms, trials);
        let beyond = |(histogram, fence): (&Histogram, &f64)| histogram.beyond(*fence);
        let tails: Vec<Histogram> = histograms.iter().zip(&fences).map(beyond).collect();
        let values: f64 = histograms.iter().map(Histogram::count).sum();
        let all = Histogram::joined(&tails);
        let mut shares_tail = vec![true; fences.len()];
        for (arm, tail) in tails.iter().enumerate() {
            let is_usual = all.count() >= MANY_OUTLIERS && tail.count() >= 2.0;
            if is_usual || tail.exceeds_share_of(&all, histograms[arm].count() / values) {
                (fences[arm], shares_tail[arm]) = (tail.fence_for_largest(), false);
            }
        }
        let sharing = || (0..fences.len()).filter(|arm| shares_tail[*arm]);
        let common = Histogram::joined(sharing().map(|arm| &tails[arm]));
        let mut tail = Tail::default();
        if common.count() >= FEWEST_IN_TAIL && all.count() < MANY_OUTLIERS {
            let kept = common.within(common.fence_for_largest());
            let body = sharing().map(|arm| histograms[arm].within(fences[arm]).total()).sum();
            tail = Tail { body, outliers: kept.total(), squares: kept.squares() };
        }
        Outliers { fences, shares_tail, tail }
    }

    pub fn excludes(&self, arm: usize, cell: &Cell) -> bool {
        let fence = self.fences.get(arm).copied().unwrap_or(f64::INFINITY);
        let (count, sum) = (cell.tally.rewards as f64, cell.tally.sum.hi());
        cell.magnitude != Magnitude::NONE && count != 0.0 && sum.abs() > fence * count.abs()
    }

    /// The common tail, if there is one and this arm has it.
    pub fn tail(&self, arm: usize) -> Option<Tail> {
        (self.tail.body.trials > 0.0 && self.shares_tail[arm]).then_some(self.tail)
    }
}

/// Each arm's fence. The spread of the logarithms is pooled, and no arm's largest value has a say.
fn fences(histograms: &[Histogram], trials: &Trials) -> Vec<f64> {
    // One value's worth of a deviation of 1 keeps the first few values from setting it.
    let mut deviations = Counts { trials: 1.0, sum: 1.0 };
    let mut centres = Vec::with_capacity(histograms.len());
    for (arm, histogram) in histograms.iter().enumerate() {
        let bins = histogram.without_largest().0.into_iter().filter(|bin| bin.sum != 0.0);
        let logs: Vec<_> = bins.map(|bin| (bin.trials, libm::log(bin.mean().abs()))).collect();
        let all: Counts = logs.iter().map(|&(count, log)| Counts::at(log, count)).sum();
        let distance = |&(count, log): &(f64, f64)| count * (log - all.mean()).abs();
        let sum = logs.iter().map(distance).sum();
        deviations += Counts { trials: (all.trials - 1.0).max(0.0), sum };
        let live = if all.trials > 0.0 { libm::exp(all.mean()) } else { 0.0 };
        let past = trials.history(arm).map_or(0.0, |(Cell { tally, .. }, _)| {
            (tally.squares.hi() / tally.rewards.max(1) as f64).sqrt()
        });
        centres.push(live.max(past));
    }
    // An arm's only value is judged by the other arms. A second one like it makes both typical.
    let borrowed = centres.iter().copied().filter(|it| *it > 0.0).reduce(f64::max);
    let centres = centres.into_iter().map(|own| if own > 0.0 { Some(own) } else { borrowed });
    // For a normal, this turns the mean absolute deviation into the standard one.
    let deviation = deviations.mean() * std::f64::consts::FRAC_PI_2.sqrt();
    let factor = libm::exp(FENCE_DEVIATIONS * deviation).max(LEAST_FENCE);
    centres.map(|centre| centre.map_or(f64::INFINITY, |centre| factor * centre)).collect()
}

/// Values in bins, from the nearest to zero to the farthest. None is empty.
#[derive(Clone)]
struct Histogram(Vec<Counts>);

impl Histogram {
    fn of(trials: &Trials, arm: usize) -> Histogram {
        let mut bins = BTreeMap::<Magnitude, Counts>::new();
        for (_, Cell { magnitude, tally, .. }, _) in trials.live(arm) {
            if *magnitude != Magnitude::NONE {
                let counts = Counts { trials: tally.rewards as f64, sum: tally.sum.hi() };
                *bins.entry(*magnitude).or_default() += counts;
            }
        }
        Histogram::sorted(bins.into_values())
    }

    fn joined<'a>(parts: impl IntoIterator<Item = &'a Histogram>) -> Histogram {
        Histogram::sorted(parts.into_iter().flat_map(|part| part.0.iter().copied()))
    }

    fn sorted(bins: impl Iterator<Item = Counts>) -> Histogram {
        let mut bins: Vec<Counts> = bins.filter(|bin| bin.trials > 0.0).collect();
        bins.sort_by(|a, b| a.mean().abs().total_cmp(&b.mean().abs()));
        Histogram(bins)
    }

    fn total(&self) -> Counts {
        Counts::total(&self.0)
    }

    fn count(&self) -> f64 {
        self.total().trials
    }

    fn squares(&self) -> f64 {
        self.0.iter().map(|bin| bin.sum * bin.mean()).sum()
    }

    fn largest(&self) -> f64 {
        self.0.last().map_or(0.0, |bin| bin.mean())
    }

    fn within(&self, fence: f64) -> Histogram {
        Histogram(self.0.iter().copied().filter(|bin| bin.mean().abs() <= fence).collect())
    }

    fn beyond(&self, fence: f64) -> Histogram {
        Histogram(self.0.iter().copied().filter(|bin| bin.mean().abs() > fence).collect())
    }

    fn without_largest(&self) -> Histogram {
        let mut bins = self.0.clone();
        let top = bins.pop().filter(|bin| bin.trials > 1.0);
        bins.extend(top.map(|bin| Counts::at(bin.mean(), bin.trials - 1.0)));
        Histogram(bins)
    }

    /// A fence that lets in all values, unless the largest is far beyond the second largest.
    fn fence_for_largest(&self) -> f64 {
        LEAST_FENCE * self.without_largest().largest().abs()
    }

    /// Whether these outliers, even without the largest, add up to more than chance would give an
    /// arm that has `share` of all values.
    fn exceeds_share_of(&self, all: &Histogram, share: f64) -> bool {
        if self.count() < 2.0 {
            return false;
        }
        let (own, largest) = (self.without_largest().total().sum, self.largest());
        let excess = own.signum() * (own - share * (all.total().sum - largest));
        let squares = (all.squares() - self.squares()).max(0.0) + self.without_largest().squares();
        excess > OWN_TAIL_ERRORS * (share * (1.0 - share) * squares).sqrt()
    }
}

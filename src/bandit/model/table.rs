//! Each arm's counts over time, in a few dozen epochs that are shorter the newer they are.

use super::counts::{Counts, Likelihood};
use crate::bandit::fit::{Trials, Weight};
use crate::bandit::{Cell, Policy, Time};

/// An epoch holds at least this share of the trials that came after it.
const EPOCH_GROWTH: f64 = 0.12;
/// The newest epochs of a rate hold this many trials, or fewer if that gives a few of the rarer
/// outcome. Those of amounts hold half as many, so that one large value does not pass for a change.
const SHORTEST_EPOCH: f64 = 200.0;

#[derive(Debug, Clone)]
pub struct Table {
    pub likelihood: Likelihood,
    /// Of each epoch, oldest first. The first holds the warm-start history alone.
    pub starts: Vec<Time>,
    /// The trials of all arms in each.
    pub sizes: Vec<f64>,
    counts: Vec<Counts>,
}

impl Table {
    /// `read` gives the counts in one of an arm's cells, in some bucket. History is in none.
    pub fn new(
        trials: &Trials,
        likelihood: Likelihood,
        read: impl Fn(usize, Option<usize>, &Cell, Weight) -> Counts,
    ) -> Table {
        let mut cells = Vec::new();
        let mut buckets = vec![Counts::default(); trials.timeline.starts.len()];
        for arm in 0..trials.arms() {
            for (bucket, cell, weight) in trials.live(arm) {
                let counts = read(arm, Some(bucket), cell, weight);
                buckets[bucket] += counts;
                cells.push((arm, bucket, counts));
            }
        }
        // What merging buckets hides under a split is taken out later. That holds for buckets alone.
        let is_split = trials.input.settings.policy == Policy::Split;
        let firsts = first_buckets(&buckets, likelihood, if is_split { 0.0 } else { EPOCH_GROWTH });
        let epoch_of: Vec<usize> =
            (0..buckets.len()).map(|b| firsts.partition_point(|first| *first <= b)).collect();
        let live_starts = firsts.iter().map(|first| trials.timeline.starts[*first]);
        let starts: Vec<Time> = std::iter::once(Time(0)).chain(live_starts).collect();
        let epochs = starts.len();
        let mut counts = vec![Counts::default(); trials.arms() * epochs];
        for (arm, bucket, cell) in cells {
            counts[arm * epochs + epoch_of[bucket]] += cell;
        }
        let mut sizes = vec![0.0; epochs];
        for (arm, row) in counts.chunks_mut(epochs).enumerate() {
            if let Some((cell, weight)) = trials.history(arm) {
                row[0] = read(arm, None, cell, weight);
            }
            sizes.iter_mut().zip(row).for_each(|(size, counts)| *size += counts.trials.max(0.0));
        }
        Table { likelihood, starts, sizes, counts }
    }

    /// Each arm's counts by epoch.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[Counts]> {
        self.counts.chunks(self.starts.len())
    }

    pub fn row(&self, arm: usize) -> &[Counts] {
        &self.counts[arm * self.starts.len()..][..self.starts.len()]
    }

    /// The same table with `adjust(arm, epoch, counts)` in each place.
    pub fn map(&self, adjust: impl Fn(usize, usize, Counts) -> Counts) -> Table {
        let mut table = self.clone();
        for (arm, row) in table.counts.chunks_mut(self.starts.len()).enumerate() {
            for (epoch, counts) in row.iter_mut().enumerate().filter(|(_, it)| !it.is_empty()) {
                *counts = adjust(arm, epoch, *counts);
            }
        }
        table
    }

    /// All the trials. Never zero.
    pub fn total(&self) -> f64 {
        self.sizes.iter().sum::<f64>().max(1e-9)
    }

    /// Each arm's counts over all epochs.
    pub fn totals(&self) -> Vec<Counts> {
        self.rows().map(|row| self.likelihood.clamp(Counts::total(row))).collect()
    }
}

/// The bucket that each live epoch starts with.
fn first_buckets(buckets: &[Counts], likelihood: Likelihood, growth: f64) -> Vec<usize> {
    let all = Counts::UNIFORM + likelihood.clamp(Counts::total(buckets));
    let shortest = match likelihood {
        Likelihood::Bernoulli => SHORTEST_EPOCH.min(4.0 / likelihood.variance(all.mean())),
        Likelihood::Gaussian => SHORTEST_EPOCH / 2.0,
    };
    let (mut firsts, mut later, mut size) = (Vec::new(), 0.0, 0.0);
    for (index, bucket) in buckets.iter().enumerate().rev() {
        size += bucket.trials;
        if index == 0 || size >= shortest.max(growth * later) {
            firsts.push(index);
            later += std::mem::take(&mut size);
        }
    }
    firsts.reverse();
    firsts
}

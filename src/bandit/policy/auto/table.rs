//! Each arm's counts over time, in a few dozen epochs that are shorter the newer they are.

use super::counts::{Counts, Law};
use super::reading::Reading;
use crate::bandit::Time;
use crate::bandit::fit::Trials;

/// An epoch holds at least this share of the trials that came after it…
const GROWTH: f64 = 0.1;
/// …and this share of all.
const LEAST: f64 = 3e-4;

#[derive(Debug, Clone)]
pub struct Table {
    pub law: Law,
    /// Of each epoch, oldest first. The first holds the warm-start history alone.
    pub starts: Vec<Time>,
    /// The trials of all arms in each.
    pub sizes: Vec<f64>,
    counts: Vec<Counts>,
}

impl Table {
    pub fn new(trials: &Trials, reading: &Reading) -> Table {
        let law = reading.law();
        let mut cells = Vec::new();
        let mut buckets = vec![Counts::default(); trials.timeline.starts.len()];
        for arm in 0..trials.arms() {
            for (bucket, tally, weight) in trials.live(arm) {
                let counts = reading.counts(arm, tally, weight);
                buckets[bucket] += counts;
                cells.push((arm, bucket, counts));
            }
        }
        let firsts = first_buckets(&buckets, law);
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
            if let Some((tally, weight)) = trials.history(arm) {
                row[0] = reading.counts(arm, tally, weight);
            }
            sizes.iter_mut().zip(row).for_each(|(size, counts)| *size += counts.trials.max(0.0));
        }
        Table { law, starts, sizes, counts }
    }

    /// Each arm's counts by epoch.
    pub fn rows(&self) -> impl Iterator<Item = &[Counts]> {
        self.counts.chunks(self.starts.len())
    }

    /// The same table with `adjust(epoch, counts)` in each place.
    pub fn map(&self, adjust: impl Fn(usize, Counts) -> Counts) -> Table {
        let places = self.rows().flat_map(|row| row.iter().enumerate());
        let counts = places.map(|(epoch, counts)| adjust(epoch, *counts)).collect();
        Table { law: self.law, starts: self.starts.clone(), sizes: self.sizes.clone(), counts }
    }

    /// All the trials. Never zero.
    pub fn total(&self) -> f64 {
        self.sizes.iter().sum::<f64>().max(1e-9)
    }

    /// Each arm's counts over all epochs.
    pub fn totals(&self) -> Vec<Counts> {
        self.rows().map(|row| self.law.possible(row.iter().copied().sum())).collect()
    }
}

/// An arm's counts from some time on.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub since: Time,
    pub counts: Counts,
}

impl Window {
    pub fn add(&mut self, at: Time, counts: Counts) {
        if at >= self.since {
            self.counts += counts;
        }
    }
}

/// The bucket that each live epoch starts with.
fn first_buckets(buckets: &[Counts], law: Law) -> Vec<usize> {
    let all = law.possible(buckets.iter().copied().sum());
    // Less than a few rare outcomes can show no change.
    let least = (LEAST * all.trials).max(4.0 / law.variance((all.sum + 1.0) / (all.trials + 2.0)));
    let (mut firsts, mut later, mut size) = (Vec::new(), 0.0, 0.0);
    for (index, bucket) in buckets.iter().enumerate().rev() {
        size += bucket.trials;
        if index == 0 || size >= least.max(GROWTH * later) {
            firsts.push(index);
            later += std::mem::take(&mut size);
        }
    }
    firsts.reverse();
    firsts
}

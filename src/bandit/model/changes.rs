//! When each arm's mean changed, by Bayesian binary segmentation.
//!
//! A change "at epoch `e`" is one between epochs `e - 1` and `e`.

use std::ops::Range;

use super::counts::{Counts, Likelihood};
use super::table::Table;

/// The changes to expect over all arms and all trials so far, before any has been seen.
const PRIOR_CHANGES: f64 = 0.3;
/// How many other arms are expected to change at the same time as one that is seen to.
const SIMULTANEOUS: f64 = 0.3;
/// What each expected change takes from the log Bayes factor. A hazard that was known would take
/// 1; the rest is for having learned it from the same data.
const HAZARD_COST: f64 = 4.0;

/// A change that is more likely than not.
#[derive(Debug, Clone, Copy)]
pub struct ChangePoint {
    pub epoch: usize,
    pub probability: f64,
    pub is_rise: bool,
}

pub struct Changes {
    /// By arm, oldest first.
    pub points: Vec<Vec<ChangePoint>>,
    /// The log Bayes factor against there being none.
    pub support: f64,
    /// How many to expect over as many trials again.
    expected: f64,
    /// The share of all trials that lies around the start of each epoch.
    pub shares: Vec<f64>,
    /// The expected number of arms that changed at each epoch.
    changed_arms: Vec<f64>,
}

impl Changes {
    /// No change is looked for.
    pub fn none(table: &Table) -> Changes {
        let around = table.sizes.windows(2).map(|pair| (pair[0] + pair[1]) / 2.0 / table.total());
        Changes {
            points: vec![Vec::new(); table.rows().len()],
            support: 0.0,
            expected: PRIOR_CHANGES,
            shares: std::iter::once(0.0).chain(around).collect(),
            changed_arms: vec![0.0; table.sizes.len()],
        }
    }

    /// `prior` is for an arm's mean after a change. What a first pass finds sets the hazards of a
    /// second.
    pub fn find(table: &Table, prior: Counts) -> Changes {
        let mut changes = Changes::none(table);
        changes.segment(table, prior);
        if changes.points.iter().flatten().next().is_some() {
            changes.segment(table, prior);
        }
        changes
    }

    /// The first epoch since an arm's last change.
    pub fn since(&self, arm: usize) -> usize {
        self.points[arm].last().map_or(0, |point| point.epoch)
    }

    /// The stretches of epochs between an arm's changes, oldest first.
    pub fn segments(&self, arm: usize) -> impl Iterator<Item = Range<usize>> {
        let cuts = || self.points[arm].iter().map(|point| point.epoch);
        let (starts, ends) = ([0].into_iter().chain(cuts()), cuts().chain([self.shares.len()]));
        starts.zip(ends).map(|(start, end)| start..end)
    }

    /// The probability that an arm changed at an epoch because other arms did.
    pub fn simultaneous_hazard(&self, arm: usize, epoch: usize) -> f64 {
        let own = self.points[arm].iter().find(|point| point.epoch == epoch);
        let others = self.changed_arms[epoch] - own.map_or(0.0, |point| point.probability);
        SIMULTANEOUS * others.max(0.0) / (self.points.len() as f64 - 1.0).max(1.0)
    }

    /// How many changes to expect over as many trials again, going by those at the epochs that
    /// `counts` accepts. Later ones weigh more, and the weights average 1.
    pub fn recent_number(&self, counts: impl Fn(usize) -> bool) -> f64 {
        let (mut elapsed, mut number) = (0.0, 0.0);
        for (epoch, (share, arms)) in self.shares.iter().zip(&self.changed_arms).enumerate() {
            elapsed += share;
            if *arms > 0.0 && counts(epoch) {
                number += 2.0 * elapsed * arms;
            }
        }
        number
    }

    fn segment(&mut self, table: &Table, prior: Counts) {
        let (likelihood, arms) = (table.likelihood, self.points.len() as f64);
        let mut splitter = Splitter { likelihood, prior, hazards: Vec::new(), odds: Vec::new() };
        self.support = 0.0;
        for (arm, row) in table.rows().enumerate() {
            let alone = |epoch: usize| self.expected * self.shares[epoch] / arms;
            let hazard = |epoch| alone(epoch) + self.simultaneous_hazard(arm, epoch);
            splitter.hazards.clear();
            splitter.hazards.extend((0..row.len()).map(hazard));
            self.points[arm].clear();
            self.support += splitter.split(row, 0, &mut self.points[arm]);
            self.support -= HAZARD_COST * splitter.hazards.iter().sum::<f64>();
        }
        self.changed_arms.fill(0.0);
        for point in self.points.iter().flatten() {
            self.changed_arms[point.epoch] += point.probability;
        }
        self.expected = PRIOR_CHANGES + self.recent_number(|_| true);
    }
}

/// Splits a stretch of one arm's epochs where a change is more likely than not, then each part.
struct Splitter {
    likelihood: Likelihood,
    prior: Counts,
    /// The prior probability of a change at each epoch.
    hazards: Vec<f64>,
    odds: Vec<f64>,
}

impl Splitter {
    /// `stretch` starts at epoch `first`. Returns the log Bayes factor for changes in it.
    fn split(&mut self, stretch: &[Counts], first: usize, points: &mut Vec<ChangePoint>) -> f64 {
        if stretch.len() < 2 {
            return 0.0;
        }
        let ln_scale = self.weigh(stretch, first);
        let (unchanged, changed) = (libm::exp(-ln_scale), self.odds.iter().sum::<f64>());
        let support = ln_scale + libm::log(unchanged + changed);
        if changed <= unchanged {
            return support;
        }
        let mut below = 0.0;
        let is_median = |odds: &f64| {
            below += odds;
            below >= changed / 2.0
        };
        let (before, after) =
            stretch.split_at(1 + self.odds.iter().position(is_median).unwrap_or(0));
        let mean = |part| (self.prior + Counts::total(part)).mean();
        let point = ChangePoint {
            epoch: first + before.len(),
            probability: changed / (unchanged + changed),
            is_rise: mean(after) > mean(before),
        };
        let support_before = self.split(before, first, points);
        points.push(point);
        support + support_before + self.split(after, point.epoch, points)
    }

    /// Sets the odds of each change against none. They are divided by a scale, so as not to
    /// overflow, whose logarithm is returned.
    fn weigh(&mut self, stretch: &[Counts], first: usize) -> f64 {
        let likelihood = self.likelihood;
        let ln_normalizer = |data| likelihood.ln_normalizer(self.prior + likelihood.clamp(data));
        let whole = Counts::total(stretch);
        let unsplit = ln_normalizer(whole) + ln_normalizer(Counts::default());
        let (mut before, mut ln_factor) = (Counts::default(), 0.0);
        self.odds.clear();
        for counts in &stretch[..stretch.len() - 1] {
            if !counts.is_empty() {
                before += *counts;
                ln_factor = ln_normalizer(before) + ln_normalizer(whole - before) - unsplit;
            }
            self.odds.push(ln_factor);
        }
        let ln_scale = self.odds.iter().copied().fold(0.0, f64::max);
        for (odds, hazard) in self.odds.iter_mut().zip(&self.hazards[first + 1..]) {
            *odds = hazard.max(1e-12) * libm::exp(*odds - ln_scale);
        }
        ln_scale
    }
}

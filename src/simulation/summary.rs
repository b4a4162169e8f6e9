//! Many runs of one policy, on all cores.

use rayon::prelude::*;
use serde::Serialize;

use super::run::{Outcome, run};
use super::{Plan, Snapshot};
use crate::bandit::{Invalid, Policy};

/// Outcomes are summed in order, this many at a time: the result is the same on any number of
/// cores, and memory stays small.
const RUNS_AT_ONCE: u64 = 1024;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Summary {
    pub policy: Policy,
    pub regret_mean: f64,
    pub regret_se: f64,
    pub regret_p95: f64,
    pub reward_mean: f64,
    /// The mean for each arm, in the scenario's order. Drawn rates are ordered from the largest.
    pub pulls: Vec<f64>,
    /// Decisions made, and the mean regret by then.
    #[serde(skip)]
    pub curve: Vec<(f64, f64)>,
    /// Of a single run.
    #[serde(skip)]
    pub snapshots: Vec<Snapshot>,
}

impl Plan {
    /// Plays `policy` for `runs` runs, and tells `progress` of the decisions as they are made. The
    /// same `seed` gives every policy the same instances.
    pub fn simulate(
        &self,
        policy: Policy,
        runs: u64,
        seed: u64,
        progress: impl Fn(u64) + Sync,
    ) -> Result<Summary, Invalid> {
        let parts: &[u64] = if runs == 1 { &[100, 20, 4, 1] } else { &[] };
        let looks: Vec<u64> = parts.iter().map(|part| self.decisions.div_ceil(*part)).collect();
        let mut summary = Summary { policy, ..Summary::default() };
        let mut regrets = Vec::new();
        for first in (0..runs).step_by(RUNS_AT_ONCE as usize) {
            let play = |number| run(self, policy, seed, number, &looks, &progress);
            let numbers = (first..runs.min(first + RUNS_AT_ONCE)).into_par_iter();
            for outcome in numbers.map(play).collect::<Result<Vec<_>, _>>()? {
                regrets.push(outcome.regret);
                summary.add(outcome, runs as f64);
            }
        }
        summary.describe(regrets);
        Ok(summary)
    }
}

impl Summary {
    fn add(&mut self, outcome: Outcome, runs: f64) {
        self.reward_mean += outcome.reward / runs;
        self.pulls.resize(self.pulls.len().max(outcome.pulls.len()), 0.0);
        for (mean, pulls) in self.pulls.iter_mut().zip(outcome.pulls) {
            *mean += pulls as f64 / runs;
        }
        self.curve.resize(outcome.curve.len(), (0.0, 0.0));
        for (mean, (decisions, regret)) in self.curve.iter_mut().zip(outcome.curve) {
            *mean = (decisions as f64, mean.1 + regret / runs);
        }
        self.snapshots = outcome.snapshots;
    }

    fn describe(&mut self, mut regrets: Vec<f64>) {
        let runs = regrets.len() as f64;
        regrets.sort_by(f64::total_cmp);
        self.regret_mean = regrets.iter().sum::<f64>() / runs;
        let spread: f64 = regrets.iter().map(|regret| (regret - self.regret_mean).powi(2)).sum();
        self.regret_se = (spread / (runs - 1.0).max(1.0) / runs).sqrt();
        let rank = (0.95 * runs).ceil() as usize;
        self.regret_p95 = regrets.get(rank.saturating_sub(1)).copied().unwrap_or_default();
    }
}

//! A level that moves all arms together, as the time of day does.
//!
//! Without it each dip would look like the leader failing, and an arm tried at a good hour would
//! look good. A Kalman smoother finds the level.

use super::counts::{Counts, Law};
use super::table::Table;

/// The level persists for one of these shares of all the trials.
const MEMORIES: [f64; 5] = [0.5, 0.1, 0.02, 0.004, 0.0008];
/// What it costs the support that the level's memory and size are fitted to the same data.
const FITTING_COST: f64 = 2.0;
/// How much of the level's movement within an epoch falls on some arms rather than others.
const UNEVENNESS: f64 = 0.05;

/// The level in each epoch: for a rate, the share by which its rarer outcome is more common than
/// on average; for an amount, a shift.
pub struct Level {
    law: Law,
    /// Whether failures are the rarer outcome.
    is_high: bool,
    path: Vec<f64>,
    /// The variance of the level within each epoch, over that of the epoch's noise.
    hidden: Vec<f64>,
    /// The logarithm of the Bayes factor against a level that stands still.
    pub support: f64,
}

/// How far an epoch's trials lie from their arms' means, and the precision of that.
#[derive(Clone, Copy, Default)]
struct Residual {
    weighted: f64,
    precision: f64,
}

impl Level {
    /// `None` unless the level seems to move.
    pub fn find(table: &Table, prior: Counts) -> Option<Level> {
        let law = table.law;
        let is_high = law == Law::Rate && prior.mean() > 0.5;
        let mut level = Level {
            law,
            is_high,
            path: vec![0.0; table.sizes.len()],
            hidden: Vec::new(),
            support: 0.0,
        };
        // An arm's mean depends on the level when it was tried, and the level on the means.
        for _ in 0..2 {
            let residuals = level.residuals(table, prior);
            let walk = |share: f64| Walk::filter(&residuals, &table.sizes, share * table.total());
            let walks = MEMORIES.map(walk).into_iter();
            let best = walks.max_by(|a, b| a.support.total_cmp(&b.support))?;
            level.support = best.support - FITTING_COST;
            if level.support <= 0.0 {
                return None;
            }
            level.hidden = best
                .steps
                .iter()
                .zip(&residuals)
                .map(|(step, it)| step.hidden * it.precision)
                .collect();
            level.path = best.smooth();
        }
        Some(level)
    }

    /// The table as it would be had the level always been what it is now.
    pub fn remove(&self, table: &Table) -> Table {
        let now = self.path.last().copied().unwrap_or_default();
        table.map(|epoch, counts| {
            // An arm with part of an epoch's trials may have had them all at a good or a bad hour.
            let share = (counts.trials / table.sizes[epoch].max(1e-9)).clamp(0.0, 1.0);
            let trust =
                1.0 / (1.0 + UNEVENNESS * self.hidden[epoch] * share * (1.0 - share).powi(2));
            let Counts { trials, sum } = self.restate(counts, self.path[epoch], now);
            Counts { trials: trust * trials, sum: trust * sum }
        })
    }

    /// What counts made at level `from` say about the mean at level `to`.
    fn restate(&self, Counts { trials, sum }: Counts, from: f64, to: f64) -> Counts {
        if self.law == Law::Amount {
            return Counts { trials, sum: sum + trials * (to - from) };
        }
        let exposure = trials * (1.0 + from).max(0.05) / (1.0 + to).max(0.05);
        Counts { trials: exposure, sum: if self.is_high { exposure - (trials - sum) } else { sum } }
    }

    fn residuals(&self, table: &Table, prior: Counts) -> Vec<Residual> {
        let mut residuals = vec![Residual::default(); self.path.len()];
        for row in table.rows() {
            let restated = row.iter().zip(&self.path).map(|(c, at)| self.restate(*c, *at, 0.0));
            let mean = (prior + self.law.possible(restated.sum())).mean();
            let slope = match (self.law, self.is_high) {
                (Law::Amount, _) => 1.0,
                (Law::Rate, false) => mean,
                (Law::Rate, true) => mean - 1.0,
            };
            let gain = slope / self.law.variance(mean);
            for (residual, counts) in residuals.iter_mut().zip(row) {
                residual.weighted += gain * (counts.sum - counts.trials * mean);
                residual.precision += gain * slope * counts.trials;
            }
        }
        residuals
    }
}

/// The level filtered as a process that wanders and comes back (Ornstein-Uhlenbeck).
struct Walk {
    steps: Vec<Step>,
    /// The logarithm of the Bayes factor against a level of zero.
    support: f64,
}

/// The level in one epoch is `scale` times a state whose variance is 1 before any data.
#[derive(Clone, Copy)]
struct Step {
    scale: f64,
    /// The variance that is averaged away within the epoch.
    hidden: f64,
    /// The correlation with the state before.
    persistence: f64,
    state: f64,
    variance: f64,
}

impl Walk {
    /// `memory` is the number of trials over which the level persists.
    fn filter(residuals: &[Residual], sizes: &[f64], memory: f64) -> Walk {
        // A long epoch averages the ups and downs away, and those of a cycle faster still.
        let visible = |size: f64| 1.0 / (1.0 + size / memory / 2.0 + (size / memory).powi(2));
        let (mut squares, mut precision) = (0.0, 1e-9);
        for (residual, &size) in residuals.iter().zip(sizes).filter(|(it, _)| it.precision > 1e-9) {
            squares += residual.weighted.powi(2) / residual.precision;
            precision += residual.precision * visible(size);
        }
        let mut walk = Walk { steps: Vec::with_capacity(sizes.len()), support: 0.0 };
        let (mut state, mut variance, mut last_size) = (0.0, 1.0, 0.0);
        for (residual, &size) in residuals.iter().zip(sizes) {
            let scale = (squares / precision * visible(size)).sqrt();
            let persistence = 1.0 / (1.0 + (last_size + size) / 2.0 / memory);
            let before = (state * persistence, 1.0 + persistence.powi(2) * (variance - 1.0));
            variance = 1.0 / (1.0 / before.1 + residual.precision * scale * scale);
            state = variance * (before.0 / before.1 + residual.weighted * scale);
            let fit = state * state / variance - before.0 * before.0 / before.1;
            walk.support += 0.5 * (fit + libm::log(variance / before.1));
            walk.steps.push(Step {
                scale,
                persistence,
                state,
                variance,
                hidden: squares / precision - scale * scale,
            });
            last_size = size;
        }
        walk
    }

    /// The level in each epoch given all of them (Rauch, Tung and Striebel 1965).
    fn smooth(mut self) -> Vec<f64> {
        for epoch in (1..self.steps.len()).rev() {
            let Step { persistence, state: next, .. } = self.steps[epoch];
            let Step { state, variance, .. } = &mut self.steps[epoch - 1];
            let gain = *variance * persistence / (1.0 + persistence.powi(2) * (*variance - 1.0));
            *state += gain * (next - persistence * *state);
        }
        self.steps.iter().map(|step| step.scale * step.state).collect()
    }
}

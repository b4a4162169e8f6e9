//! A level that moves all arms together, as the time of day does.
//!
//! Without it each dip would look like the leader failing, and an arm tried at a good hour would
//! look good. By the time that a level is beyond doubt it has done that harm, so it is taken out
//! as far as it is likely.

use super::counts::{Counts, Law};
use super::table::Table;
use super::walk::{Residual, Walk};

/// The level persists for one of these shares of all the trials.
const MEMORIES: [f64; 5] = [0.5, 0.1, 0.02, 0.004, 0.0008];
/// A usual level moves by this many of the prior's deviations: for a low rate, by a quarter.
const SWING: f64 = 0.6;
/// The logarithm of the odds against such a level, before any data…
const USUAL_COST: f64 = 1.5;
/// …and against one whose size is fitted to the data.
const FITTING_COST: f64 = 12.0;
/// Below these log odds the level is not worth taking out.
const STILL: f64 = -3.0;
/// Above these, it is worth the regret that guarding against it costs.
const SURE: f64 = 4.0;
/// How much of the level's movement within an epoch falls on some arms rather than others.
const UNEVENNESS: f64 = 0.05;
/// The most that one trial says about the level. A rate near 1 among low ones has next to no
/// noise, and would drown out all other arms.
const MOST_GAIN: f64 = 10.0;

/// The level in each epoch: for a rate, the share by which its rarer outcome is more common than
/// on average; for an amount, a shift.
pub struct Level {
    law: Law,
    /// Whether failures are the rarer outcome.
    is_high: bool,
    path: Vec<f64>,
    /// The variance of the level within each epoch, over that of the epoch's noise.
    hidden: Vec<f64>,
    /// The logarithm of the odds that it moves.
    ln_odds: f64,
}

impl Level {
    /// `None` if the level seems to stand still.
    pub fn find(table: &Table, prior: Counts) -> Option<Level> {
        let (law, sizes) = (table.law, &table.sizes);
        let is_high = law == Law::Rate && prior.mean() > 0.5;
        let path = vec![0.0; sizes.len()];
        let mut level = Level { law, is_high, path, hidden: Vec::new(), ln_odds: 0.0 };
        let usual =
            (SWING / level.slope(prior.mean())).powi(2) * law.variance(prior.mean()) / prior.trials;
        // An arm's mean depends on the level when it was tried, and the level on the means.
        for _ in 0..2 {
            let residuals = level.residuals(table, prior);
            let walks = MEMORIES.into_iter().flat_map(|share| {
                let memory = share * table.total();
                let fitted = Walk::swing(&residuals, sizes, memory);
                [(usual, USUAL_COST), (fitted, FITTING_COST)].map(|(swing, cost)| {
                    let walk = Walk::filter(&residuals, sizes, memory, swing);
                    (walk.support - cost, walk)
                })
            });
            let (ln_odds, walk) = walks.max_by(|a, b| a.0.total_cmp(&b.0))?;
            if ln_odds < STILL {
                return None;
            }
            let chance = logistic(ln_odds);
            level.ln_odds = ln_odds;
            level.hidden = walk.hidden().map(|hidden| chance * hidden).collect();
            level.path = walk.smooth().map(|at| chance * at).collect();
        }
        Some(level)
    }

    /// The logarithm of the Bayes factor against a level that must stand still.
    pub fn support(&self) -> f64 {
        self.ln_odds.max(0.0) + libm::log1p(libm::exp(-self.ln_odds.abs()))
    }

    /// From 0 to 1, how far to guard against the level's moving.
    pub fn unrest(&self) -> f64 {
        logistic(self.ln_odds - SURE)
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
            let slope = self.slope(mean);
            let gain = (slope / self.law.variance(mean)).clamp(-MOST_GAIN, MOST_GAIN);
            for (residual, counts) in residuals.iter_mut().zip(row) {
                residual.weighted += gain * (counts.sum - counts.trials * mean);
                residual.precision += gain * slope * counts.trials;
            }
        }
        residuals
    }

    /// How far a mean moves with the level.
    fn slope(&self, mean: f64) -> f64 {
        match (self.law, self.is_high) {
            (Law::Amount, _) => 1.0,
            (Law::Rate, false) => mean,
            (Law::Rate, true) => mean - 1.0,
        }
    }
}

fn logistic(ln_odds: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-ln_odds))
}

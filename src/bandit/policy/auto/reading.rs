//! What `auto` reads from a tally: one quantity, free of the reward's scale.

use twofloat::TwoFloat;

use super::counts::{Counts, Law};
use crate::bandit::Tally;
use crate::bandit::fit::{Pool, Sums, Weight};

/// An arm's own variance counts as much as the pooled one after this many orders. Orders are
/// skewed, so a few of them understate it.
const ORDERS_TO_TRUST: f64 = 30.0;

#[derive(Debug, Clone)]
pub enum Reading {
    /// Rewards for each decision: conversions, or the orders behind revenue.
    Rewarded,
    /// Passes for each report.
    Passed,
    /// The reported values, as `(value - origin) / unit`. Each arm has its own precision.
    Values { origin: f64, unit: f64, precisions: Vec<f64> },
}

impl Reading {
    /// Scores, signed so that larger is better.
    pub fn scores(arms: &[Sums], pool: &Pool, minimize: bool) -> Reading {
        let precisions = arms.iter().map(|arm| pool.variance / pool.variance_of(arm)).collect();
        let unit = if minimize { -pool.variance.sqrt() } else { pool.variance.sqrt() };
        Reading::Values { origin: pool.mean, unit, precisions }
    }

    /// Order values, as a share above or below the mean order.
    pub fn orders(arms: &[Sums]) -> Reading {
        let sum = |term: &dyn Fn(&Sums) -> f64| arms.iter().map(term).sum::<f64>();
        let mean = sum(&Sums::total) / sum(&Sums::rewards);
        let mean = if mean > 1e-100 && mean.is_finite() { mean } else { 1.0 };
        // An arm's deviations grow with the size of its orders.
        let size = |arm: &Sums| (arm.total().max(0.0) + mean) / (arm.rewards() + 1.0);
        let spread = |arm: &Sums| arm.reported_spread() / size(arm).powi(2);
        let freedom = |arm: &Sums| (arm.rewards() - 1.0).max(0.0);
        let pooled = (sum(&spread) + 1.0) / (sum(&freedom) + 1.0);
        let precision = |arm: &Sums| {
            let variance =
                (spread(arm) + ORDERS_TO_TRUST * pooled) / (freedom(arm) + ORDERS_TO_TRUST);
            // Small orders so far may only mean that the large ones have not come yet.
            (mean / size(arm).max(mean)).powi(2) / variance
        };
        Reading::Values {
            origin: mean,
            unit: mean,
            precisions: arms.iter().map(precision).collect(),
        }
    }

    pub fn law(&self) -> Law {
        match self {
            Reading::Rewarded | Reading::Passed => Law::Rate,
            Reading::Values { .. } => Law::Amount,
        }
    }

    /// The trials that one decision or report of this arm makes.
    pub fn precision(&self, arm: usize) -> f64 {
        match self {
            Reading::Rewarded | Reading::Passed => 1.0,
            Reading::Values { precisions, .. } => precisions[arm],
        }
    }

    pub fn counts(&self, arm: usize, tally: &Tally, weight: Weight) -> Counts {
        let (rewards, discount) = (tally.rewards as f64, weight.discount * self.precision(arm));
        match *self {
            Reading::Rewarded => Counts { trials: weight.trials(tally), sum: discount * rewards },
            Reading::Passed => {
                Counts { trials: discount * rewards, sum: discount * tally.sum.hi() }
            }
            Reading::Values { origin, unit, .. } => {
                let sum = (tally.sum - TwoFloat::new_mul(origin, rewards)).hi() / unit;
                Counts { trials: discount * rewards, sum: discount * sum }
            }
        }
    }
}

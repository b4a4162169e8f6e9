//! What the model reads from a tally: one quantity, free of the reward's scale.

use twofloat::TwoFloat;

use super::counts::{Counts, Likelihood};
use crate::bandit::Tally;
use crate::bandit::fit::{Pool, Sums, Weight};

/// An arm's own variance counts as much as the pooled one after this many orders. Orders are
/// skewed, so a few of them understate it.
const ORDERS_TO_TRUST: f64 = 30.0;

#[derive(Debug, Clone)]
pub enum Quantity {
    /// Rewards for each decision: conversions, or the orders behind revenue.
    RewardRate,
    /// Passes for each report.
    PassRate,
    /// The reported values, each arm's on its own scale.
    Values(Vec<Scale>),
}

/// A value `x` is read as `base + (x - origin) / unit`.
#[derive(Debug, Clone, Copy)]
pub struct Scale {
    pub base: f64,
    pub origin: f64,
    pub unit: f64,
    /// One over the variance of what is read.
    pub precision: f64,
}

impl Quantity {
    /// Scores, in pooled standard deviations from the pooled mean.
    pub fn scores(arms: &[Sums], pool: &Pool) -> Quantity {
        let scale = |arm| Scale {
            base: 0.0,
            origin: pool.mean,
            unit: pool.variance.sqrt(),
            precision: pool.variance / pool.variance_of(arm),
        };
        Quantity::Values(arms.iter().map(scale).collect())
    }

    /// The logarithm of the mean order, by its tangent at the arm's mean order so far. The sums
    /// then stay linear in the orders, as a mean needs.
    pub fn order_sizes(arms: &[Sums]) -> Quantity {
        let sum = |term: &dyn Fn(&Sums) -> f64| arms.iter().map(term).sum::<f64>();
        let mean_or = |total: f64, orders: f64, otherwise| {
            Some(total / orders)
                .filter(|mean| *mean > 1e-100 && mean.is_finite())
                .unwrap_or(otherwise)
        };
        let overall = mean_or(sum(&Sums::total), sum(&Sums::rewards), 1.0);
        let size = |arm: &Sums| mean_or(arm.total(), arm.rewards(), overall);
        // An arm's deviations grow with the size of its orders.
        let spread = |arm: &Sums| arm.reported_spread() / size(arm).powi(2);
        let freedom = |arm: &Sums| (arm.rewards() - 1.0).max(0.0);
        let pooled = (sum(&spread) + 1.0) / (sum(&freedom) + 1.0);
        let scale = |arm: &Sums| {
            let own = (spread(arm) + ORDERS_TO_TRUST * pooled) / (freedom(arm) + ORDERS_TO_TRUST);
            // A small variance so far may only mean that the large orders have not come yet.
            let precision = 1.0 / own.max(pooled);
            Scale {
                base: libm::log(size(arm) / overall),
                origin: size(arm),
                unit: size(arm),
                precision,
            }
        };
        Quantity::Values(arms.iter().map(scale).collect())
    }

    pub fn likelihood(&self) -> Likelihood {
        match self {
            Quantity::RewardRate | Quantity::PassRate => Likelihood::Bernoulli,
            Quantity::Values(_) => Likelihood::Gaussian,
        }
    }

    pub fn scale(&self, arm: usize) -> Scale {
        match self {
            Quantity::Values(scales) => scales[arm],
            _ => Scale { base: 0.0, origin: 0.0, unit: 1.0, precision: 1.0 },
        }
    }

    pub fn counts(&self, arm: usize, tally: &Tally, weight: Weight) -> Counts {
        let rewards = tally.rewards as f64;
        match self {
            Quantity::RewardRate => {
                Counts { trials: weight.trials(tally), sum: weight.discount * rewards }
            }
            Quantity::PassRate => Counts { trials: rewards, sum: tally.sum.hi() } * weight.discount,
            Quantity::Values(_) if tally.rewards == 0 && tally.sum.hi() == 0.0 => Counts::default(),
            Quantity::Values(scales) => {
                let Scale { base, origin, unit, precision } = scales[arm];
                let distance = (tally.sum - TwoFloat::new_mul(origin, rewards)).hi() / unit;
                Counts { trials: rewards, sum: base * rewards + distance }
                    * (weight.discount * precision)
            }
        }
    }
}

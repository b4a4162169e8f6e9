//! A weighted mean of rewards, and its 95% interval.

use serde::Serialize;

use crate::bandit::{Distribution, Posterior, RewardKind};

/// With fewer amounts than this, nothing is known of their spread.
const FEWEST_AMOUNTS: f64 = 10.0;

/// A mean with its interval, or why there is none.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Figure {
    pub mean: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub reason: Option<String>,
}

impl Figure {
    pub(super) fn new(mean: f64, interval: [f64; 2]) -> Figure {
        Figure { mean: Some(mean), interval: Some(interval), reason: None }
    }

    pub(super) fn none(reason: impl Into<String>) -> Figure {
        Figure { mean: None, interval: None, reason: Some(reason.into()) }
    }
}

/// Weights, and how many equal ones they are worth (Kish 1965).
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Weights {
    pub sum: f64,
    pub squares: f64,
}

impl Weights {
    pub fn add(&mut self, weight: f64) {
        self.sum += weight;
        self.squares += weight * weight;
    }

    pub fn effective_rows(self) -> f64 {
        if self.squares > 0.0 { self.sum * self.sum / self.squares } else { 0.0 }
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Mean {
    /// The first reward. The sums are of the distances `d` from it, so that large values keep their digits.
    origin: Option<f64>,
    weights: Weights,
    nonzero: Weights,
    /// Σ w·d; then Σ w²·dᵏ for k of 1 and 2; then Σ w³·dᵏ for k from 0 to 3.
    first: f64,
    second: [f64; 2],
    third: [f64; 4],
}

impl Mean {
    pub fn add(&mut self, reward: f64, weight: f64) {
        let d = reward - *self.origin.get_or_insert(reward);
        self.weights.add(weight);
        if reward != 0.0 {
            self.nonzero.add(weight);
        }
        self.first += weight * d;
        let (square, cube) = (weight * weight, weight * weight * weight);
        self.second.iter_mut().zip([d, d * d]).for_each(|(sum, it)| *sum += square * it);
        let powers = [1.0, d, d * d, d * d * d];
        self.third.iter_mut().zip(powers).for_each(|(sum, it)| *sum += cube * it);
    }

    /// Hájek's estimate: it divides by the weights, and not by the number of rows.
    pub fn value(&self) -> Option<f64> {
        Some(self.origin? + self.first / self.weights.sum)
    }

    pub fn figure(&self, kind: RewardKind) -> Figure {
        let Some(mean) = self.value() else { return Figure::none("it has no trial") };
        let Mean { weights, second: [s1, s2], third: [t0, t1, t2, t3], .. } = *self;
        let m = self.first / weights.sum;
        let spread = (s2 - 2.0 * m * s1 + m * m * weights.squares).max(0.0);
        let error = spread.sqrt() / weights.sum;
        if kind.is_binary() {
            let rate = (self.nonzero.sum / weights.sum).min(1.0);
            return Figure::new(rate, rate_interval(rate, error, weights.effective_rows()));
        }
        let amounts = if kind == RewardKind::Revenue { self.nonzero } else { weights };
        let amounts = amounts.effective_rows();
        if amounts.round() < FEWEST_AMOUNTS {
            let what = if kind == RewardKind::Revenue { "orders" } else { "scores" };
            return Figure::none(format!("it has too few {what}"));
        }
        let skew = (t3 - 3.0 * m * t2 + 3.0 * m * m * t1 - m * m * m * t0) / spread.powf(1.5);
        let [low, high] = skewed_reach(skew, amounts).map(|reach| mean + error * reach);
        Figure::new(mean, [if kind == RewardKind::Revenue { low.max(0.0) } else { low }, high])
    }
}

/// Clopper and Pearson's interval, for as many trials as the weighted ones are worth (Korn and
/// Graubard 1998).
fn rate_interval(rate: f64, error: f64, effective_rows: f64) -> [f64; 2] {
    let by_error = if error > 0.0 { rate * (1.0 - rate) / (error * error) } else { f64::INFINITY };
    let trials = effective_rows.min(by_error).max(1.0);
    let (successes, failures) = (rate * trials, (1.0 - rate) * trials);
    let quantile = |alpha, beta, at| Distribution::of(Posterior::Beta { alpha, beta }).quantile(at);
    [
        if rate > 0.0 { quantile(successes, failures + 1.0, 0.025) } else { 0.0 },
        if rate < 1.0 { quantile(successes + 1.0, failures, 0.975) } else { 1.0 },
    ]
}

/// The ends of an interval in standard errors, for a mean that has this skew. Hall's (1992)
/// transformation lengthens the side of the long tail. The other side stays as Student's.
fn skewed_reach(skew: f64, amounts: f64) -> [f64; 2] {
    let t = student_reach(amounts - 1.0);
    if !skew.is_finite() || skew.abs() < 1e-6 {
        return [-t, t];
    }
    let reach = |x: f64| -3.0 / skew * ((1.0 + skew * (x - skew / 6.0)).cbrt() - 1.0);
    [reach(t).min(-t), reach(-t).max(t)]
}

/// Half of a 95% interval, in standard errors that were themselves estimated.
pub(super) fn student_reach(freedom: f64) -> f64 {
    Distribution::of(Posterior::Student { mean: 0.0, scale: 1.0, freedom }).quantile(0.975)
}

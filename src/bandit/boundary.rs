//! How far a sum of fair bets may stray, for someone who may stop at any look.

use super::{RewardKind, Tally};

/// The curve that a martingale of this `variance` ever crosses upward with the chance `error_rate`:
/// a normal mixture (Robbins 1970). It is tightest at some tens of times `mixture`.
pub fn boundary(variance: f64, mixture: f64, error_rate: f64) -> f64 {
    let widened = variance + mixture;
    (widened * (libm::log(widened / mixture) - 2.0 * libm::log(2.0 * error_rate))).sqrt()
}

/// What frees the curve of the reward's scale. A fair coin's variance is a quarter of its range.
pub fn typical_square(total: &Tally, kind: RewardKind) -> f64 {
    let rewards = total.rewards.max(1) as f64;
    let square = match kind {
        RewardKind::Conversion | RewardKind::PassFail => 1.0,
        RewardKind::Revenue => total.squares.hi() / rewards,
        RewardKind::Score => 4.0 * total.spread(rewards) / rewards,
    };
    if square > 0.0 { square } else { 1.0 }
}

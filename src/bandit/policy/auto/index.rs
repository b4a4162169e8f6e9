//! The index: what an arm is worth, counting what serving it would teach.
//!
//! Thompson sampling explores by chance alone, so half of its draws for an uncertain arm are too
//! low to learn anything and a few are far too high. An index is a bonus that an arm can count on.

use crate::bandit::RewardKind;
use crate::bandit::model::Belief;

/// Nobody says how long an experiment will run. The longer it has run, the longer it is taken to
/// go on: after `n` units of information, for `HORIZON × n ^ HORIZON_POWER + LEAST_HORIZON`. A unit
/// is a trial times its variance, which for a low rate is one reward.
const HORIZON: f64 = 1.2;
const HORIZON_POWER: f64 = 1.28;
const LEAST_HORIZON: f64 = 800.0;
/// Where arms come and go, as in a feed, the first term is up to this many times shorter.
const TURNOVER: f64 = 100.0;
/// An arm's part of that falls with this power of their number: among many arms, less is lost by
/// overlooking one.
const CROWDING: f64 = 0.85;
/// How slowly [`bonus_multiplier`] starts, so that a race between close arms comes to an end.
const RESERVE: f64 = 3.2;
/// In the second-order term, an arm that rests on its prior alone gets this many deviations more,
/// so that a catalogue is looked through.
const OPTIMISM: f64 = 0.8;
/// The weight of the second-order term where a posterior has its long tail on the good side. It
/// lets an arm survive a bad start.
const LONG_TAIL: f64 = 1.2;
/// The same on the short side. It keeps the index of a rate near 1 below 1.
const SHORT_TAIL: f64 = 1.0;

/// The trials over which each arm can repay what is spent on it.
///
/// `trials` is those of all the `arms` so far, and `variance` that of one. `removed_share` is the
/// part of all decisions that went to arms which have since been removed.
pub fn horizon(trials: f64, variance: f64, arms: usize, removed_share: f64) -> f64 {
    let information = HORIZON * libm::pow(trials * variance, HORIZON_POWER)
        / (1.0 + TURNOVER * removed_share.powi(2))
        + LEAST_HORIZON;
    information / variance / libm::pow((arms as f64 - 1.0).max(1.0), CROWDING)
}

/// How much better than its mean an arm is taken to be. `sign` is -1 where lower is better.
///
/// The share `drawn` of the first-order term is left out, as a random draw stands in for it.
pub fn bonus(belief: Belief, horizon: f64, kind: RewardKind, sign: f64, drawn: f64) -> f64 {
    let Belief { mean, deviation, trials, prior_trials, .. } = belief;
    let multiplier = bonus_multiplier(horizon / trials);
    // How fast the logarithm of the variance grows with the mean.
    let slope = match kind {
        RewardKind::Conversion | RewardKind::PassFail => {
            (1.0 - 2.0 * mean) / (mean * (1.0 - mean)).max(1e-300)
        }
        RewardKind::Revenue => 1.0 / mean,
        RewardKind::Score => 0.0,
    };
    let (skew, normal_bonus) = (sign * slope * deviation, (1.0 - drawn) * multiplier * deviation);
    if skew > 0.0 {
        let optimism = OPTIMISM * (prior_trials / trials).sqrt();
        normal_bonus + LONG_TAIL * skew * deviation * (multiplier + optimism).powi(2)
    } else {
        normal_bonus / (1.0 - SHORT_TAIL * skew * multiplier)
    }
}

/// How many deviations above its mean an arm is worth, if it has `ratio` times as many trials to
/// gain from as it has had. Like the Gittins index, it is 0 at 0 and grows as √(2 ln ratio).
pub fn bonus_multiplier(ratio: f64) -> f64 {
    (2.0 * libm::log(1.0 + ratio) + RESERVE.powi(2)).sqrt() - RESERVE
}

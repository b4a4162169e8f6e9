//! The [`Model`] as an operator is told it: a posterior for each arm, with no bonus.

use std::time::Duration;

use super::comparison::MergeBias;
use super::fit::{
    Corrections, FitInput, Pool, Sums, Trials, with_missing_rewards, with_refunds_to_come,
};
use super::model::{Change, Counts, Effects, FEWEST_POOLED_ARMS, Model, Shortfall};
use super::{Cell, Evidence, Experiment, LagBin, Policy, Posterior, RewardKind, Time, limits};

/// Prompt rewards leave the counts plain while fewer than this many are on their way.
const FEW_REWARDS: f64 = 5.0;

#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    /// What the posterior rests on: since the last change, with history, after delay, slot and
    /// discount.
    pub trials: f64,
    /// The successes, orders or scores among those.
    pub rewards: f64,
    pub posterior: Posterior,
    /// The uncertainty that outliers add to all arms' means alike.
    pub common_deviation: f64,
    pub change: Option<Change>,
    pub shortfall: Option<Shortfall>,
    /// The largest value that the estimate sets aside.
    pub outlier: Option<f64>,
    /// How much the mean grows with the effect of a visitor's context.
    pub(super) slope: f64,
}

impl Estimate {
    /// What a loss is a part of. For a rate that is the rarer outcome: at 99.5% passes, what matters
    /// is the failures.
    pub(super) fn at_stake(&self) -> f64 {
        let mean = self.posterior.mean();
        if matches!(self.posterior, Posterior::Beta { .. }) {
            mean.min(1.0 - mean)
        } else {
            mean.abs()
        }
    }
}

/// In the order of the experiment's arms.
pub fn estimate(experiment: &Experiment, evidence: &Evidence, now: Time) -> Vec<Estimate> {
    estimate_with_effects(experiment, evidence, now).0
}

/// Each estimate is over all visitors, whichever the arm has had. The effects are relative to that.
pub(super) fn estimate_with_effects(
    experiment: &Experiment,
    evidence: &Evidence,
    now: Time,
) -> (Vec<Estimate>, Option<Effects>) {
    let (input, settings) = (FitInput::of(experiment), experiment.settings());
    let filled = with_refunds_to_come(with_missing_rewards(evidence, settings, now), now);
    let trials = weigh(&input, &filled, now);
    let model = Model::fit(&trials);
    let is_current = |arm, cell: &Cell| model.change(arm).is_none_or(|it| cell.start >= it.at);
    let sums = trials.sums(is_current);
    let pool = Pool::of(&sums, settings);
    let is_pooled = sums.len() >= FEWEST_POOLED_ARMS;
    let is_history_alone =
        evidence.arms.values().all(|arm| arm.cells.iter().all(|it| it.tally.rewards == 0));
    let estimate = |(arm, sums): (usize, &Sums)| {
        let belief = model.belief(arm);
        let posterior = match settings.reward {
            RewardKind::Conversion | RewardKind::PassFail => {
                let Counts { trials, sum } = model.posterior(arm);
                Posterior::Beta { alpha: sum.max(0.01), beta: (trials - sum).max(0.01) }
            }
            // A finished test's means and variances get the usual t intervals.
            RewardKind::Revenue if !is_pooled && is_history_alone => pool.posterior(sums),
            RewardKind::Revenue => {
                let shape = (belief.mean / belief.deviation).powi(2).clamp(0.05, 1e24);
                Posterior::Gamma { mean: belief.mean, shape }
            }
            RewardKind::Score if !is_pooled && sums.trials() < 1.0 => pool.posterior(sums),
            RewardKind::Score => {
                let freedom = sums.trials().max(3.0);
                let scale = belief.deviation * (1.0 - 2.0 / freedom).sqrt();
                Posterior::Student { mean: belief.mean, scale, freedom }
            }
        };
        let slope = model.slope(belief.mean);
        let doubt =
            model.effects.as_ref().map_or(0.0, |effects| slope * slope * effects.variance(arm));
        let posterior = if doubt > 0.0 {
            posterior.like(posterior.mean(), posterior.variance() + doubt)
        } else {
            posterior
        };
        let outliers =
            trials.live(arm).map(|(_, cell, _)| cell).filter(|it| model.is_outlier(arm, it));
        let outliers = outliers.map(|cell| cell.tally.sum.hi() / cell.tally.rewards as f64);
        Estimate {
            trials: sums.trials(),
            rewards: if settings.reward.is_binary() { sums.total() } else { sums.rewards() },
            posterior,
            slope,
            common_deviation: belief.common_deviation,
            change: model.change(arm),
            shortfall: model.shortfall(arm).copied(),
            outlier: outliers.max_by(|a, b| a.abs().total_cmp(&b.abs())),
        }
    };
    let mut estimates: Vec<Estimate> = sums.iter().enumerate().map(estimate).collect();
    correct_for_merges(&mut estimates, experiment, evidence, now);
    (estimates, model.effects)
}

/// Whether all but one reward in a hundred came within a second.
pub(super) fn is_prompt(evidence: &Evidence) -> bool {
    let count = |from| evidence.lags.range(from..).map(|(_, count)| *count as f64).sum::<f64>();
    count(LagBin::of(Duration::from_secs(1))) <= 0.01 * count(LagBin(0))
}

/// Plain counts are the easiest to check, so delay is left out where it makes no difference.
fn weigh<'a>(input: &'a FitInput, evidence: &'a Evidence, now: Time) -> Trials<'a> {
    let with = |delay| Trials::new(input, evidence, Corrections { delay, slots: true }, now);
    let delayed = with(true);
    // Under `auto`, many rewards that are still on their way would read as a change.
    let would_mislead = || {
        let expected = |arm: &Sums| arm.immature() * arm.rewards() / arm.decisions().max(1.0);
        let on_their_way: f64 = delayed.sums(|_, _| true).iter().map(expected).sum();
        input.settings.policy == Policy::Auto
            && on_their_way >= FEW_REWARDS
            && evidence.lags.values().any(|count| *count > 0)
    };
    if is_prompt(evidence) && !would_mislead() { with(false) } else { delayed }
}

/// The level cannot be seen within a bucket. Where the arms' shares moved with it in one that has
/// since merged, as in a ramp during a sale, this takes out the bias that the proof has noted.
///
/// Those notes are on plain totals, so they do not apply once evidence is cut, discounted or set aside.
fn correct_for_merges(
    estimates: &mut [Estimate],
    experiment: &Experiment,
    evidence: &Evidence,
    now: Time,
) {
    let settings = experiment.settings();
    let is_plain = settings.policy == Policy::Split
        && estimates.len() <= limits::COMPARED_ARMS
        && settings.half_life.is_none()
        && estimates.iter().all(|arm| arm.outlier.is_none());
    if !is_plain {
        return;
    }
    // The fit has taken the buckets that are due to merge as merged.
    let mut evidence = evidence.clone();
    evidence.age(settings.reward, now);
    // The fit has no part in a removed arm, which may never have run beside the one in its place.
    evidence.retain_arms(|id, _| experiment.arms().iter().any(|arm| arm.id == id));
    let biases = MergeBias::by_arm(&evidence.arms, &evidence.merge_correction, settings.reward);
    for (estimate, arm) in estimates.iter_mut().zip(experiment.arms()) {
        if let Some(bias) = biases.get(&arm.id).filter(|_| estimate.trials > 0.0) {
            let shift = -bias.rewards / estimate.trials;
            estimate.posterior = estimate.posterior.corrected(shift, bias.information_left);
        }
    }
}

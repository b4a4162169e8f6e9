//! What the policy has earned beyond the first arm, as the holdout shows.
//!
//! While the holdout's share stays the same, the two cohorts have the same hours and visitors. So
//! each share's decisions are compared as a whole, and the results are added.

use std::collections::BTreeMap;

use crate::bandit::boundary::{boundary, typical_square};
use crate::bandit::estimate::is_prompt;
use crate::bandit::fit::{Corrections, FitInput, Trials, with_missing_rewards};
use crate::bandit::{ArmEvidence, ArmId, Bucket, Evidence, Experiment, RewardKind, Tally, Time};

/// For each end of the interval.
const ERROR_RATE: f64 = 0.025;
/// In squared typical rewards of the smaller cohort.
const MIXTURE: f64 = 10.0;
/// The newest decisions are taken together until this share of their rewards has come, so that a
/// few early rewards do not stand for very many.
const LEAST_ARRIVED: f64 = 0.3;
/// The share of the gain on its way that is added to the margin. The arms' delays may differ.
const DELAY_MARGIN: f64 = 0.25;

/// In the reward's units. Above 0 is better, also where lower rewards are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Gain {
    pub total: f64,
    /// 95%, however often it is looked at.
    pub interval: [f64; 2],
    /// The part of the total that is still to be reported.
    pub pending: f64,
    /// What the first arm would have earned from the policy's trials.
    pub baseline: f64,
    pub policy_trials: f64,
    pub holdout_trials: f64,
}

impl Gain {
    /// `None` until both cohorts have trials, and there is a reward.
    pub fn of(experiment: &Experiment, evidence: &Evidence, now: Time) -> Option<Gain> {
        if evidence.measures.cohorts.is_empty() {
            return None;
        }
        let (kind, strata) = (experiment.settings().reward, strata(experiment, evidence, now));
        let all: Tally = strata.iter().flat_map(BTreeMap::values).flatten().sum();
        let typical = typical_square(&all, kind);
        let input = FitInput::of(experiment);
        let delay =
            Corrections { delay: kind.silence_is_zero() && !is_prompt(evidence), slots: false };
        let weights = Trials::new(&input, evidence, delay, now).weights;
        let arrived = |start| {
            let age = (now.since(start) + now.since(Bucket::of(start, now).end)) / 2;
            weights.at(age, age, 0).arrived
        };

        let (mut total, mut reported, mut baseline, mut trials) = (0.0, 0.0, 0.0, [0.0; 2]);
        let (mut variance, mut odds) = (0.0, 0.0);
        for stratum in &strata {
            let [policy, holdout] = completed(stratum, arrived, kind);
            if policy.trials <= 0.0 || holdout.trials <= 0.0 {
                continue;
            }
            let ratio = policy.trials / holdout.trials;
            total += policy.sum - ratio * holdout.sum;
            reported += policy.reported - ratio * holdout.reported;
            baseline += ratio * holdout.sum;
            variance +=
                policy.variance(typical, kind) + ratio * ratio * holdout.variance(typical, kind);
            odds += policy.trials * ratio;
            trials = [trials[0] + policy.trials, trials[1] + holdout.trials];
        }
        if trials[0] == 0.0 || all.rewards == 0 {
            return None;
        }
        let mixture = MIXTURE * typical * (odds / trials[0]).max(1.0).powi(2);
        let sign = experiment.settings().sign();
        let (total, pending) = (sign * total, sign * (total - reported));
        let margin = boundary(variance, mixture, ERROR_RATE).hypot(DELAY_MARGIN * pending);
        let [policy_trials, holdout_trials] = trials;
        let interval = [total - margin, total + margin];
        Some(Gain { total, interval, pending, baseline, policy_trials, holdout_trials })
    }
}

/// One share's tallies by the start of their bucket: the policy's, then the holdout's.
type Stratum = BTreeMap<Time, [Tally; 2]>;

fn strata(experiment: &Experiment, evidence: &Evidence, now: Time) -> Vec<Stratum> {
    // As the arms of some evidence, the cohorts get their missing rewards as arms do.
    let cohorts = &evidence.measures.cohorts;
    let arms = (0..).map(ArmId).zip(cohorts.values().cloned()).collect();
    let as_arms = Evidence { arms, lags: evidence.lags.clone(), ..Evidence::default() };
    let filled = with_missing_rewards(&as_arms, experiment.settings(), now);
    let mut strata = BTreeMap::<_, Stratum>::new();
    for (&(share, is_holdout), ArmEvidence { cells, .. }) in
        cohorts.keys().zip(filled.arms.values())
    {
        for cell in cells {
            let bucket = strata.entry(share).or_default().entry(Bucket::of(cell.start, now).start);
            bucket.or_default()[usize::from(is_holdout)] += &cell.tally;
        }
    }
    strata.into_values().collect()
}

/// One cohort in one stratum, with each reward standing also for those that are still to come.
#[derive(Default)]
struct Completed {
    trials: f64,
    sum: f64,
    /// The sum as it has been reported.
    reported: f64,
    plain: Tally,
    /// What the standing in adds to the squares of the rewards, and to their number in a variance.
    more_squares: f64,
    more_rewards: f64,
}

fn completed(stratum: &Stratum, arrived: impl Fn(Time) -> f64, kind: RewardKind) -> [Completed; 2] {
    let mut cohorts = <[Completed; 2]>::default();
    let (mut group, mut decisions, mut matured) = (<[Tally; 2]>::default(), 0.0, 0.0);
    for (older, (start, tallies)) in stratum.iter().enumerate().rev() {
        for (sum, tally) in group.iter_mut().zip(tallies) {
            *sum += tally;
            decisions += tally.decisions as f64;
            matured += tally.decisions as f64 * arrived(*start);
        }
        if matured >= LEAST_ARRIVED * decisions || older == 0 {
            let weight = if matured > 0.0 { (decisions / matured).max(1.0) } else { 1.0 };
            cohorts.iter_mut().zip(&group).for_each(|(cohort, it)| cohort.add(it, weight, kind));
            (group, decisions, matured) = Default::default();
        }
    }
    cohorts
}

impl Completed {
    fn add(&mut self, tally: &Tally, weight: f64, kind: RewardKind) {
        self.plain += tally;
        // A unit whose arm was removed can have a second reward, and is still one trial.
        self.trials =
            if kind.silence_is_zero() { self.plain.decisions } else { self.plain.rewards } as f64;
        self.reported = self.plain.sum.hi();
        self.sum += weight * tally.sum.hi();
        self.more_squares += (weight * weight - 1.0) * tally.squares.hi();
        self.more_rewards += (weight * weight - 1.0) * tally.rewards as f64;
    }

    /// Of the sum. A small cohort may not have met a large value yet, so its values are taken to
    /// vary at least as those of both do, whose mean square is `typical`.
    fn variance(&self, typical: f64, kind: RewardKind) -> f64 {
        let own = self.plain.spread(self.trials) + self.more_squares;
        let rewards = self.plain.rewards as f64;
        own.max(match kind {
            RewardKind::Revenue => {
                typical * (rewards * (1.0 - rewards / self.trials) + self.more_rewards)
            }
            RewardKind::Score => rewards * typical / 4.0,
            RewardKind::Conversion | RewardKind::PassFail => 0.0,
        })
    }
}

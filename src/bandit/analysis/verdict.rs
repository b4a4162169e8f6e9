//! Whether to stop.

use super::proof::Proof;
use super::ranking::Ranking;
use crate::bandit::{Experiment, RewardKind};

/// The leader is settled on once serving it is expected to lose less than this part of its mean.
const SETTLED_LOSS: f64 = 0.01;
/// With fewer good outcomes it may lead on its prior alone.
const FEWEST_OUTCOMES: f64 = 5.0;
/// A proof may be from before a change, so it stands only while the arm is this likely to be best.
const STILL_BEST: f64 = 0.95;

/// An arm is a position in the experiment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Collecting,
    /// Little is left to gain by going on. That is no proof that the arm is best.
    Settled(usize),
    /// Proven better than every other enabled arm, over the times when they ran side by side.
    Winner(usize),
}

impl Verdict {
    /// Where the rates have `drifted`, what the arms did side by side may be out of date.
    pub(super) fn of(
        experiment: &Experiment,
        proof: Option<&Proof>,
        ranking: &Ranking,
        drifted: bool,
    ) -> Verdict {
        let (Some(leader), [_, _, ..]) = (ranking.leader, &ranking.contenders[..]) else {
            return Verdict::Collecting;
        };
        let (standing, settings) = (&ranking.arms[leader], experiment.settings());
        let id = |arm: usize| experiment.arms()[arm].id;
        let rivals = || ranking.contenders.iter().filter(|&&arm| arm != leader).map(|&arm| id(arm));
        if let Some(proof) = proof {
            let beats_all = rivals().all(|rival| proof.beats(id(leader), rival));
            if beats_all && standing.prob_best > STILL_BEST {
                return Verdict::Winner(leader);
            }
            // The leader may owe its mean to having had the traffic in good times.
            let is_in_doubt = |rival| {
                !proof.has_compared(id(leader), rival)
                    || (!drifted && proof.is_ahead(rival, id(leader)))
            };
            if rivals().any(is_in_doubt) {
                return Verdict::Collecting;
            }
        }
        let (trials, rewards) = (standing.estimate.trials, standing.estimate.rewards);
        let wants_none = settings.minimize && settings.reward != RewardKind::Score;
        let good_outcomes = if wants_none { trials - rewards } else { rewards };
        if standing.expected_loss < SETTLED_LOSS * standing.estimate.at_stake()
            && good_outcomes >= FEWEST_OUTCOMES
        {
            Verdict::Settled(leader)
        } else {
            Verdict::Collecting
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Verdict::Collecting => "collecting",
            Verdict::Settled(_) => "settled",
            Verdict::Winner(_) => "winner",
        }
    }

    pub fn arm(self) -> Option<usize> {
        match self {
            Verdict::Collecting => None,
            Verdict::Settled(arm) | Verdict::Winner(arm) => Some(arm),
        }
    }
}

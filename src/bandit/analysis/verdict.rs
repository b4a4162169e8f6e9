//! Whether to stop.

use super::proof::Proof;
use super::ranking::Ranking;
use crate::bandit::{ArmEvidence, ArmId, Evidence, Experiment, Policy, Tally, Time};

/// The leader is settled on once serving it is expected to lose less than this part of its mean.
const SETTLED_LOSS: f64 = 0.01;
/// With fewer rewards it may lead on its prior alone.
const FEWEST_REWARDS: f64 = 5.0;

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
    /// `ranking` is of the rates as they are now. Where those have `drifted`, what the arms did
    /// side by side may be out of date.
    pub(super) fn of(
        experiment: &Experiment,
        evidence: &Evidence,
        proof: Option<&Proof>,
        ranking: &Ranking,
        drifted: bool,
    ) -> Verdict {
        let (Some(leader), [_, _, ..]) = (ranking.leader, &ranking.enabled[..]) else {
            return Verdict::Collecting;
        };
        let id = |arm: usize| experiment.arms()[arm].id;
        let rivals = |arm| ranking.enabled.iter().filter(move |&&a| a != arm).map(|&a| id(a));
        if let Some(proof) = proof {
            let beats_all = |arm: &usize| rivals(*arm).all(|rival| proof.beats(id(*arm), rival));
            let winner = ranking.enabled.iter().copied().find(beats_all);
            if let Some(winner) = winner.filter(|winner| !drifted || *winner == leader) {
                return Verdict::Winner(winner);
            }
            // The leader may owe its mean to having had the traffic in good times.
            if !drifted && rivals(leader).any(|rival| proof.is_ahead(rival, id(leader))) {
                return Verdict::Collecting;
            }
        }
        let standing = &ranking.arms[leader];
        let cheap = standing.expected_loss < SETTLED_LOSS * standing.mean.abs();
        let tried = rewards(experiment, evidence, leader) >= FEWEST_REWARDS;
        if cheap && tried && !is_abandoned(experiment, evidence, id(leader)) {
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

/// An arm's successes, or its reported amounts, history included.
fn rewards(experiment: &Experiment, evidence: &Evidence, arm: usize) -> f64 {
    let arm = &experiment.arms()[arm];
    let live = evidence.arms.get(&arm.id).into_iter().flat_map(|arm| &arm.cells);
    let count = |tally: &Tally| match experiment.settings().reward.is_binary() {
        true => tally.sum.hi(),
        false => tally.rewards as f64,
    };
    live.map(|cell| &cell.tally).chain(experiment.history.get(&arm.name)).map(count).sum()
}

/// Whether `auto`, which follows the rates, has lately served another arm ten times as often.
/// The arm's mean is then of better days.
fn is_abandoned(experiment: &Experiment, evidence: &Evidence, arm: ArmId) -> bool {
    let starts = || evidence.arms.values().flat_map(|arm| &arm.cells).map(|cell| cell.start);
    let Some((first, last)) = starts().min().zip(starts().max()) else { return false };
    let lately = last - last.since(first) / 8..Time(u64::MAX);
    let served = |arm: &ArmEvidence| -> f64 {
        arm.cells_in(&lately).iter().map(|cell| cell.tally.decisions as f64).sum()
    };
    let enabled = experiment.arms().iter().filter(|arm| experiment.is_enabled(arm));
    let most = enabled.filter_map(|arm| evidence.arms.get(&arm.id)).map(served).fold(0.0, f64::max);
    let own = evidence.arms.get(&arm).map_or(0.0, served);
    experiment.settings().policy == Policy::Auto && most > 10.0 * (own + 10.0)
}

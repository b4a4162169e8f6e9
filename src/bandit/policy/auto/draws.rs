//! What a decision under `auto` reads: a narrow normal around each arm's index.

use std::sync::Arc;

use rand::RngExt;

use super::personal::{Adjustment, Personal};
use super::shares::{self, Correction, Score};
use crate::bandit::context::Context;
use crate::bandit::policy::Memo;
use crate::bandit::sampling::{Among, Generator, Normals, Scores, position, positions};

/// The draw's least deviation, as a share of the posterior's. Arms that are level share the traffic.
const WIDTH: f64 = 0.03;
/// The batch correction is half made once an arm's waiting decisions are this share of its trials.
const BATCH_SHARE: f64 = 0.5;
/// An arm's correction is left out while it would be under about a tenth.
const LEAST_LOAD: f64 = 0.1;
/// The largest share of decisions that probes any arm at all.
const MOST_PROBES_IN_ALL: f64 = 0.5;

/// One arm's figures, signed so that larger is better.
#[derive(Debug, Clone, Copy, Default)]
pub struct Valuation {
    pub mean: f64,
    pub bonus: f64,
    /// Of the posterior.
    pub deviation: f64,
    /// The share of that deviation that is drawn at random.
    pub drawn: f64,
    /// What the posterior is worth.
    pub trials: f64,
    /// The share of decisions that go to the arm whatever its index.
    pub probe_share: f64,
    /// How much the mean grows with the effect of a visitor's context.
    pub slope: f64,
}

#[derive(Debug, Clone)]
pub struct Draws {
    normals: Normals,
    arms: Vec<ArmDraw>,
    probe_share: f64,
    /// With context: what it does to the arms, and their figures over all visitors.
    personal: Option<(Arc<Personal>, Vec<Valuation>)>,
}

#[derive(Debug, Clone, Copy, Default)]
struct ArmDraw {
    deviation: f32,
    trials: f32,
    probe_share: f32,
}

impl Draws {
    pub fn new(arms: usize) -> Draws {
        Draws {
            normals: Normals::new(arms),
            arms: vec![ArmDraw::default(); arms],
            probe_share: 0.0,
            personal: None,
        }
    }

    /// Takes in what is known of an arm, and returns its mean. When `personal` is new, all the arms
    /// must be learned again.
    pub fn learn(&mut self, arm: usize, score: Valuation, personal: Option<&Arc<Personal>>) -> f64 {
        self.probe_share -= f64::from(self.arms[arm].probe_share);
        self.set(arm, &score);
        self.probe_share += f64::from(self.arms[arm].probe_share);
        let mut valuations = self.personal.take().map(|(_, it)| it).unwrap_or_default();
        self.personal = personal.map(|personal| {
            valuations.resize(self.arms.len(), Valuation::default());
            valuations[arm] = score;
            (personal.clone(), valuations)
        });
        score.mean
    }

    /// Whether the arms' figures differ from one visitor to the next.
    pub fn is_personal(&self) -> bool {
        self.personal.is_some()
    }

    /// Makes these the draws of `all` for one visitor, over the arms of `among` alone. It leaves those
    /// arms' means in `means`.
    pub fn personalise(
        &mut self,
        all: &Draws,
        context: &Context,
        among: Among,
        means: &mut Vec<f64>,
        adjustments: &mut Vec<Adjustment>,
    ) {
        let Some((personal, valuations)) = &all.personal else { return };
        personal.look_up(context, among, valuations.len(), adjustments);
        self.normals.resize(adjustments.len());
        self.arms.resize(adjustments.len(), ArmDraw::default());
        self.probe_share = all.probe_share;
        means.clear();
        for (index, adjustment) in adjustments.iter().enumerate() {
            let valuation = personal.adjust(&valuations[position(among, index)], *adjustment);
            self.set(index, &valuation);
            means.push(valuation.mean);
        }
    }

    pub fn score(&self, among: Among, rng: &mut Generator, scores: &mut Scores) {
        self.normals.draw(among, rng, scores);
        let mut pointer = rng.random::<f64>() * self.probe_excess();
        if pointer < self.probe_share {
            let is_probed = |arm: usize| {
                pointer -= f64::from(self.arms[arm].probe_share);
                pointer < 0.0
            };
            if let Some(index) = positions(among, self.arms.len()).position(is_probed) {
                scores.values()[index] = f64::INFINITY;
            }
        }
    }

    /// A narrow draw would give one uncertain arm a whole batch. So an arm that has had many
    /// decisions since the last refresh has its score moved, by as many as it has had, towards one
    /// deviation below its mean. Scores only fall, so this is skipped unless it would touch one of
    /// the `winners`. It returns whether it was made.
    pub fn correct_for_batch(
        &self,
        winners: &[usize],
        among: Among,
        means: &[f64],
        waiting: impl Fn(usize) -> u64,
        scores: &mut Scores,
    ) -> bool {
        let correction = |arm| self.correction(arm, means[arm], waiting(arm));
        let is_due = winners.iter().any(|&index| correction(position(among, index)).is_some());
        if is_due {
            for (score, arm) in scores.values().iter_mut().zip(positions(among, means.len())) {
                *score = correction(arm).map_or(*score, |it| it.apply(*score));
            }
        }
        is_due
    }

    /// Each arm's chance of the largest score, after the batch correction.
    pub fn shares(
        &self,
        among: Among,
        means: &[f64],
        waiting: impl Fn(usize) -> u64,
        memo: &mut Memo,
    ) -> Vec<f64> {
        let arms = positions(among, means.len());
        let score = |arm| {
            let correction = self.correction(arm, means[arm], waiting(arm));
            Score::new(self.normals.get(arm), correction.unwrap_or(Correction::NONE))
        };
        let mut shares = shares::of(&arms.clone().map(score).collect::<Vec<_>>(), memo);
        let probes = arms.map(|arm| f64::from(self.arms[arm].probe_share) / self.probe_excess());
        let drawn = 1.0 - probes.clone().sum::<f64>();
        shares.iter_mut().zip(probes).for_each(|(share, probed)| *share = probed + drawn * *share);
        shares
    }

    fn set(&mut self, arm: usize, score: &Valuation) {
        let Valuation { mean, bonus, deviation, trials, drawn, probe_share, .. } = *score;
        self.normals.set(arm, mean + bonus, (WIDTH + drawn) * deviation);
        self.arms[arm] = ArmDraw {
            deviation: deviation as f32,
            trials: trials.max(1e-3) as f32,
            probe_share: probe_share as f32,
        };
    }

    fn correction(&self, arm: usize, mean: f64, waiting: u64) -> Option<Correction> {
        let ArmDraw { deviation, trials, .. } = self.arms[arm];
        let load = waiting as f64 / (BATCH_SHARE * f64::from(trials));
        (load > LEAST_LOAD)
            .then(|| Correction { cautious: mean - f64::from(deviation), kept: 1.0 / (1.0 + load) })
    }

    /// What each arm's probes are divided by, so that all of them stay within their limit.
    fn probe_excess(&self) -> f64 {
        (self.probe_share / MOST_PROBES_IN_ALL).max(1.0)
    }
}

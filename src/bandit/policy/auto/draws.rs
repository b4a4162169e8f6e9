//! What a decision under `auto` reads: one normal for each arm.

use super::Auto;
use crate::bandit::fit::Sums;
use crate::bandit::policy::{position, positions};
use crate::bandit::sampling::{Among, Generator, Normals, Scores};

/// An arm's hope is halved once this share of its trials has been served on top, unseen.
const PATIENCE: f64 = 0.5;

#[derive(Debug, Clone)]
pub struct Draws {
    normals: Normals,
    patience: Vec<f32>,
}

impl Draws {
    pub fn new(arms: usize) -> Draws {
        Draws { normals: Normals::new(arms), patience: vec![1.0; arms] }
    }

    pub fn learn(&mut self, arm: usize, sums: &Sums, auto: &Auto) -> f64 {
        let hope = auto.hope(arm, sums);
        self.normals.set(arm, hope.mean + hope.bonus, hope.width);
        self.patience[arm] = (PATIENCE * hope.trials).max(1e-3) as f32;
        hope.mean
    }

    pub fn score(&self, among: Among, rng: &mut Generator, scores: &mut Scores) {
        self.normals.draw(among, rng, scores);
    }

    /// A narrow draw would give one hopeful arm a whole batch. So if one of the `winners` has had
    /// many decisions since the last refresh, this moves each score towards its mean by as much as
    /// those would have, and returns true.
    pub fn temper(
        &self,
        winners: &[usize],
        among: Among,
        means: &[f64],
        waiting: impl Fn(usize) -> u64,
        scores: &mut Scores,
    ) -> bool {
        let spent = |arm: usize| waiting(arm) as f64 / f64::from(self.patience[arm]);
        let is_due = winners.iter().any(|&index| spent(position(among, index)) > 0.1);
        if is_due {
            for (score, arm) in scores.values().iter_mut().zip(positions(among, means.len())) {
                *score = means[arm] + (*score - means[arm]) / (1.0 + spent(arm));
            }
        }
        is_due
    }
}

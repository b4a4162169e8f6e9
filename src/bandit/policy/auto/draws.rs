//! What a decision under `auto` reads: a narrow normal around each arm's index.

use rand::RngExt;

use crate::bandit::sampling::{Among, Generator, Normals, Scores, position, positions};

/// The draw's least deviation, as a share of the posterior's. Arms that are level share the traffic.
const WIDTH: f64 = 0.03;
/// The batch correction is half made once an arm's waiting decisions are this share of its trials.
const BATCH_SHARE: f64 = 0.5;
/// The largest share of decisions that probes any arm at all.
const MOST_PROBES_IN_ALL: f64 = 0.5;

/// One arm's figures, signed so that larger is better.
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
}

#[derive(Debug, Clone)]
pub struct Draws {
    normals: Normals,
    arms: Vec<ArmDraw>,
    probe_share: f64,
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
        }
    }

    /// Takes in what is known of an arm, and returns its mean.
    pub fn learn(&mut self, arm: usize, score: Valuation) -> f64 {
        let Valuation { mean, bonus, deviation, trials, drawn, probe_share } = score;
        let width = (WIDTH + drawn) * deviation;
        self.normals.set(arm, mean + bonus, width);
        let new = ArmDraw {
            deviation: deviation as f32,
            trials: trials.max(1e-3) as f32,
            probe_share: probe_share as f32,
        };
        let old = std::mem::replace(&mut self.arms[arm], new);
        self.probe_share += f64::from(new.probe_share) - f64::from(old.probe_share);
        mean
    }

    pub fn score(&self, among: Among, rng: &mut Generator, scores: &mut Scores) {
        self.normals.draw(among, rng, scores);
        let mut pointer = rng.random::<f64>() * (self.probe_share / MOST_PROBES_IN_ALL).max(1.0);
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

    /// A narrow draw would give one uncertain arm a whole batch. So if one of the `winners` has had
    /// many decisions since the last refresh, this moves each arm's score, by as many as it has had,
    /// towards one deviation below its mean. It returns whether it did.
    pub fn correct_for_batch(
        &self,
        winners: &[usize],
        among: Among,
        means: &[f64],
        waiting: impl Fn(usize) -> u64,
        scores: &mut Scores,
    ) -> bool {
        let load =
            |arm: usize| waiting(arm) as f64 / (BATCH_SHARE * f64::from(self.arms[arm].trials));
        // A small correction is not worth a second pass over the arms.
        let is_due = winners.iter().any(|&index| load(position(among, index)) > 0.1);
        if is_due {
            for (score, arm) in scores.values().iter_mut().zip(positions(among, means.len())) {
                let cautious = means[arm] - f64::from(self.arms[arm].deviation);
                *score = cautious + (*score - cautious) / (1.0 + load(arm));
            }
        }
        is_due
    }
}

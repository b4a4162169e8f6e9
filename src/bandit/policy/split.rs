//! A classic A/B test.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::Exp1;

use crate::bandit::sampling::{Among, Generator, Scores, positions};
use crate::bandit::{Arm, ArmId, Assignment};

#[derive(Debug, Clone)]
pub struct Split {
    /// Each arm's id and weight.
    arms: Arc<[(ArmId, f64)]>,
}

impl Split {
    pub fn new(arms: &[Arm]) -> Split {
        Split { arms: arms.iter().map(|arm| (arm.id, arm.weight)).collect() }
    }

    /// A race of exponential clocks, which an arm wins in proportion to its weight.
    pub fn score(&self, among: Among, rng: &mut Generator, scores: &mut Scores) {
        let speed = |arm: usize| self.arms[arm].1 / (rng.sample::<f64, _>(Exp1) + 1e-30);
        scores.set(positions(among, self.arms.len()).map(speed));
    }

    pub fn shares(&self, among: Among) -> impl Iterator<Item = f64> {
        let weights = positions(among, self.arms.len()).map(|arm| self.arms[arm].1);
        let (count, total) = (weights.clone().count() as f64, weights.clone().sum::<f64>());
        weights.map(move |weight| if total > 0.0 { weight / total } else { 1.0 / count })
    }

    /// The position of a unit's arm.
    ///
    /// It is the same race, but each clock is a hash of the unit and the arm's name, so new weights
    /// move as few units as they must: weighted rendezvous hashing (Schindelhauer and Schomaker 2005).
    pub fn assign(&self, unit: &Assignment, among: Among, floor: f64) -> usize {
        let arms = positions(among, self.arms.len());
        let count = arms.clone().count() as f64;
        let time = |id: ArmId, share: f64| {
            let uniform = ((unit.seed(id.0) >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
            -libm::log(uniform) / (floor + (1.0 - floor * count).max(0.0) * share)
        };
        let times = arms.zip(self.shares(among)).map(|(arm, it)| (time(self.arms[arm].0, it), arm));
        times.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, arm)| arm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bandit::{Definition, ExperimentId, Options};

    fn assign(weights: [f64; 3]) -> Vec<usize> {
        let options = Options { weights: Some(weights.to_vec()), ..Options::default() };
        let split = Split::new(Definition::new(&["a", "b", "c"], &options).unwrap().arms());
        let unit = |number| Assignment::new(ExperimentId::of("banner"), &format!("user-{number}"));
        (0..20_000).map(|number| split.assign(&unit(number), None, 0.0)).collect()
    }

    #[test]
    fn a_heavier_arm_only_gains_units() {
        let (before, after) = (assign([1.0, 1.0, 2.0]), assign([1.0, 5.0, 2.0]));
        assert!(before.iter().zip(&after).all(|(was, is)| was == is || *is == 1));
        // Four standard errors of a share of 20,000.
        let share = after.iter().filter(|arm| **arm == 1).count() as f64 / 20_000.0;
        assert!((share - 0.625).abs() < 0.014, "{share}");
    }
}

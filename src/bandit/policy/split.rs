//! A classic A/B test.

use std::sync::Arc;

use rand::{Rng, RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::positions;
use crate::bandit::sampling::Among;
use crate::bandit::{Arm, Chance};

#[derive(Debug, Clone)]
pub struct Split {
    weights: Arc<[f64]>,
}

impl Split {
    pub fn new(arms: &[Arm]) -> Split {
        Split { weights: arms.iter().map(|arm| arm.weight).collect() }
    }

    /// A race of exponential clocks, which an arm wins in proportion to its weight.
    pub fn score(&self, among: Among, chance: &mut Chance) {
        let mut clocks = Xoshiro256PlusPlus::seed_from_u64(chance.next_u64());
        let speed = |arm: usize| self.weights[arm] / (clocks.sample::<f64, _>(Exp1) + 1e-30);
        chance.set_scores(positions(among, self.weights.len()).map(speed));
    }
}

//! Beta draws.

use rand::RngExt;
use rand_distr::Beta;

use super::{Among, Chance, positions};

/// A Beta distribution for each arm.
#[derive(Debug, Clone)]
pub struct Betas(Vec<[f64; 4]>);

impl Betas {
    /// Every arm starts uniform.
    pub fn new(len: usize) -> Self {
        Self(vec![[1.0, 1.0, 0.5, 1.0]; len])
    }

    /// The arm's score is `x ~ Beta(alpha, beta)`.
    pub fn set(&mut self, arm: usize, alpha: f64, beta: f64) {
        self.set_mapped(arm, alpha, beta, alpha / (alpha + beta), 1.0);
    }

    /// The arm's score is `offset + gain * (x - mean)`, with `x ~ Beta(alpha, beta)`.
    pub fn set_mapped(&mut self, arm: usize, alpha: f64, beta: f64, offset: f64, gain: f64) {
        self.0[arm] = [alpha, beta, offset, gain];
    }

    /// Replaces the scores in `chance`.
    pub fn draw(&self, among: Among, chance: &mut Chance) {
        chance.scores.clear();
        chance.scores.extend(positions(among, self.0.len()).map(|arm| {
            let [alpha, beta, offset, gain] = self.0[arm];
            let mean = alpha / (alpha + beta);
            offset + gain * (Beta::new(alpha, beta).map_or(mean, |d| chance.rng.sample(d)) - mean)
        }));
    }
}

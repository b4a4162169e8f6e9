//! Student's t and lognormal draws.

use rand::RngExt;
use rand_distr::StudentT;

use super::{Among, Chance, positions};

/// A shifted and scaled Student's t for each arm.
#[derive(Debug, Clone)]
pub struct Students(Vec<[f64; 3]>);

impl Students {
    /// Every arm starts at exactly zero.
    pub fn new(len: usize) -> Self {
        Self(vec![[0.0, 0.0, 2.0]; len])
    }

    /// The arm's score is `mean + scale * t(freedom)`. Infinite freedom gives a normal.
    pub fn set(&mut self, arm: usize, mean: f64, scale: f64, freedom: f64) {
        self.0[arm] = [mean, scale, freedom.min(1e18)];
    }

    /// Replaces the scores in `chance`.
    pub fn draw(&self, among: Among, chance: &mut Chance) {
        chance.scores.clear();
        chance.scores.extend(positions(among, self.0.len()).map(|arm| {
            let [mean, scale, freedom] = self.0[arm];
            mean + scale * StudentT::new(freedom).map_or(0.0, |d| chance.rng.sample(d))
        }));
    }
}

/// A lognormal factor for each arm.
#[derive(Debug, Clone)]
pub struct LogNormals(Vec<[f64; 2]>);

impl LogNormals {
    /// Every factor starts at exactly one.
    pub fn new(len: usize) -> Self {
        Self(vec![[1.0, 0.0]; len])
    }

    /// The arm's factor is `median * exp(sigma * z)`, with `z` standard normal.
    pub fn set(&mut self, arm: usize, median: f64, sigma: f64) {
        self.0[arm] = [median, sigma];
    }

    /// Multiplies the scores in `chance`, which were drawn `among` the same arms.
    pub fn multiply(&self, among: Among, chance: &mut Chance) {
        let (scores, normals) = chance.scores_with_normals();
        for ((score, &z), arm) in scores.iter_mut().zip(normals).zip(positions(among, self.0.len()))
        {
            let [median, sigma] = self.0[arm];
            *score *= median * libm::exp(sigma * f64::from(z));
        }
    }
}

//! Lognormal factors.

use rand::Rng;

use super::noise::Noise;
use super::table::{Family, Row, Table};
use super::{Among, Chance, math};

/// A lognormal factor for each arm.
#[derive(Debug, Clone)]
pub struct LogNormals(Table<LogNormal>);

impl LogNormals {
    /// Every factor starts at exactly one.
    pub fn new(len: usize) -> Self {
        Self(Table::new(len, Row { spread: 1.0, ..Row::default() }))
    }

    /// The arm's factor is `median * exp(sigma * z)`, with `z` standard normal.
    #[inline]
    pub fn set(&mut self, arm: usize, median: f64, sigma: f64) {
        let terms = [sigma as f32, 0.0, 0.0, 0.0];
        self.0.set(arm, Row { spread: median, terms, ..Row::default() });
    }

    /// Multiplies the scores in `chance`, which were drawn `among` the same arms.
    pub fn multiply(&self, among: Among, chance: &mut Chance) {
        self.0.draw(among, &mut chance.rng, &mut chance.factors);
        for (score, factor) in chance.scores.iter_mut().zip(&chance.factors) {
            *score *= factor;
        }
    }
}

#[derive(Debug, Clone)]
struct LogNormal;

impl Family for LogNormal {
    #[inline(always)]
    fn quick([sigma, ..]: [f32; 4], [first, _]: Noise) -> (f32, bool) {
        (math::exp(sigma * first.normal), !sigma.is_nan())
    }

    /// Only a `sigma` that is no number comes here; the factor is then the median.
    fn careful(_: [f64; 2], _: Noise, _: &mut impl Rng) -> f64 {
        1.0
    }
}

//! The source of randomness, with the scratch space that decisions reuse.

use std::convert::Infallible;

use rand::{SeedableRng, TryRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// The same seed gives the same draws on every CPU.
#[derive(Debug, Clone)]
pub struct Chance {
    pub(super) rng: Xoshiro256PlusPlus,
    pub(super) scores: Vec<f64>,
    pub(super) heights: Vec<i64>,
    pub(super) ranking: Vec<usize>,
}

impl Chance {
    pub fn seeded(seed: u64) -> Self {
        let rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self { rng, scores: Vec::new(), heights: Vec::new(), ranking: Vec::new() }
    }

    /// Starts over as [`Chance::seeded`] would, but keeps the scratch space.
    pub fn reseed(&mut self, seed: u64) {
        self.rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    }

    /// The scores of the last draw, to read or adjust.
    pub fn scores(&mut self) -> &mut [f64] {
        &mut self.scores
    }

    /// For scores that are computed rather than drawn.
    pub fn set_scores(&mut self, scores: impl IntoIterator<Item = f64>) {
        self.scores.clear();
        self.scores.extend(scores);
    }
}

impl TryRng for Chance {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.rng.try_next_u32()
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.rng.try_next_u64()
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.rng.try_fill_bytes(bytes)
    }
}

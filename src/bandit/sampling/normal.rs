//! Normal draws.

use rand::Rng;

use super::noise::Noise;
use super::table::{Family, Row, Table};
use super::{Among, Generator, Scores};

/// A normal distribution for each arm.
#[derive(Debug, Clone)]
pub struct Normals(Table<Normal>);

impl Normals {
    /// Every arm starts at exactly zero.
    pub fn new(len: usize) -> Self {
        Self(Table::new(len, Row::default()))
    }

    /// The arms that it gains are to be set.
    pub fn resize(&mut self, len: usize) {
        self.0.resize(len);
    }

    /// The arm's score is `centre + width * z`, with `z` standard normal.
    #[inline]
    pub fn set(&mut self, arm: usize, centre: f64, width: f64) {
        self.0.set(arm, Row { centre, spread: width, ..Row::default() });
    }

    /// The centre and the width.
    pub fn get(&self, arm: usize) -> [f64; 2] {
        self.0.place(arm)
    }

    /// Replaces the `scores` with a draw for each arm.
    pub fn draw(&self, among: Among, rng: &mut Generator, scores: &mut Scores) {
        self.0.draw(among, rng, &mut scores.scores);
    }
}

#[derive(Debug, Clone)]
struct Normal;

impl Family for Normal {
    #[inline(always)]
    fn quick(_: [f32; 4], [first, _]: Noise) -> (f32, bool) {
        (first.normal, true)
    }

    fn careful(_: [f64; 2], [first, _]: Noise, _: &mut impl Rng) -> f64 {
        first.normal.into()
    }
}

//! Draws from Student's t, as a normal over the root of a Gamma draw of shape `freedom / 2`.

use rand::Rng;

use super::noise::Noise;
use super::table::{Family, Row, Table};
use super::{Among, Generator, Scores, gamma};

/// A shifted and scaled Student's t for each arm.
#[derive(Debug, Clone)]
pub struct Students(Table<Student>);

impl Students {
    /// Every arm starts at exactly zero.
    pub fn new(len: usize) -> Self {
        Self(Table::new(len, Student::row(0.0, 0.0, f64::INFINITY)))
    }

    /// The arm's score is `mean + scale * t(freedom)`. Infinite freedom gives a normal.
    #[inline]
    pub fn set(&mut self, arm: usize, mean: f64, scale: f64, freedom: f64) {
        self.0.set(arm, Student::row(mean, scale, freedom));
    }

    /// The mean, the scale and the freedom.
    pub fn get(&self, arm: usize) -> [f64; 3] {
        let [mean, scale] = self.0.place(arm);
        [mean, scale, 2.0 * self.0.shapes(arm)[0]]
    }

    /// Replaces the `scores` with a draw for each arm.
    pub fn draw(&self, among: Among, rng: &mut Generator, scores: &mut Scores) {
        self.0.draw(among, rng, &mut scores.scores);
    }
}

#[derive(Debug, Clone)]
struct Student;

impl Student {
    #[inline]
    fn row(mean: f64, scale: f64, freedom: f64) -> Row {
        let shape = gamma::tame(freedom / 2.0);
        let terms = [gamma::step(shape), (gamma::centre(shape) / shape) as f32, 0.0, 0.0];
        Row { centre: mean, spread: scale, terms, shapes: [shape, 0.0] }
    }
}

impl Family for Student {
    #[inline(always)]
    fn quick([step, ratio, ..]: [f32; 4], [first, second]: Noise) -> (f32, bool) {
        let (t, stands) = gamma::propose(step, first);
        (second.normal / (ratio * gamma::cube(t)).sqrt(), stands)
    }

    fn careful([shape, _]: [f64; 2], [first, second]: Noise, rng: &mut impl Rng) -> f64 {
        // Capped, because a scale of zero times infinity would be NaN.
        let stretch = libm::exp(-0.5 * gamma::ln_draw(shape, first, rng)).min(1e200);
        f64::from(second.normal) * shape.sqrt() * stretch
    }
}

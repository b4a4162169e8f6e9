//! Beta draws, as `A / (A + B)` of two Gamma draws.

use rand::Rng;

use super::noise::Noise;
use super::table::{Family, Row, Table};
use super::{Among, Generator, Scores, gamma};

/// A Beta distribution for each arm.
#[derive(Debug, Clone)]
pub struct Betas(Table<Beta>);

impl Betas {
    /// Every arm starts uniform.
    pub fn new(len: usize) -> Self {
        Self(Table::new(len, Beta::row(1.0, 1.0)))
    }

    /// The arm's score is `x ~ Beta(alpha, beta)`.
    #[inline]
    pub fn set(&mut self, arm: usize, alpha: f64, beta: f64) {
        self.0.set(arm, Beta::row(alpha, beta));
    }

    /// Alpha and beta.
    pub fn get(&self, arm: usize) -> [f64; 2] {
        self.0.shapes(arm)
    }

    /// Replaces the `scores` with a draw for each arm.
    pub fn draw(&self, among: Among, rng: &mut Generator, scores: &mut Scores) {
        self.0.draw(among, rng, &mut scores.scores);
    }
}

/// With `A` and `B` at `a` and `b` times their centres, which stand as `p` to `q = 1 - p`, the
/// draw is `p + pq (a - b) / (pa + qb)`. With a shape below 1 the deviation is the draw itself,
/// since most of those lie very near 0 or 1.
#[derive(Debug, Clone)]
struct Beta;

impl Beta {
    #[inline]
    fn row(alpha: f64, beta: f64) -> Row {
        let (alpha, beta) = (gamma::tame(alpha), gamma::tame(beta));
        let (p, q) = shares(alpha, beta);
        let (centre, spread) = if alpha.min(beta) < 1.0 { (0.0, 1.0) } else { (p, p * q) };
        let terms = [gamma::step(alpha), gamma::step(beta), p as f32, q as f32];
        Row { centre, spread, terms, shapes: [alpha, beta] }
    }
}

#[inline]
fn shares(alpha: f64, beta: f64) -> (f64, f64) {
    let (a, b) = (gamma::centre(alpha), gamma::centre(beta));
    let whole = 1.0 / (a + b);
    (a * whole, b * whole)
}

impl Family for Beta {
    #[inline(always)]
    fn quick([alpha_step, beta_step, p, q]: [f32; 4], [first, second]: Noise) -> (f32, bool) {
        let (s, s_stands) = gamma::propose(alpha_step, first);
        let (t, t_stands) = gamma::propose(beta_step, second);
        // The difference of the cubes, factored so that nothing cancels.
        let (x, y) = (1.0 + s, 1.0 + t);
        let difference = (s - t) * (x * x + x * y + y * y);
        (difference / (p * gamma::cube(s) + q * gamma::cube(t)), s_stands & t_stands)
    }

    fn careful([alpha, beta]: [f64; 2], [first, second]: Noise, rng: &mut impl Rng) -> f64 {
        if alpha.min(beta) < 1.0 {
            let ln_odds = gamma::ln_draw(alpha, first, rng) - gamma::ln_draw(beta, second, rng);
            return 1.0 / (1.0 + libm::exp(-ln_odds));
        }
        let (a, b) = (gamma::settle(alpha, first, rng), gamma::settle(beta, second, rng));
        let (p, q) = shares(alpha, beta);
        (a - b) / (p * a + q * b)
    }
}

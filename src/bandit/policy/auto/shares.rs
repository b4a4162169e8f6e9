//! The distribution of an arm's score under `auto`, and each arm's chance of the largest.

use std::f64::consts::SQRT_2;

use crate::bandit::analysis::Odds;
use crate::bandit::distribution::Curve;
use crate::bandit::policy::Memo;

/// A draw is this many deviations from its centre once in a billion.
const REACH: f64 = 6.0;

/// The batch correction of one arm: a score keeps only a share of its lead over `cautious`.
#[derive(Debug, Clone, Copy)]
pub struct Correction {
    pub cautious: f64,
    pub kept: f64,
}

impl Correction {
    pub const NONE: Correction = Correction { cautious: 0.0, kept: 1.0 };

    pub fn apply(self, draw: f64) -> f64 {
        draw.min(self.cautious + (draw - self.cautious) * self.kept)
    }

    fn undo(self, score: f64) -> f64 {
        score.max(self.cautious + (score - self.cautious) / self.kept)
    }
}

/// A normal draw, corrected.
#[derive(Debug, Clone, Copy)]
pub struct Score {
    centre: f64,
    width: f64,
    correction: Correction,
}

impl Score {
    pub fn new([centre, width]: [f64; 2], correction: Correction) -> Score {
        // Arms that are certain and level tie, and so share their chance as if they were not certain.
        Score { centre, width: width.max(centre.abs() * 1e-13).max(1e-30), correction }
    }
}

impl Curve for Score {
    fn mean(&self) -> f64 {
        self.level(0.0)
    }

    fn ends(&self) -> [f64; 2] {
        [-REACH, REACH].map(|z| self.correction.apply(self.centre + self.width * z))
    }

    fn below(&self, level: f64) -> f64 {
        match (self.correction.undo(level) - self.centre) / self.width {
            REACH.. => 1.0,
            z => 0.5 * libm::erfc(-z / SQRT_2),
        }
    }

    fn t(&self, level: f64) -> f64 {
        ((self.correction.undo(level) - self.centre) / self.width / REACH).asinh()
    }

    fn level(&self, t: f64) -> f64 {
        self.correction.apply(self.centre + self.width * REACH * t.sinh())
    }

    fn value(&self, level: f64) -> f64 {
        level
    }
}

/// The draws are narrow, so most arms cannot win and are left out of the integral.
pub fn of(scores: &[Score], memo: &mut Memo) -> Vec<f64> {
    let bar = scores.iter().map(|score| score.ends()[0]).fold(f64::MIN, f64::max);
    let contenders = || scores.iter().enumerate().filter(|(_, score)| score.ends()[1] >= bar);
    let parameters = contenders()
        .map(|(_, it)| [it.centre, it.width, it.correction.cautious, it.correction.kept]);
    let chances = memo.shares(parameters, || {
        let contenders: Vec<&Score> = contenders().map(|(_, score)| score).collect();
        let odds = (contenders.len() > 1).then(|| Odds::of(&contenders)).flatten();
        odds.map_or(vec![1.0], |odds| odds.prob_best)
    });
    let mut shares = vec![0.0; scores.len()];
    contenders().zip(chances).for_each(|((index, _), chance)| shares[index] = chance);
    shares
}

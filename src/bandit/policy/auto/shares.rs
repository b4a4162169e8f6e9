//! The distribution of an arm's score under `auto`, and each arm's chance of the largest.

use std::f64::consts::TAU;

use crate::bandit::analysis::Odds;
use crate::bandit::distribution::Curve;
use crate::bandit::policy::Memo;

/// A draw is this many deviations from its centre once in a billion.
const REACH: f64 = 6.0;

/// A finer grid would be no quicker than [`Odds`].
const MOST_POINTS: f64 = 150.0;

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
        Score { centre, width: width.max(1e-30), correction }
    }

    fn lowered_by(mut self, amount: f64) -> Score {
        self.centre -= amount;
        if self.correction.kept < 1.0 {
            self.correction.cautious -= amount;
        }
        self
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
        standard_normal((self.correction.undo(level) - self.centre) / self.width).1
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
    // Measured from the leader, a draw that is narrow beside its centre keeps its digits.
    let leader = scores.iter().map(Curve::mean).fold(f64::MIN, f64::max);
    let scores: Vec<Score> = scores.iter().map(|score| score.lowered_by(leader)).collect();
    let bar = scores.iter().map(|score| score.ends()[0]).fold(f64::MIN, f64::max);
    let contenders = || scores.iter().enumerate().filter(|(_, score)| score.ends()[1] >= bar);
    let parameters = contenders()
        .map(|(_, it)| [it.centre, it.width, it.correction.cautious, it.correction.kept]);
    let chances = memo.shares(parameters, || {
        let contenders: Vec<&Score> = contenders().map(|(_, score)| score).collect();
        on_one_grid(&contenders)
            .or_else(|| Some(Odds::of(&contenders)?.prob_best))
            .unwrap_or_default()
    });
    let mut shares = vec![0.0; scores.len()];
    contenders().zip(chances).for_each(|((index, _), chance)| shares[index] = chance);
    shares
}

/// The usual case, in a tenth of the time: normal scores of like widths. For those the trapezoid rule
/// is exact to six digits with a few points to a width (Trefethen and Weideman 2014).
fn on_one_grid(scores: &[&Score]) -> Option<Vec<f64>> {
    if scores.len() == 1 {
        return Some(vec![1.0]);
    }
    let [from, to] =
        [0, 1].map(|end| scores.iter().map(|it| it.ends()[end]).fold(f64::MIN, f64::max));
    let as_normal = |score: &&Score| {
        let Score { centre, width, correction: Correction { cautious, kept } } = **score;
        // Below `cautious` a correction takes nothing, so the density has a step there.
        let is_smooth = kept == 1.0 || cautious <= from;
        is_smooth.then_some([cautious + (centre - cautious) * kept, width * kept])
    };
    let normals: Vec<[f64; 2]> = scores.iter().map(as_normal).collect::<Option<_>>()?;
    let narrowest = normals.iter().map(|[_, width]| *width).fold(f64::MAX, f64::min);
    // The more arms, the narrower the largest of their scores.
    let step = narrowest / (0.6 + 0.6 * (normals.len() as f64).ln());
    let points = Some((to - from) / step).filter(|points| *points <= MOST_POINTS)?;
    let (mut shares, mut hazards) = (vec![0.0; normals.len()], vec![0.0; normals.len()]);
    for level in (1..=points as u32).rev().map(|point| from + step * f64::from(point)) {
        let mut all_below = 1.0;
        for ([centre, width], hazard) in normals.iter().zip(&mut hazards) {
            let (density, below) = standard_normal((level - centre) / width);
            (all_below, *hazard) = (all_below * below, density / (width * below));
        }
        shares.iter_mut().zip(&hazards).for_each(|(share, it)| *share += all_below * it);
        if all_below < 1e-9 {
            break;
        }
    }
    let total: f64 = shares.iter().sum();
    ((total * step - 1.0).abs() < 1e-4).then(|| shares.iter().map(|it| it / total).collect())
}

/// The density and the distribution function, good to 1e-7 (Abramowitz and Stegun, 26.2.17).
fn standard_normal(z: f64) -> (f64, f64) {
    const TERMS: [f64; 5] = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530];
    if z > REACH {
        return (0.0, 1.0);
    }
    let (density, t) = ((-0.5 * z * z).exp() / TAU.sqrt(), 1.0 / (1.0 + 0.2316419 * z.abs()));
    let tail = density * TERMS.iter().fold(0.0, |sum, term| (sum + term) * t);
    (density, if z < 0.0 { tail } else { 1.0 - tail })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::bandit::seeded())]

        #[test]
        fn one_grid_gives_what_the_general_integral_does(
            arms in proptest::collection::vec((0.0..4.0, 1.0..2.0, 0.8..1.0), 2..40),
        ) {
            let score = |&(centre, width, kept)| Score::new([centre, width], Correction { cautious: -20.0, kept });
            let scores: Vec<Score> = arms.iter().map(score).collect();
            let scores: Vec<&Score> = scores.iter().collect();
            let (quick, general) = (on_one_grid(&scores).unwrap(), Odds::of(&scores).unwrap().prob_best);
            prop_assert!(quick.iter().zip(&general).all(|(a, b)| (a - b).abs() < 1e-4), "{quick:?} {general:?}");
        }
    }
}

//! A prior pooled over the arms, as the counts that it is worth.
//!
//! A uniform prior would spend most of a catalogue's traffic on learning that a click rate is not
//! 50%, and would rank an arm with five trials above one with fifty thousand.

use super::counts::{Counts, Likelihood};

/// Before any data, the prior is worth this many of the rarer outcome. Low rates then differ by a fifth.
const USUAL_STRENGTH: f64 = 24.0;
/// That belief is worth as much as having seen this many arms.
const USUAL_ARMS: f64 = 2.0;
/// The fitted variance grows by this much over the number of arms that it rests on, since both it
/// and the centre are estimates.
const ESTIMATION_MARGIN: f64 = 12.0;
/// The same for the wide prior, under which a low rate changes by two fifths.
const WIDE_STRENGTH: f64 = 6.0;
const ITERATIONS: usize = 4;

/// The arms' centre and spread, by MacKay's (1992) fixed point for the marginal likelihood.
#[derive(Debug, Clone, Copy)]
pub struct Population {
    /// For an arm about which nothing else is known.
    pub prior: Counts,
    /// For the size of a change or of the level's swing: as wide as usual, or as the arms' spread.
    pub wide: Counts,
}

impl Population {
    pub fn fit(likelihood: Likelihood, arms: &[Counts]) -> Population {
        let start = match likelihood {
            Likelihood::Bernoulli => Counts::UNIFORM,
            Likelihood::Gaussian => Counts { trials: 1e-6, sum: 0.0 },
        };
        let usual = |centre| USUAL_STRENGTH / likelihood.variance(centre);
        let mut centre = (start + Counts::total(arms)).mean();
        let mut strength = usual(centre);
        let mut arms_seen = USUAL_ARMS;
        for _ in 0..ITERATIONS {
            // Each arm has at most one vote, however much traffic it took.
            let vote = |arm: &Counts| *arm * (strength / (strength + arm.trials));
            centre = (start + arms.iter().map(vote).sum()).mean();
            let variance = likelihood.variance(centre);
            let (mut squares, mut freedom) = (USUAL_ARMS * variance / usual(centre), USUAL_ARMS);
            arms_seen = USUAL_ARMS;
            for &arm in arms {
                let own_weight = arm.trials / (arm.trials + strength);
                squares += ((Counts::at(centre, strength) + arm).mean() - centre).powi(2);
                freedom += own_weight;
                arms_seen += own_weight * own_weight;
            }
            strength = variance * freedom / squares;
        }
        let widened = strength / (1.0 + ESTIMATION_MARGIN / arms_seen);
        let wide = WIDE_STRENGTH / likelihood.variance(centre);
        match likelihood {
            Likelihood::Bernoulli => Population {
                prior: Counts::at(centre, (widened - 1.0).max(0.5)),
                wide: Counts::at(centre, wide),
            },
            Likelihood::Gaussian => Population {
                prior: Counts::at(centre, widened),
                wide: Counts::at(centre, wide.min(strength)),
            },
        }
    }
}

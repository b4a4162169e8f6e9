//! A prior pooled over the arms, as the counts that it is worth.
//!
//! A uniform prior would spend most of a catalogue's traffic on learning that a click rate is not
//! 50%.

use super::counts::{Counts, Law};

/// What the wide prior is worth: for a rate, about this many of the rarer outcome.
const STRENGTH: f64 = 6.0;
/// The number of arms that it takes for their spread to count as much as the wide prior's.
const ARMS_TO_TRUST: f64 = 2.0;
/// The share of its noise that is added to an arm's distance from the mean once more, so that arms
/// that tie by chance do not seem to be the same.
const NOISE: f64 = 0.4;

/// A prior at the arms' typical mean that rules out no plausible arm.
pub fn wide(law: Law, arms: &[Counts]) -> Counts {
    // A rate starts from Laplace's rule.
    let start = match law {
        Law::Rate => Counts { trials: 2.0, sum: 1.0 },
        Law::Amount => Counts { trials: 1e-6, sum: 0.0 },
    };
    let strength = |mean| STRENGTH / law.variance(mean);
    let mut mean = (start + arms.iter().copied().sum()).mean();
    // Each arm has about one vote, however much traffic it took.
    for _ in 0..3 {
        let strength = strength(mean);
        let vote = |arm: &Counts| {
            let share = strength / (strength + arm.trials);
            Counts { trials: share * arm.trials, sum: share * arm.sum }
        };
        mean = (start + arms.iter().map(vote).sum()).mean();
    }
    // Nothing bounds how far apart amounts can be.
    let spread = match law {
        Law::Rate => 0.0,
        Law::Amount => spread(law, mean, strength(mean), arms).map_or(0.0, |(spread, _)| spread),
    };
    let trials = strength(mean).min(law.variance(mean) / spread);
    Counts { trials, sum: mean * trials }
}

/// The wide prior, moved towards the spread that the arms show. Where they are close, it takes
/// more trials to give up on one.
pub fn fitted(law: Law, wide: Counts, arms: &[Counts]) -> Counts {
    let mean = wide.mean();
    let Some((spread, votes)) = spread(law, mean, wide.trials, arms) else { return wide };
    let shown = law.variance(mean) / spread;
    let trials = wide.trials * libm::pow(shown / wide.trials, votes / (votes + ARMS_TO_TRUST));
    Counts { trials, sum: mean * trials }
}

/// The prior of an arm that has changed: as wide as `wide`, and centred on the best arm, since only
/// a change that brings it near that one matters.
pub fn rival(wide: Counts, arms: &[Counts]) -> Counts {
    let best = arms.iter().map(|arm| (wide + *arm).mean()).fold(wide.mean(), f64::max);
    Counts { trials: wide.trials, sum: best * wide.trials }
}

/// The variance of the arms' means, and the number of arms that it rests on. An arm with
/// `strength` trials is half of one.
fn spread(law: Law, mean: f64, strength: f64, arms: &[Counts]) -> Option<(f64, f64)> {
    let (mut votes, mut squares) = (0.0, 0.0);
    for arm in arms.iter().filter(|arm| arm.trials > 1e-9) {
        let vote = arm.trials / (arm.trials + strength);
        votes += vote;
        squares += vote * ((arm.mean() - mean).powi(2) + NOISE * law.variance(mean) / arm.trials);
    }
    (votes > 0.0).then(|| (squares / votes, votes))
}

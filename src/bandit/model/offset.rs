//! The level at one time, and what it does to an arm's counts.

use super::counts::{Counts, Likelihood};
use super::walk::Residual;

/// The most that one rare outcome says about the level. An arm that has it nearly always has next
/// to no noise, and would drown out all other arms.
const MOST_PRECISION: f64 = 10.0;

/// How a level acts on an arm's mean.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Link {
    /// It multiplies the rate of successes by `exp(level)`.
    Successes,
    /// It multiplies the rate of failures, where those are the rarer outcome.
    Failures,
    /// It is added to the mean.
    Shift,
}

impl Link {
    /// For arms whose means are around this one.
    pub fn for_mean(likelihood: Likelihood, mean: f64) -> Link {
        match likelihood {
            Likelihood::Bernoulli if mean > 0.5 => Link::Failures,
            Likelihood::Bernoulli => Link::Successes,
            Likelihood::Gaussian => Link::Shift,
        }
    }

    pub fn likelihood(self) -> Likelihood {
        if self == Link::Shift { Likelihood::Gaussian } else { Likelihood::Bernoulli }
    }

    /// The factor or the shift that a level comes to.
    pub fn size(self, level: f64) -> f64 {
        if self == Link::Shift { level } else { libm::exp(level) }
    }

    /// The inverse of [`Link::size`].
    pub fn level(self, size: f64) -> f64 {
        if self == Link::Shift { size } else { libm::log(size) }
    }
}

/// A level at one time, against the average over all trials.
#[derive(Debug, Clone, Copy)]
pub struct Offset {
    link: Link,
    /// The factor or the shift.
    size: f64,
    /// For a factor on scores, which are counted from their mean: how far below that their 0 is.
    zero: f64,
}

impl Offset {
    pub const NONE: Offset = Offset { link: Link::Shift, size: 0.0, zero: 0.0 };

    pub fn new(link: Link, level: f64) -> Offset {
        Offset::of_size(link, link.size(level))
    }

    pub fn of_size(link: Link, size: f64) -> Offset {
        Offset { link, size, zero: 0.0 }
    }

    pub fn with_zero(self, zero: f64) -> Offset {
        Offset { zero, ..self }
    }

    pub fn level(self) -> f64 {
        self.link.level(self.size)
    }

    /// The `levels` against their average over all trials, of which each epoch has `sizes`.
    pub fn centred(link: Link, levels: &[f64], sizes: &[f64]) -> Vec<Offset> {
        let offsets = || levels.iter().map(|level| Offset::new(link, *level).size);
        let weighted: f64 = offsets().zip(sizes).map(|(size, trials)| size * trials).sum();
        let average = weighted / sizes.iter().sum::<f64>().max(1e-9);
        let centred = |size| if link == Link::Shift { size - average } else { size / average };
        offsets().map(|size| Offset::of_size(link, centred(size))).collect()
    }

    /// What counts made at this level say about the mean at the average level.
    pub fn remove(self, Counts { trials, sum }: Counts) -> Counts {
        let exposure = trials * self.size;
        match self.link {
            Link::Successes => {
                Counts { trials: exposure, sum: sum + self.zero * (trials - exposure) }
            }
            Link::Failures => Counts { trials: exposure, sum: exposure - (trials - sum) },
            Link::Shift => Counts { trials, sum: sum - exposure },
        }
    }

    /// How far counts made at this level lie from an arm's `mean`, on the scale of the level.
    pub fn residual(self, counts: Counts, mean: f64) -> Residual {
        let Counts { trials, sum } = self.remove(counts);
        let (slope, variance) = match self.link {
            Link::Successes => (mean, mean * (1.0 - mean).max(1.0 / MOST_PRECISION)),
            Link::Failures => (mean - 1.0, (1.0 - mean) * mean.max(1.0 / MOST_PRECISION)),
            Link::Shift => (1.0, 1.0),
        };
        let gain = slope / variance.max(1e-300);
        Residual {
            weighted: gain * (sum - trials * mean),
            precision: gain * slope * trials.max(0.0),
        }
    }
}

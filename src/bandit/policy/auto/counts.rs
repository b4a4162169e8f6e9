//! The two numbers that `auto` keeps of any trials, and the two laws that they follow.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub trials: f64,
    pub sum: f64,
}

impl Counts {
    pub fn mean(self) -> f64 {
        self.sum / self.trials
    }

    pub fn is_empty(self) -> bool {
        self.trials < 1e-9 && self.sum.abs() < 1e-9
    }
}

impl Add for Counts {
    type Output = Counts;
    fn add(self, other: Counts) -> Counts {
        Counts { trials: self.trials + other.trials, sum: self.sum + other.sum }
    }
}

impl Sub for Counts {
    type Output = Counts;
    fn sub(self, other: Counts) -> Counts {
        Counts { trials: self.trials - other.trials, sum: self.sum - other.sum }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        *self = *self + other;
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Counts>>(counts: I) -> Counts {
        counts.fold(Counts::default(), Add::add)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Law {
    /// Each trial is 0 or 1.
    Rate,
    /// Gaussian. A value counts as one trial over its variance, so a trial's variance is 1.
    Amount,
}

impl Law {
    /// Of one trial.
    pub fn variance(self, mean: f64) -> f64 {
        match self {
            Law::Rate => mean * (1.0 - mean),
            Law::Amount => 1.0,
        }
    }

    /// The nearest counts that can be: a reward can outrun its decision.
    pub fn possible(self, Counts { trials, sum }: Counts) -> Counts {
        match self {
            Law::Rate => Counts { trials: trials.max(sum).max(0.0), sum: sum.max(0.0) },
            Law::Amount if trials > 0.0 => Counts { trials, sum },
            Law::Amount => Counts::default(),
        }
    }

    /// The logarithm of a posterior's normalising constant, but for a term that all have. Less that
    /// of the prior, it is the marginal likelihood. For a rate, by Stirling's formula.
    pub fn ln_mass(self, Counts { trials, sum }: Counts) -> f64 {
        let term = |count: f64| (count - 0.5) * libm::log(count);
        match self {
            Law::Rate => term(sum) + term(trials - sum) - term(trials),
            Law::Amount => 0.5 * (sum * sum / trials - libm::log(trials)),
        }
    }
}

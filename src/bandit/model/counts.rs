//! The two numbers that the model keeps of any trials, and the two likelihoods that they follow.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};

/// Some trials and the sum of their outcomes. A prior or a posterior is counts too: the trials
/// that it is worth.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub trials: f64,
    pub sum: f64,
}

impl Counts {
    /// Beta(1, 1).
    pub const UNIFORM: Counts = Counts { trials: 2.0, sum: 1.0 };

    pub fn at(mean: f64, trials: f64) -> Counts {
        Counts { trials, sum: mean * trials }
    }

    pub fn mean(self) -> f64 {
        self.sum / self.trials
    }

    pub fn is_empty(self) -> bool {
        self.trials < 1e-9 && self.sum.abs() < 1e-9
    }

    pub fn total(all: &[Counts]) -> Counts {
        all.iter().copied().sum()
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

impl Mul<f64> for Counts {
    type Output = Counts;
    fn mul(self, weight: f64) -> Counts {
        Counts { trials: weight * self.trials, sum: weight * self.sum }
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
pub enum Likelihood {
    /// Each trial is 0 or 1.
    Bernoulli,
    /// A value counts as one trial over its variance, so that a trial's variance is 1.
    Gaussian,
}

impl Likelihood {
    /// Of one trial.
    pub fn variance(self, mean: f64) -> f64 {
        match self {
            Likelihood::Bernoulli => (mean * (1.0 - mean)).max(1e-300),
            Likelihood::Gaussian => 1.0,
        }
    }

    /// The standard deviation of a posterior's mean.
    pub fn deviation(self, posterior: Counts) -> f64 {
        (self.variance(posterior.mean()) / posterior.trials).sqrt()
    }

    /// The nearest counts that are possible. A reward can be counted before its decision is.
    pub fn clamp(self, Counts { trials, sum }: Counts) -> Counts {
        match self {
            Likelihood::Bernoulli => Counts { trials: trials.max(sum).max(0.0), sum: sum.max(0.0) },
            Likelihood::Gaussian if trials > 0.0 => Counts { trials, sum },
            Likelihood::Gaussian => Counts::default(),
        }
    }

    /// The log marginal likelihood of `data`, but for a term that no prior changes.
    pub fn ln_marginal(self, prior: Counts, data: Counts) -> f64 {
        self.ln_normalizer(prior + self.clamp(data)) - self.ln_normalizer(prior)
    }

    /// The log of a posterior's normalising constant. For a rate, by Stirling's formula.
    pub fn ln_normalizer(self, Counts { trials, sum }: Counts) -> f64 {
        let term = |count: f64| (count - 0.5) * libm::log(count.max(1e-9));
        match self {
            Likelihood::Bernoulli => term(sum) + term(trials - sum) - term(trials),
            Likelihood::Gaussian => 0.5 * (sum * sum / trials - libm::log(trials)),
        }
    }
}

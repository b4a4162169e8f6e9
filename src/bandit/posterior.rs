//! What is believed about one arm's mean reward.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Posterior {
    /// For a rate.
    Beta { alpha: f64, beta: f64 },
    /// For the mean of Gaussian values whose variance is unknown: `mean + scale * t(freedom)`.
    Student { mean: f64, scale: f64, freedom: f64 },
}

impl Posterior {
    pub fn mean(&self) -> f64 {
        match *self {
            Posterior::Beta { alpha, beta } => alpha / (alpha + beta),
            Posterior::Student { mean, .. } => mean,
        }
    }
}

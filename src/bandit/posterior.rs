//! What is believed about one arm's mean reward.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Posterior {
    /// For a rate.
    Beta { alpha: f64, beta: f64 },
    /// For revenue, which is above 0 and leans to the right.
    Gamma { mean: f64, shape: f64 },
    /// For the mean of Gaussian values whose variance is unknown: `mean + scale * t(freedom)`.
    Student { mean: f64, scale: f64, freedom: f64 },
}

impl Posterior {
    pub fn mean(&self) -> f64 {
        match *self {
            Posterior::Beta { alpha, beta } => alpha / (alpha + beta),
            Posterior::Gamma { mean, .. } | Posterior::Student { mean, .. } => mean,
        }
    }

    /// For a Student's t, as if it were normal.
    pub(super) fn variance(&self) -> f64 {
        match *self {
            Posterior::Beta { alpha, beta } => {
                self.mean() * (1.0 - self.mean()) / (alpha + beta + 1.0)
            }
            Posterior::Gamma { mean, shape } => mean * mean / shape,
            Posterior::Student { scale, .. } => scale * scale,
        }
    }

    /// One of the same family with this mean and variance, or as near as there is.
    pub(super) fn like(self, mean: f64, variance: f64) -> Posterior {
        let variance = variance.max(1e-300);
        match self {
            Posterior::Beta { .. } => {
                let mean = mean.clamp(1e-9, 1.0 - 1e-9);
                let trials = (mean * (1.0 - mean) / variance - 1.0).clamp(2.0, 1e15);
                Posterior::Beta {
                    alpha: (mean * trials).max(0.01),
                    beta: ((1.0 - mean) * trials).max(0.01),
                }
            }
            Posterior::Gamma { .. } => {
                Posterior::Gamma { mean, shape: (mean * mean / variance).clamp(0.05, 1e24) }
            }
            Posterior::Student { freedom, .. } => {
                Posterior::Student { mean, scale: variance.sqrt(), freedom }
            }
        }
    }

    /// This posterior moved by `shift`, and resting on only `share` of its information.
    pub(super) fn corrected(self, shift: f64, share: f64) -> Posterior {
        let mean = self.mean() + shift;
        match self {
            Posterior::Beta { alpha, beta } => {
                let (mean, trials) = (mean.clamp(0.0, 1.0), share * (alpha + beta));
                Posterior::Beta {
                    alpha: (mean * trials).max(1.0),
                    beta: ((1.0 - mean) * trials).max(1.0),
                }
            }
            Posterior::Gamma { mean: before, shape } => Posterior::Gamma {
                mean: mean.max(before / shape.max(1.0)),
                shape: (share * shape).max(1.0),
            },
            Posterior::Student { scale, freedom, .. } => {
                Posterior::Student { mean, scale: scale / share.sqrt(), freedom }
            }
        }
    }
}

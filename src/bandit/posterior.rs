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

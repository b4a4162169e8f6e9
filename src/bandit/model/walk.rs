//! The prior of the level: a walk that wanders and comes back (an Ornstein-Uhlenbeck process).

/// How far an epoch's trials lie from their arms' means, times the precision of that.
#[derive(Clone, Copy, Default)]
pub struct Residual {
    pub weighted: f64,
    pub precision: f64,
}

#[derive(Clone, Copy)]
pub struct Walk {
    /// The number of trials that the level persists for.
    pub memory: f64,
    /// Of the level at any one moment.
    pub variance: f64,
}

/// The mean level in one epoch is `scale` times a state whose variance is 1.
#[derive(Clone, Copy)]
pub struct Step {
    pub scale: f64,
    /// The state's correlation with the one before.
    pub correlation: f64,
}

impl Walk {
    /// The walk with this memory whose variance would account for all of the residuals.
    pub fn fitted(residuals: &[Residual], sizes: &[f64], memory: f64) -> Walk {
        let (mut squares, mut precision) = (0.0, 1e-9);
        for (residual, &size) in residuals.iter().zip(sizes).filter(|(it, _)| it.precision > 1e-9) {
            squares += residual.weighted.powi(2) / residual.precision;
            precision += residual.precision * visible_share(size, memory);
        }
        Walk { memory, variance: squares / precision }
    }

    /// The variance of the mean level over so many trials in a row.
    pub fn variance_over(self, trials: f64) -> f64 {
        self.variance * visible_share(trials.max(0.0), self.memory)
    }

    /// One step for each epoch, given the trials in each.
    pub fn steps(self, sizes: &[f64]) -> impl Iterator<Item = Step> {
        let before = std::iter::once(f64::INFINITY).chain(sizes.iter().copied());
        sizes.iter().zip(before).map(move |(&size, before)| Step {
            scale: self.variance_over(size).sqrt(),
            correlation: (1.0 / (1.0 + (before + size) / 2.0 / self.memory)).min(0.999_999),
        })
    }

    /// The log Bayes factor against a level of zero, from a Kalman filter.
    pub fn support(self, residuals: &[Residual], sizes: &[f64]) -> f64 {
        let (mut state, mut variance, mut support) = (0.0, 1.0, 0.0);
        for (residual, Step { scale, correlation }) in residuals.iter().zip(self.steps(sizes)) {
            let predicted = state * correlation;
            let predicted_variance = 1.0 + correlation * correlation * (variance - 1.0);
            variance = 1.0 / (1.0 / predicted_variance + residual.precision * scale * scale);
            state = variance * (predicted / predicted_variance + residual.weighted * scale);
            let fit = state * state / variance - predicted * predicted / predicted_variance;
            support += 0.5 * (fit + libm::log(variance / predicted_variance));
        }
        support
    }
}

/// The share of the level's variance that shows in the mean of an epoch with `size` trials. A long
/// epoch averages the ups and downs away.
fn visible_share(size: f64, memory: f64) -> f64 {
    1.0 / (1.0 + size / memory / 2.0)
}

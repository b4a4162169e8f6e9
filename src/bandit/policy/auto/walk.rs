//! A Kalman smoother for a level that wanders and comes back (an Ornstein-Uhlenbeck process).

/// How far an epoch's trials lie from their arms' means, and the precision of that.
#[derive(Clone, Copy, Default)]
pub struct Residual {
    pub weighted: f64,
    pub precision: f64,
}

pub struct Walk {
    steps: Vec<Step>,
    /// The logarithm of the Bayes factor against a level of zero.
    pub support: f64,
}

/// The level in one epoch is `scale` times a state whose variance is 1 before any data.
#[derive(Clone, Copy)]
struct Step {
    scale: f64,
    /// The variance that is averaged away within the epoch, over that of the epoch's noise.
    hidden: f64,
    /// The correlation with the state before.
    persistence: f64,
    state: f64,
    variance: f64,
}

impl Walk {
    /// The level persists for `memory` trials, and its variance is `swing`.
    pub fn filter(residuals: &[Residual], sizes: &[f64], memory: f64, swing: f64) -> Walk {
        let mut walk = Walk { steps: Vec::with_capacity(sizes.len()), support: 0.0 };
        let (mut state, mut variance, mut last_size) = (0.0, 1.0, 0.0);
        for (residual, &size) in residuals.iter().zip(sizes) {
            let scale = (swing * visible(size, memory)).sqrt();
            let persistence = 1.0 / (1.0 + (last_size + size) / 2.0 / memory);
            let before = (state * persistence, 1.0 + persistence.powi(2) * (variance - 1.0));
            variance = 1.0 / (1.0 / before.1 + residual.precision * scale * scale);
            state = variance * (before.0 / before.1 + residual.weighted * scale);
            let fit = state * state / variance - before.0 * before.0 / before.1;
            walk.support += 0.5 * (fit + libm::log(variance / before.1));
            let hidden = (swing - scale * scale) * residual.precision;
            walk.steps.push(Step { scale, hidden, persistence, state, variance });
            last_size = size;
        }
        walk
    }

    /// The swing that would account for all of the residuals.
    pub fn swing(residuals: &[Residual], sizes: &[f64], memory: f64) -> f64 {
        let (mut squares, mut precision) = (0.0, 1e-9);
        for (residual, &size) in residuals.iter().zip(sizes).filter(|(it, _)| it.precision > 1e-9) {
            squares += residual.weighted.powi(2) / residual.precision;
            precision += residual.precision * visible(size, memory);
        }
        squares / precision
    }

    /// The variance of the level within each epoch, over that of the epoch's noise.
    pub fn hidden(&self) -> impl Iterator<Item = f64> {
        self.steps.iter().map(|step| step.hidden)
    }

    /// The level in each epoch given all of them (Rauch, Tung and Striebel 1965).
    pub fn smooth(mut self) -> impl Iterator<Item = f64> {
        for epoch in (1..self.steps.len()).rev() {
            let Step { persistence, state: next, .. } = self.steps[epoch];
            let Step { state, variance, .. } = &mut self.steps[epoch - 1];
            let gain = *variance * persistence / (1.0 + persistence.powi(2) * (*variance - 1.0));
            *state += gain * (next - persistence * *state);
        }
        self.steps.into_iter().map(|step| step.scale * step.state)
    }
}

/// The share of the level's variance that shows in an epoch's mean. A long epoch averages the ups
/// and downs away, and those of a cycle faster still.
fn visible(size: f64, memory: f64) -> f64 {
    1.0 / (1.0 + size / memory / 2.0 + (size / memory).powi(2))
}

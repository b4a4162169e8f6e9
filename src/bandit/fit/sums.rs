//! One arm's evidence, weighted and added up.

use twofloat::TwoFloat;

use crate::bandit::{RewardKind, Tally};

/// What a tally counts for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Weight {
    /// Of all of it, by its age.
    pub discount: f64,
    /// The share of its rewards that would have come by now.
    pub arrived: f64,
    /// The bias of its slot.
    pub seen: f64,
}

impl Weight {
    /// What a tally's decisions amount to, where silence is zero.
    pub fn trials(&self, tally: &Tally) -> f64 {
        self.discount * self.seen * self.arrived * tally.decisions as f64
    }

    /// What they will add to that once their rewards have had time.
    pub fn immature(&self, tally: &Tally) -> f64 {
        Weight { arrived: 1.0 - self.arrived, ..*self }.trials(tally)
    }
}

/// A weighted [`Tally`]. Amounts are summed as distances from the first one, so that values near
/// 1e9 that differ by 1 keep their variance.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sums {
    kind: RewardKind,
    decisions: f64,
    immature: f64,
    rewards: f64,
    origin: f64,
    sum: f64,
    squares: f64,
}

impl Sums {
    pub fn new(kind: RewardKind) -> Sums {
        Sums { kind, ..Sums::default() }
    }

    pub fn add(&mut self, tally: &Tally, weight: Weight) {
        self.decisions += weight.trials(tally);
        self.immature += weight.immature(tally);
        let rewards = tally.rewards as f64;
        let (mut sum, mut squares) = (tally.sum, tally.squares);
        if !self.kind.is_binary() && (rewards != 0.0 || sum.hi() != 0.0) {
            if self.rewards == 0.0 && self.sum == 0.0 && rewards > 0.0 {
                self.origin = sum.hi() / rewards;
            }
            sum -= TwoFloat::new_mul(self.origin, rewards);
            squares -= (tally.sum + sum) * self.origin;
        }
        self.rewards += weight.discount * rewards;
        self.sum += weight.discount * sum.hi();
        self.squares += weight.discount * squares.hi();
    }

    /// Decisions, reported or not. A reward can outrun its decision's count.
    pub fn decisions(&self) -> f64 {
        self.decisions.max(self.rewards())
    }

    /// Trials that are still to come of the decisions so far, once their rewards have had time.
    pub fn immature(&self) -> f64 {
        self.immature.max(0.0)
    }

    pub fn rewards(&self) -> f64 {
        self.rewards.max(0.0)
    }

    pub fn trials(&self) -> f64 {
        if self.kind.silence_is_zero() { self.decisions() } else { self.rewards() }
    }

    /// The sum of all rewards.
    pub fn total(&self) -> f64 {
        let total = self.origin * self.rewards + self.sum;
        if self.kind.is_binary() { total.clamp(0.0, self.rewards()) } else { total }
    }

    /// The mean reward of a trial.
    pub fn mean(&self) -> Option<f64> {
        (self.trials() > NEGLIGIBLE).then(|| self.total() / self.trials())
    }

    /// The sum of squared deviations of the reported values from their own mean.
    pub fn reported_spread(&self) -> f64 {
        if self.rewards < NEGLIGIBLE {
            return 0.0;
        }
        (self.squares - self.sum * self.sum / self.rewards).max(0.0)
    }

    /// The sum of squared deviations of all trials, silent ones too, from [`Sums::mean`].
    pub fn spread(&self) -> f64 {
        if self.rewards < NEGLIGIBLE {
            return 0.0;
        }
        let silent = 1.0 - self.rewards / self.trials();
        self.reported_spread() + self.total().powi(2) / self.rewards * silent
    }
}

/// A count below this is what rounding or a long discount has left of nothing.
const NEGLIGIBLE: f64 = 1e-9;

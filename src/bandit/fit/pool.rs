//! The textbook posterior, and what it borrows from all arms to be free of any scale.

use super::Sums;
use crate::bandit::{Posterior, RewardKind, Settings};

/// What all arms together say about the size of a reward.
#[derive(Debug, Clone, Copy)]
pub struct Pool {
    kind: RewardKind,
    prior: [f64; 2],
    minimize: bool,
    /// The mean of all trials.
    pub mean: f64,
    /// The variance of a trial about its arm's mean. Never zero.
    pub variance: f64,
    /// The square of a deviation that any arm may yet show: for revenue, of a typical order.
    surprise: f64,
}

impl Pool {
    pub fn of(arms: &[Sums], settings: &Settings) -> Pool {
        let sum = |term: &dyn Fn(&Sums) -> f64| arms.iter().map(term).sum::<f64>();
        let (trials, rewards) = (sum(&Sums::trials), sum(&Sums::rewards));
        let mean = sum(&Sums::total) / trials.max(f64::MIN_POSITIVE);
        let within = sum(&Sums::spread);
        let between = sum(&|arm| arm.trials() * (arm.mean().unwrap_or(mean) - mean).powi(2));
        let overall = (within + between) / trials.max(f64::MIN_POSITIVE);
        // Until two values differ by more than rounding, their size is the only scale there is.
        let rounding = (1e-28 * mean * mean).max(1e-200);
        let overall = [overall, mean * mean].into_iter().find(|v| *v > rounding).unwrap_or(1.0);
        let variance = (within + overall) / (sum(&|arm| (arm.trials() - 1.0).max(0.0)) + 1.0);
        let surprise = match settings.reward {
            RewardKind::Revenue => variance * trials.max(1.0) / rewards.max(1.0),
            _ => variance,
        };
        let &Settings { reward: kind, prior, minimize, .. } = settings;
        let prior = prior.unwrap_or(Settings::UNIFORM_PRIOR);
        Pool { kind, prior, minimize, mean, variance, surprise }
    }

    /// What stands in for the range of a reward. That of a fair coin is twice its deviation.
    pub fn unit(&self) -> f64 {
        if self.kind.is_binary() { 1.0 } else { 2.0 * self.variance.sqrt() }
    }

    /// A mean as the policies see it: larger is better, and an amount has lost its scale.
    pub fn merit(&self, mean: f64) -> f64 {
        match (self.kind.is_binary(), self.minimize) {
            (true, false) => mean,
            (true, true) => 1.0 - mean,
            (false, false) => (mean - self.mean) / self.unit(),
            (false, true) => (self.mean - mean) / self.unit(),
        }
    }

    pub fn minimizes(&self) -> bool {
        self.minimize
    }

    /// The mean of an arm that has been served but not reported.
    pub fn unreported(&self) -> f64 {
        if self.kind.silence_is_zero() { 0.0 } else { self.mean }
    }

    /// The posterior mean of the variance of an arm's trials.
    pub fn variance_of(&self, arm: &Sums) -> f64 {
        let (variance, freedom) = self.noise(arm);
        variance * freedom / (freedom - 2.0)
    }

    /// An arm's variance and its degrees of freedom. Borrowed deviations keep it above zero, and
    /// make up three degrees, the fewest with which a Student posterior has a variance itself.
    fn noise(&self, arm: &Sums) -> (f64, f64) {
        let freedom = arm.trials().max(3.0);
        let borrowed = freedom - (arm.trials() - 1.0).max(0.0);
        // One or two scores far from all others say more about the noise than about the arm. A
        // first call is often slow, and must not condemn it.
        let distance = match self.kind {
            RewardKind::Score => arm.mean().map_or(0.0, |mean| mean - self.mean),
            _ => 0.0,
        };
        let doubt = (freedom - arm.trials()) * distance * distance;
        ((arm.spread() + borrowed * self.surprise + doubt) / freedom, freedom)
    }

    pub fn posterior(&self, arm: &Sums) -> Posterior {
        let trials = arm.trials();
        if self.kind.is_binary() {
            let [alpha, beta] = self.prior;
            return Posterior::Beta {
                alpha: alpha + arm.total(),
                beta: beta + (trials - arm.total()),
            };
        }
        let (variance, freedom) = self.noise(arm);
        let own = trials.min(1.0);
        Posterior::Student {
            mean: own * arm.mean().unwrap_or(0.0) + (1.0 - own) * self.mean,
            scale: (variance / trials.max(0.1)).sqrt(),
            freedom,
        }
    }
}

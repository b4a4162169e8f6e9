//! Where each arm stands among those that can be served.

use super::odds::Odds;
use crate::bandit::{Distribution, Estimate, Experiment, Posterior};

#[derive(Debug, Clone, PartialEq)]
pub struct Ranking {
    /// In the order of the experiment's arms.
    pub arms: Vec<Standing>,
    /// The positions of the enabled arms.
    pub enabled: Vec<usize>,
    /// The enabled arm with the best mean.
    pub leader: Option<usize>,
}

/// One arm's estimate, in the reward's own sign.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Standing {
    pub trials: f64,
    pub posterior: Posterior,
    pub mean: f64,
    /// Equal-tailed, 95%.
    pub interval: [f64; 2],
    /// Among the enabled arms; 0 for a disabled one.
    pub prob_best: f64,
    /// For each decision, against the best enabled arm. A disabled arm may be better than that.
    pub expected_loss: f64,
}

impl Ranking {
    pub fn of(experiment: &Experiment, estimates: &[Estimate]) -> Ranking {
        let sign = if experiment.settings().minimize { -1.0 } else { 1.0 };
        let merits: Vec<_> = estimates.iter().map(|arm| merit(arm.posterior, sign)).collect();
        let enabled = |&arm: &usize| experiment.is_enabled(&experiment.arms()[arm]);
        let enabled: Vec<usize> = (0..estimates.len()).filter(enabled).collect();
        let odds = Odds::of(&enabled.iter().map(|&arm| &merits[arm]).collect::<Vec<_>>());
        let leader = odds.as_ref().map(|odds| enabled[odds.leader]);

        let loss = |merit: &Distribution| match (&odds, leader) {
            (Some(odds), Some(leader)) => odds.loss + (merits[leader].mean() - merit.mean()),
            _ => 0.0,
        };
        let standing = |(&Estimate { trials, posterior }, merit): (&Estimate, &Distribution)| {
            let [a, b] = merit.interval().map(|end| sign * end);
            Standing {
                trials,
                posterior,
                mean: posterior.mean(),
                interval: [a.min(b), a.max(b)],
                prob_best: 0.0,
                expected_loss: loss(merit).max(0.0),
            }
        };
        let mut arms: Vec<Standing> = estimates.iter().zip(&merits).map(standing).collect();
        for (&arm, chance) in enabled.iter().zip(odds.iter().flat_map(|odds| &odds.prob_best)) {
            arms[arm].prob_best = *chance;
        }
        Ranking { arms, enabled, leader }
    }

    /// The positions of the enabled arms by their chance of being best, then of the others.
    pub fn best_first(&self) -> Vec<usize> {
        let key = |arm: usize| {
            let Standing { prob_best, expected_loss, .. } = self.arms[arm];
            (self.enabled.binary_search(&arm).is_err(), -prob_best, expected_loss)
        };
        let mut order: Vec<usize> = (0..self.arms.len()).collect();
        order.sort_by(|a, b| {
            let (a, b) = (key(*a), key(*b));
            a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.total_cmp(&b.2))
        });
        order
    }
}

impl Standing {
    /// How far its mean is above the other's, as a part of that.
    pub fn lift_over(&self, base: &Standing) -> Option<f64> {
        let lift = (self.mean - base.mean) / base.mean.abs();
        (self.trials > 0.0 && base.trials > 0.0 && lift.is_finite()).then_some(lift)
    }
}

/// The posterior, turned so that higher is better.
fn merit(mut posterior: Posterior, sign: f64) -> Distribution {
    if let Posterior::Student { mean, .. } = &mut posterior {
        *mean *= sign;
    }
    Distribution::of(posterior)
}

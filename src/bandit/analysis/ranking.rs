//! Where each arm stands among those that can be served.

use super::odds::Odds;
use crate::bandit::{Distribution, Estimate, Experiment};

#[derive(Debug, Clone)]
pub struct Ranking {
    /// In the order of the experiment's arms.
    pub arms: Vec<Standing>,
    /// The positions of the arms that are enabled, and whose reports do not fall short.
    pub contenders: Vec<usize>,
    /// The contender with the best mean.
    pub leader: Option<usize>,
}

/// One arm's figures, in the reward's own sign.
#[derive(Debug, Clone, Copy)]
pub struct Standing {
    pub estimate: Estimate,
    pub mean: f64,
    /// Of the posterior, at 2.5%, 50% and 97.5%.
    pub(super) quantiles: [f64; 3],
    /// Among the contenders; 0 for any other arm.
    pub prob_best: f64,
    /// For each decision, against the best contender. Another arm may be better than that.
    pub expected_loss: f64,
}

impl Ranking {
    pub fn of(experiment: &Experiment, estimates: &[Estimate]) -> Ranking {
        let sign = experiment.settings().sign();
        let merit = |arm: &Estimate| match Distribution::of(arm.posterior) {
            distribution if sign < 0.0 => distribution.negated(),
            distribution => distribution,
        };
        let merits: Vec<Distribution> = estimates.iter().map(merit).collect();
        let contends = |&arm: &usize| {
            experiment.is_enabled(&experiment.arms()[arm]) && estimates[arm].shortfall.is_none()
        };
        let contenders: Vec<usize> = (0..estimates.len()).filter(contends).collect();
        let odds = Odds::of(&contenders.iter().map(|&arm| &merits[arm]).collect::<Vec<_>>());
        let leader = odds.as_ref().map(|odds| contenders[odds.leader]);

        let loss = |merit: &Distribution| match (&odds, leader) {
            (Some(odds), Some(leader)) => odds.loss + (merits[leader].mean() - merit.mean()),
            _ => 0.0,
        };
        let standing = |(&estimate, merit): (&Estimate, &Distribution)| Standing {
            estimate,
            mean: estimate.posterior.mean(),
            quantiles: [-0.475, 0.0, 0.475].map(|off| sign * merit.quantile(0.5 + sign * off)),
            prob_best: 0.0,
            expected_loss: loss(merit).max(0.0),
        };
        let mut arms: Vec<Standing> = estimates.iter().zip(&merits).map(standing).collect();
        for (&arm, chance) in contenders.iter().zip(odds.iter().flat_map(|odds| &odds.prob_best)) {
            arms[arm].prob_best = *chance;
        }
        Ranking { arms, contenders, leader }
    }

    /// The positions of the contenders by their chance of being best, then of the other arms.
    pub fn best_first(&self) -> Vec<usize> {
        let key = |arm: usize| {
            let Standing { prob_best, expected_loss, .. } = self.arms[arm];
            (self.contenders.binary_search(&arm).is_err(), -prob_best, expected_loss)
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
    /// The equal-tailed 95% interval of the mean.
    pub fn interval(&self) -> [f64; 2] {
        let ([low, _, high], common) = (self.quantiles, 1.96 * self.estimate.common_deviation);
        if common == 0.0 {
            return [low, high];
        }
        let (down, up) = ((self.mean - low).hypot(common), (high - self.mean).hypot(common));
        let least = if low >= 0.0 { 0.0 } else { f64::NEG_INFINITY };
        [(self.mean - down).max(least), self.mean + up]
    }
}

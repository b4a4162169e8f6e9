//! Thompson sampling: a draw from each arm's ordinary posterior.

use super::Memo;
use crate::bandit::analysis::Odds;
use crate::bandit::fit::{Pool, Sums};
use crate::bandit::sampling::{Among, Betas, Generator, Scores, Students};
use crate::bandit::{Distribution, Posterior, RewardKind};

#[derive(Debug, Clone)]
pub enum Thompson {
    Rates(Betas),
    Amounts(Students),
}

impl Thompson {
    pub fn new(arms: usize, reward: RewardKind) -> Thompson {
        if reward.is_binary() {
            Thompson::Rates(Betas::new(arms))
        } else {
            Thompson::Amounts(Students::new(arms))
        }
    }

    pub fn learn(&mut self, arm: usize, sums: &Sums, pool: &Pool) -> f64 {
        let posterior = pool.posterior(sums);
        let merit = pool.merit(posterior.mean());
        match (self, posterior) {
            (Thompson::Rates(betas), Posterior::Beta { alpha, beta }) if pool.minimizes() => {
                betas.set(arm, beta, alpha);
            }
            (Thompson::Rates(betas), Posterior::Beta { alpha, beta }) => {
                betas.set(arm, alpha, beta);
            }
            (Thompson::Amounts(students), Posterior::Student { scale, freedom, .. }) => {
                students.set(arm, merit, scale / pool.unit(), freedom);
            }
            // The kind of reward decides both.
            _ => {}
        }
        merit
    }

    pub fn score(&self, among: Among, rng: &mut Generator, scores: &mut Scores) {
        match self {
            Thompson::Rates(betas) => betas.draw(among, rng, scores),
            Thompson::Amounts(students) => students.draw(among, rng, scores),
        }
    }

    pub fn shares(&self, arms: impl Iterator<Item = usize> + Clone, memo: &mut Memo) -> Vec<f64> {
        let posterior = |arm| match self {
            Thompson::Rates(betas) => {
                let [alpha, beta] = betas.get(arm);
                Posterior::Beta { alpha, beta }
            }
            Thompson::Amounts(students) => {
                let [mean, scale, freedom] = students.get(arm);
                Posterior::Student { mean, scale, freedom }
            }
        };
        let integrate = || {
            let curves: Vec<_> = arms.clone().map(posterior).map(Distribution::of).collect();
            Odds::of(&curves.iter().collect::<Vec<_>>()).map_or(Vec::new(), |odds| odds.prob_best)
        };
        match self {
            Thompson::Rates(betas) => memo.shares(arms.clone().map(|it| betas.get(it)), integrate),
            Thompson::Amounts(all) => memo.shares(arms.clone().map(|it| all.get(it)), integrate),
        }
    }
}

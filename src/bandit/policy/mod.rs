//! The policies. Each gives every arm a score, and the largest scores are served.

mod auto;
mod fitted;
mod greedy;
mod split;
mod thompson;

use auto::Draws;
pub use fitted::FittedModel;
use greedy::Greedy;
use split::Split;
use thompson::Thompson;

use super::sampling::{Among, Generator, Scores};
use super::{Experiment, Policy};

/// A policy's figures for each arm.
#[derive(Debug, Clone)]
pub enum Rule {
    Split(Split),
    Greedy(Greedy),
    Thompson(Thompson),
    Auto(Draws),
}

impl Rule {
    pub fn new(experiment: &Experiment) -> Rule {
        let (arms, settings) = (experiment.arms(), experiment.settings());
        match settings.policy {
            Policy::Split => Rule::Split(Split::new(arms)),
            Policy::Greedy => Rule::Greedy(Greedy::new(arms.len(), 0.0, 0.0)),
            Policy::EpsilonGreedy => Rule::Greedy(Greedy::new(arms.len(), settings.epsilon, 0.0)),
            Policy::Ucb => Rule::Greedy(Greedy::new(arms.len(), 0.0, settings.ucb_c)),
            Policy::Auto => Rule::Auto(Draws::new(arms.len())),
            Policy::Thompson => Rule::Thompson(Thompson::new(arms.len(), settings.reward)),
        }
    }

    /// Takes in what is known of an arm, and returns its expected score.
    pub fn learn(&mut self, arm: usize, fitted: &FittedModel) -> f64 {
        let (sums, pool) = (&fitted.sums[arm], &fitted.pool);
        match self {
            Rule::Split(_) => pool.merit(sums.mean().unwrap_or(pool.mean)),
            Rule::Greedy(greedy) => greedy.learn(arm, sums, pool),
            Rule::Thompson(thompson) => thompson.learn(arm, sums, pool),
            Rule::Auto(draws) => {
                fitted.auto.as_ref().map_or(0.0, |auto| draws.learn(arm, auto.score(arm, sums)))
            }
        }
    }

    /// Leaves a score for each of the arms in `scores`.
    pub fn score(
        &self,
        among: Among,
        means: &[f64],
        waiting: impl Fn(usize) -> u64,
        rng: &mut Generator,
        scores: &mut Scores,
    ) {
        match self {
            Rule::Split(split) => split.score(among, rng, scores),
            Rule::Greedy(greedy) => greedy.score(among, means, waiting, rng, scores),
            Rule::Thompson(thompson) => thompson.score(among, rng, scores),
            Rule::Auto(draws) => draws.score(among, rng, scores),
        }
    }
}

//! The policies. Each gives every arm a score, and the largest scores are served.

mod auto;
mod fitted;
mod greedy;
mod memo;
mod split;
mod thompson;

use auto::{Adjustment, Draws};
pub use fitted::FittedModel;
use greedy::Greedy;
pub use memo::Memo;
use split::Split;
use thompson::Thompson;

use super::context::Context;
use super::sampling::{Among, Generator, Scores, positions};
use super::{Experiment, Policy};

/// A policy's figures for each arm.
#[derive(Debug, Clone)]
pub enum Rule {
    Split(Split),
    Greedy(Greedy),
    Thompson(Thompson),
    Auto(Draws),
}

/// `auto`'s figures for one visitor. It keeps its memory from one decision to the next.
#[derive(Debug)]
pub struct PersonalRule {
    rule: Rule,
    means: Vec<f64>,
    adjustments: Vec<Adjustment>,
}

impl Default for PersonalRule {
    fn default() -> PersonalRule {
        PersonalRule { rule: Rule::Auto(Draws::new(0)), means: Vec::new(), adjustments: Vec::new() }
    }
}

impl Rule {
    /// The rule and the means for one visitor, over the arms of `among` alone. `None` if they are the
    /// same for everyone.
    pub fn for_visitor<'p>(
        &self,
        context: &Context,
        among: Among,
        PersonalRule { rule, means, adjustments }: &'p mut PersonalRule,
    ) -> Option<(&'p Rule, &'p [f64])> {
        match (self, &mut *rule) {
            (Rule::Auto(all), Rule::Auto(own)) if all.is_personal() => {
                own.personalise(all, context, among, means, adjustments);
                Some((rule, means))
            }
            _ => None,
        }
    }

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
            Rule::Auto(draws) => fitted.auto.as_ref().map_or(0.0, |auto| {
                draws.learn(arm, auto.score(arm, sums), auto.personal.as_ref())
            }),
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

    /// For each of the arms, the chance that a decision finds its score to be the largest.
    pub fn shares(
        &self,
        among: Among,
        means: &[f64],
        waiting: impl Fn(usize) -> u64,
        memo: &mut Memo,
    ) -> Vec<f64> {
        match self {
            Rule::Split(split) => split.shares(among).collect(),
            Rule::Greedy(greedy) => greedy.shares(among, means, waiting),
            Rule::Thompson(thompson) => thompson.shares(positions(among, means.len()), memo),
            Rule::Auto(draws) => draws.shares(among, means, waiting, memo),
        }
    }
}

/// Each score's chance of being picked as the largest, when ties fall at random.
pub fn shares_of_largest(scores: Vec<f64>) -> Vec<f64> {
    let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let ties = scores.iter().filter(|score| **score == largest).count() as f64;
    scores.into_iter().map(|score| f64::from(score == largest) / ties).collect()
}

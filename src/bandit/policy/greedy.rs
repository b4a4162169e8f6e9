//! Greedy, and its two ways to explore: epsilon-greedy and UCB1 (Auer, Cesa-Bianchi and Fischer 2002).

use rand::RngExt;

use super::shares_of_largest;
use crate::bandit::fit::{Pool, Sums};
use crate::bandit::sampling::{Among, Generator, Scores, positions};

#[derive(Debug, Clone)]
pub struct Greedy {
    epsilon: f64,
    ucb_c: f64,
    /// With those that wait for a report, or all traffic before the first would go to one arm.
    decisions: Vec<f64>,
}

impl Greedy {
    pub fn new(arms: usize, epsilon: f64, ucb_c: f64) -> Greedy {
        Greedy { epsilon, ucb_c, decisions: vec![0.0; arms] }
    }

    pub fn learn(&mut self, arm: usize, sums: &Sums, pool: &Pool) -> f64 {
        self.decisions[arm] = sums.decisions();
        pool.merit(sums.mean().unwrap_or(pool.unreported()))
    }

    pub fn score(
        &self,
        among: Among,
        means: &[f64],
        waiting: impl Fn(usize) -> u64,
        rng: &mut Generator,
        scores: &mut Scores,
    ) {
        if self.epsilon > 0.0 && rng.random::<f64>() < self.epsilon {
            // Ties fall at random.
            return scores.set(positions(among, means.len()).map(|_| 0.0));
        }
        self.bounds(among, means, waiting, scores);
    }

    pub fn shares(&self, among: Among, means: &[f64], waiting: impl Fn(usize) -> u64) -> Vec<f64> {
        let mut scores = Scores::default();
        self.bounds(among, means, waiting, &mut scores);
        let shares = shares_of_largest(scores.values().to_vec());
        let explored = self.epsilon / shares.len() as f64;
        shares.into_iter().map(|share| explored + (1.0 - self.epsilon) * share).collect()
    }

    /// Each arm's upper bound, which without a width is its mean.
    fn bounds(
        &self,
        among: Among,
        means: &[f64],
        waiting: impl Fn(usize) -> u64,
        scores: &mut Scores,
    ) {
        let arms = || positions(among, means.len());
        scores.set(arms().map(|arm| self.decisions[arm] + waiting(arm) as f64));
        let counts = scores.values();
        let width = self.ucb_c * counts.iter().sum::<f64>().max(1.0).ln().sqrt();
        for (score, arm) in counts.iter_mut().zip(arms()) {
            // An arm whose last try a half-life has discounted away is untried again.
            let untried = *score < 0.5;
            *score = if untried { f64::INFINITY } else { means[arm] + width / score.sqrt() };
        }
    }
}

//! What a policy is told: the last fit, and all that has been added since.

use std::time::Duration;

use super::auto::Auto;
use crate::bandit::fit::{
    Corrections, FitInput, Pool, Sums, Trials, Weights, with_missing_rewards, with_refunds_to_come,
};
use crate::bandit::{Cell, Evidence, Policy, Time};

#[derive(Debug)]
pub struct FittedModel {
    pub(super) sums: Vec<Sums>,
    pub(super) pool: Pool,
    pub(super) auto: Option<Auto>,
    weights: Weights,
    /// How long a decision since the fit has waited for its reward, on average.
    fresh_wait: Duration,
}

impl FittedModel {
    /// `lifetime` is about how long it is until the next fit.
    pub fn fit(
        input: &FitInput,
        evidence: &Evidence,
        lifetime: Duration,
        now: Time,
    ) -> FittedModel {
        // The textbook policies use plain counts.
        let is_auto = input.settings.policy == Policy::Auto;
        let corrections = Corrections { delay: is_auto, slots: is_auto };
        let evidence =
            with_refunds_to_come(with_missing_rewards(evidence, &input.settings, now), now);
        let trials = Trials::new(input, &evidence, corrections, now);
        let sums = trials.sums(|_, _| true);
        FittedModel {
            pool: Pool::of(&sums, &input.settings),
            auto: is_auto.then(|| Auto::fit(&trials, &sums)),
            sums,
            weights: trials.weights,
            fresh_wait: lifetime / 2,
        }
    }

    /// Adds a tally of decisions made at `cell.start`. Returns whether a new fit is called for.
    pub fn add(&mut self, arm: usize, cell: &Cell) -> bool {
        let age = self.weights.now.since(cell.start);
        let weight = self.weights.at(age, age + self.fresh_wait, cell.slot);
        self.sums[arm].add(&cell.tally, weight);
        self.auto.as_mut().is_some_and(|auto| auto.add(arm, cell, weight))
    }
}

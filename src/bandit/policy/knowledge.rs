//! What a policy is told: the last fit, and all that has been added since.

use std::time::Duration;

use super::Auto;
use crate::bandit::fit::{Corrections, Pool, Subject, Sums, Trials, Weights};
use crate::bandit::{Evidence, Policy, Tally, Time};

#[derive(Debug)]
pub struct Knowledge {
    pub(super) sums: Vec<Sums>,
    pub(super) pool: Pool,
    pub(super) auto: Option<Auto>,
    weights: Weights,
    /// How long a decision since the fit has waited for its reward, on average.
    fresh_wait: Duration,
}

impl Knowledge {
    /// `lifetime` is about how long it is until the next fit.
    pub fn fit(subject: &Subject, evidence: &Evidence, lifetime: Duration, now: Time) -> Knowledge {
        // The textbook policies use plain counts.
        let is_auto = subject.settings.policy == Policy::Auto;
        let corrections = Corrections { delay: is_auto, slots: is_auto };
        let trials = Trials::new(subject, evidence, corrections, now);
        let sums = trials.sums(None);
        let pool = Pool::of(&sums, &subject.settings);
        Knowledge {
            pool,
            auto: is_auto.then(|| Auto::fit(&trials, &sums, &pool)),
            sums,
            weights: trials.weights,
            fresh_wait: lifetime / 2,
        }
    }

    /// Adds a tally of decisions made at `at`.
    pub fn add(&mut self, arm: usize, slot: u8, at: Time, tally: &Tally) {
        let age = self.weights.now.since(at);
        let weight = self.weights.at(age, age + self.fresh_wait, slot);
        self.sums[arm].add(tally, weight);
        if let Some(auto) = &mut self.auto {
            auto.add(arm, at, tally, weight);
        }
    }
}

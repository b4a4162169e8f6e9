//! What an operator is told about each arm.

use super::fit::{self, Pool, Subject, Sums};
use super::{Evidence, Experiment, Posterior, Settings, Time};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    /// What the posterior rests on: with history, after delay, slot and discount.
    pub trials: f64,
    pub posterior: Posterior,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Estimates {
    /// In the order of the experiment's arms.
    pub arms: Vec<Estimate>,
    /// Where `auto` has seen the rates change.
    pub change: Option<Change>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub at: Time,
    /// From the trials since then.
    pub recent: Vec<Estimate>,
}

/// The ordinary posteriors under the stated prior, never a policy's sharpened ones.
pub fn estimate(experiment: &Experiment, evidence: &Evidence, now: Time) -> Estimates {
    let settings = experiment.settings();
    let sums = fit::sums(&Subject::all(experiment), settings, experiment.started, evidence, now);
    Estimates { arms: estimates(&sums, settings), change: None }
}

fn estimates(arms: &[Sums], settings: &Settings) -> Vec<Estimate> {
    let pool = Pool::of(arms, settings);
    arms.iter()
        .map(|arm| Estimate { trials: arm.trials(), posterior: pool.posterior(arm) })
        .collect()
}

//! What an operator is told about each arm.

use std::time::Duration;

use super::fit::{Corrections, Pool, Subject, Sums, Trials};
use super::policy::Auto;
use super::{Evidence, Experiment, LagBin, Policy, Posterior, Settings, Time};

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
    let subject = Subject::of(experiment);
    let corrections = Corrections { delay: !are_prompt(evidence), slots: true };
    let trials = Trials::new(&subject, evidence, corrections, now);
    let sums = trials.sums(None);
    let auto = (settings.policy == Policy::Auto)
        .then(|| Auto::fit(&trials, &sums, &Pool::of(&sums, settings)));
    let change = |at| Change { at, recent: estimates(&trials.sums(Some(at)), settings) };
    Estimates {
        arms: estimates(&sums, settings),
        change: auto.and_then(|auto| auto.last_change()).map(change),
    }
}

/// Whether nearly all rewards come sooner than a person could look, so that plain counts are right.
fn are_prompt(evidence: &Evidence) -> bool {
    let count = |from| evidence.lags.range(from..).map(|(_, count)| *count as f64).sum::<f64>();
    count(LagBin::of(Duration::from_secs(1))) <= 0.01 * count(LagBin(0))
}

fn estimates(arms: &[Sums], settings: &Settings) -> Vec<Estimate> {
    let pool = Pool::of(arms, settings);
    arms.iter()
        .map(|arm| Estimate { trials: arm.trials(), posterior: pool.posterior(arm) })
        .collect()
}

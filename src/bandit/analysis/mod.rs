//! What an experiment's evidence says to an operator.

#[cfg(test)]
mod calibration;
#[cfg(test)]
mod error_rates;
mod faults;
mod gain;
mod lift;
mod metrics;
mod odds;
mod proof;
mod ranking;
mod segments;
mod shares;
#[cfg(test)]
mod tests;
mod verdict;
#[cfg(test)]
mod world;

pub use faults::{Faults, Mismatch};
pub use gain::Gain;
pub use lift::Lift;
pub use metrics::MetricEstimate;
pub(super) use odds::Odds;
pub use proof::Obstacle;
pub use ranking::{Ranking, Standing};
pub use segments::{Breakdown, Segment, Visitors};
pub use verdict::Verdict;

use super::context::AttributeId;
use super::estimate::estimate_with_effects;
use super::fit::with_missing_rewards;
use super::{Change, Estimate, Evidence, Experiment, FEWEST_POOLED_ARMS, Policy, RewardKind, Time};
use proof::Proof;
use segments::Segmenter;

#[derive(Debug, Clone)]
pub struct Analysis {
    pub ranking: Ranking,
    /// False while the means are only a default prior's, or have no unit yet.
    pub has_means: bool,
    /// False while the chances of being best rest on a default prior.
    pub has_odds: bool,
    /// Each arm's part of the latest decisions.
    pub current_shares: Vec<f64>,
    /// When `auto` last saw some arm change.
    pub change: Option<Change>,
    /// For each attribute that has trials, the audience among them.
    pub breakdowns: Vec<Breakdown>,
    pub faults: Faults,
    pub verdict: Verdict,
    pub obstacle: Option<Obstacle>,
}

impl Analysis {
    pub fn of(experiment: &Experiment, evidence: &Evidence, now: Time) -> Analysis {
        let (estimates, effects) = estimate_with_effects(experiment, evidence, now);
        let ranking = Ranking::of(experiment, &estimates);
        let changes = estimates.iter().filter_map(|arm| arm.change);
        let change = changes.max_by_key(|change| (change.is_certain(), change.at));
        let faults = Faults::find(experiment, evidence, &estimates);
        let breakdowns = effects.map_or_else(Vec::new, |effects| {
            let (evidence, overall) = (&evidence.context, &estimates[..]);
            let segmenter =
                Segmenter { experiment, evidence, effects: &effects, overall, ranking: &ranking };
            effects.attributes.iter().map(|fit| segmenter.break_down(fit)).collect()
        });
        let is_personalised = experiment.settings().policy == Policy::Auto
            && breakdowns.iter().any(|it| it.attribute != AttributeId::AUDIENCE && it.has_effect());
        let proof = match is_personalised {
            true => Err(Obstacle::Personalised),
            false => {
                Proof::of(experiment, &with_missing_rewards(evidence, experiment.settings(), now))
            }
        };
        // The proof knows nothing of refunds that are still to come.
        let has_drifted = change.is_some()
            || !evidence.refunds.arms.is_empty()
            || experiment.settings().half_life.is_some();
        let verdict =
            match faults.is_empty() && !breakdowns.iter().any(|it| it.matters || it.may_matter) {
                true => Verdict::of(experiment, proof.as_ref().ok(), &ranking, has_drifted),
                false => Verdict::Collecting,
            };
        let current_shares = shares::current(experiment, evidence, change);
        let has_means = has_means(experiment, &estimates);
        let is_tried = |arm: &usize| estimates[*arm].trials > 0.0;
        let has_prior =
            experiment.settings().prior.is_some() || estimates.len() >= FEWEST_POOLED_ARMS;
        let has_odds = has_means && (has_prior || ranking.contenders.iter().all(is_tried));
        let obstacle = proof.err();
        Analysis {
            ranking,
            has_means,
            has_odds,
            current_shares,
            change,
            breakdowns,
            faults,
            verdict,
            obstacle,
        }
    }

    pub fn breakdown(&self, attribute: AttributeId) -> Option<&Breakdown> {
        self.breakdowns.iter().find(|it| it.attribute == attribute)
    }

    /// When some arm last changed beyond doubt.
    pub fn certain_change(&self) -> Option<Time> {
        self.change.filter(|change| change.is_certain()).map(|change| change.at)
    }
}

fn has_means(experiment: &Experiment, estimates: &[Estimate]) -> bool {
    match experiment.settings().reward {
        RewardKind::Revenue => estimates.iter().any(|arm| arm.rewards > 0.0),
        _ => experiment.settings().prior.is_some() || estimates.iter().any(|arm| arm.trials > 0.0),
    }
}

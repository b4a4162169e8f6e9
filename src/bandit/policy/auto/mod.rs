//! The `auto` policy: serve the arm with the best [`index`], and now and then probe one that may
//! have changed. [`draws`] holds what a decision reads.

mod draws;
mod index;
mod personal;
mod shares;

use std::sync::Arc;

pub use draws::Draws;
use draws::Valuation;
pub use personal::Adjustment;
use personal::Personal;

use crate::bandit::fit::{Sums, Trials, Weight};
use crate::bandit::model::{Belief, Model, Prospect};
use crate::bandit::{Cell, RewardKind};

/// Probing an arm may cost this many times what is expected to be lost by not knowing of its change.
const PROBE_BUDGET: f64 = 2.0;
/// An arm is half a contender when its horizon is this many times its trials.
const CONTENDER: f64 = 150.0;
/// The largest share of decisions that probes one arm.
const MOST_PROBES: f64 = 0.3;
/// A score that never came is taken to be this many deviations worse than the worst arm's mean.
const MISSING_SCORE_DEVIATIONS: f64 = 3.0;

#[derive(Debug, Clone)]
pub struct Auto {
    model: Model,
    prospects: Vec<Prospect>,
    /// What a visitor's context does to the arms, if there is any context.
    pub personal: Option<Arc<Personal>>,
    kind: RewardKind,
    horizon: f64,
    /// The share of decisions that are trials. Each arm counts for it by its trials, so one that is
    /// never reported does not lower what it owes.
    reported_share: f64,
    /// What a report that falls short is taken to be worth.
    missing_reward: f64,
}

impl Auto {
    pub fn fit(trials: &Trials, arms: &[Sums]) -> Auto {
        let (model, prospects) = Model::fit_with_prospects(trials);
        let settings = &trials.input.settings;
        let sum = |term: fn(&Sums) -> f64| arms.iter().map(term).sum::<f64>();
        let weighted_share = |arm: &Sums| arm.trials() * (arm.trials() / arm.decisions().max(1e-9));
        let worst = match settings.reward {
            RewardKind::Score => {
                let merits = (0..arms.len()).map(|arm| model.sign * model.belief(arm).mean);
                let margin = MISSING_SCORE_DEVIATIONS * model.score_deviation();
                model.sign * (merits.fold(f64::INFINITY, f64::min) - margin)
            }
            _ => f64::from(settings.minimize),
        };
        let variance = model.typical_variance();
        let horizon =
            index::horizon(sum(Sums::trials), variance, arms.len(), trials.removed_share());
        let personal = |effects| Arc::new(Personal::new(effects, horizon * variance, model.sign));
        Auto {
            personal: model.effects.as_ref().map(personal),
            kind: settings.reward,
            horizon,
            reported_share: (sum(weighted_share) + 1.0) / (sum(Sums::trials) + 1.0),
            missing_reward: settings.missing_reward.unwrap_or(worst),
            model,
            prospects,
        }
    }

    /// Adds to an arm between fits. Returns whether a new fit is called for.
    pub fn add(&mut self, arm: usize, cell: &Cell, weight: Weight) -> bool {
        self.model.add(arm, cell, weight)
    }

    pub fn score(&self, arm: usize, sums: &Sums) -> Valuation {
        let belief @ Belief { mean, deviation, trials, .. } = self.model.belief(arm);
        // Outcomes that are on their way leave the mean alone, but are no longer to be hoped for.
        let unreported = (self.reported_share * sums.decisions() - sums.trials()).max(0.0);
        let all_trials = trials + sums.immature() + unreported;
        let deviation = deviation * (trials / all_trials).sqrt();
        let belief = Belief { deviation, trials: all_trials, ..belief };
        let sign = self.model.sign;
        // While the level moves, arms that took turns would be judged on different hours. So the
        // contenders get a full draw, as in Thompson sampling, which interleaves them.
        let drawn = self.model.level_probability() / (1.0 + self.horizon / all_trials / CONTENDER);
        let mut score = Valuation {
            drawn,
            mean: sign * mean,
            bonus: index::bonus(belief, self.horizon, self.kind, sign, drawn),
            deviation,
            trials: all_trials,
            slope: sign * self.model.slope(mean),
            probe_share: PROBE_BUDGET * self.model.expected_gain(arm, &self.prospects[arm]),
        };
        if let Some(shortfall) = self.model.shortfall(arm) {
            let share = shortfall.share;
            score.mean = share * score.mean + (1.0 - share) * sign * self.missing_reward;
            (score.bonus, score.deviation) = (share * score.bonus, share * score.deviation);
            score.slope *= share;
            score.probe_share = MOST_PROBES * shortfall.recovery.map_or(0.0, |it| it.probability());
        }
        Valuation { probe_share: score.probe_share.min(MOST_PROBES), ..score }
    }
}

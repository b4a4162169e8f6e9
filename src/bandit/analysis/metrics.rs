//! Each arm's mean of a metric, by the same model as its mean reward.

use super::{Ranking, Standing, has_means};
use crate::bandit::{
    ArmEvidence, Bucket, Cell, Definition, Evidence, Experiment, MetricId, Policy, Settings, Tally,
    Time, estimate,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MetricEstimate {
    /// All that was reported for the arm.
    pub total: Tally,
    /// The mean and its 95% interval. `None` while the arm has no trials.
    pub mean: Option<(f64, [f64; 2])>,
}

impl MetricEstimate {
    /// In the order of the experiment's arms.
    pub fn all(
        metric: MetricId,
        experiment: &Experiment,
        evidence: &Evidence,
        now: Time,
    ) -> Vec<MetricEstimate> {
        let values = evidence.measures.metrics.get(&metric).cloned().unwrap_or_default();
        let total = |arm| values.arms.get(arm).map(ArmEvidence::total).unwrap_or_default();
        let totals: Vec<Tally> = experiment.arms().iter().map(|arm| total(&arm.id)).collect();

        let since = experiment.metrics_since.get(&metric).copied();
        let evidence = with_decisions(values, evidence, since, now);
        let experiment = as_reward(metric, experiment, &evidence.total());
        let estimates = estimate(&experiment, &evidence, now);
        let has_means = has_means(&experiment, &estimates);
        let of_arm = |(total, arm): (Tally, &Standing)| {
            let is_known = has_means && arm.estimate.trials > 0.0;
            MetricEstimate { total, mean: is_known.then(|| (arm.mean, arm.interval())) }
        };
        totals.into_iter().zip(&Ranking::of(&experiment, &estimates).arms).map(of_arm).collect()
    }
}

/// The experiment, with the metric for its reward. No trials are cut off at a change, as `auto` would.
///
/// Rates are not pooled, which would hide the one arm that is far from the rest. Their prior is worth
/// half of the rarer outcome, at the rate of `all` trials.
fn as_reward(metric: MetricId, experiment: &Experiment, all: &Tally) -> Experiment {
    let (reward, Settings { window, policy, .. }) = (metric.kind(), experiment.settings());
    let policy = if *policy == Policy::Split { Policy::Split } else { Policy::Thompson };
    let rate = (all.sum.hi() + 0.5) / (all.trials(reward) as f64 + 1.0);
    let prior = [rate, 1.0 - rate].map(|share| 0.5 * share / rate.min(1.0 - rate));
    let prior = reward.is_binary().then_some(prior);
    let settings = Settings { reward, window: *window, policy, prior, ..Settings::default() };
    let definition = Definition::from_parts(experiment.arms().to_vec(), settings);
    let definition = definition.expect("the arms have been checked");
    Experiment { definition, history: Default::default(), ..experiment.clone() }
}

/// Adds the decisions to a metric's `values`. Both are left out from before it was measured.
fn with_decisions(
    mut values: Evidence,
    all: &Evidence,
    since: Option<Time>,
    now: Time,
) -> Evidence {
    let from = since.map_or(Time(0), |since| first_whole_bucket(all, since, now));
    for (id, arm) in &all.arms {
        let decisions = arm.cells.iter().filter(|cell| cell.tally.decisions != 0).map(|cell| {
            let tally = Tally { decisions: cell.tally.decisions, ..Tally::default() };
            Cell { tally, magnitude: Default::default(), ..*cell }
        });
        values.arms.entry(*id).or_default().cells.extend(decisions);
    }
    for arm in values.arms.values_mut() {
        arm.cells.sort_by_key(Cell::order);
        arm.age(now);
        arm.cells.retain(|cell| cell.start >= from);
    }
    values
}

/// The bucket that holds `since` may also hold decisions that were not measured. It is left out
/// once there are later ones to go by.
fn first_whole_bucket(evidence: &Evidence, since: Time, now: Time) -> Time {
    let Bucket { start, end } = Bucket::of(since, now);
    let cells = || evidence.arms.values().flat_map(|arm| &arm.cells);
    if cells().any(|cell| cell.start >= end) { end } else { start }
}

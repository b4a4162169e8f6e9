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
        let (experiment, evidence) =
            (as_reward(metric, experiment), with_decisions(values, evidence, since, now));
        let estimates = estimate(&experiment, &evidence, now);
        let has_means = has_means(&experiment, &estimates);
        let of_arm = |(total, arm): (Tally, &Standing)| {
            let is_known = has_means && arm.estimate.trials > 0.0;
            MetricEstimate { total, mean: is_known.then(|| (arm.mean, arm.interval())) }
        };
        totals.into_iter().zip(&Ranking::of(&experiment, &estimates).arms).map(of_arm).collect()
    }
}

/// The experiment, with the metric for its reward. As under `split`, arms are compared within each
/// stretch of time, and no trials are cut off at a change.
fn as_reward(metric: MetricId, experiment: &Experiment) -> Experiment {
    let (window, policy) = (experiment.settings().window, Policy::Split);
    let settings = Settings { reward: metric.kind(), window, policy, ..Settings::default() };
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

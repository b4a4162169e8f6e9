//! What is wrong with the data. No arm is named while one of these shows.

use std::collections::BTreeMap;
use std::time::Duration;

use super::proof::has_separate_audiences;
use crate::bandit::{Estimate, Evidence, Experiment, Policy, Tally, Time};

/// Sound counts ever reach this Bayes factor against their weights in one run in so many.
const MISMATCH_ODDS: f64 = 1000.0;
/// The counts may follow other weights instead, drawn around the given ones as this many
/// decisions would leave them.
const MISMATCH_PRIOR: f64 = 100.0;
/// New weights reach every pod of a fleet within this time.
const SPREAD: Duration = Duration::from_secs(2);

/// An arm is a position in the experiment.
#[derive(Debug, Clone, Default)]
pub struct Faults {
    /// An arm's outlier without which another arm would lead on plain totals.
    pub outlier: Option<(usize, f64)>,
    /// The enabled arms whose reports fall short.
    pub unreported: Vec<usize>,
    pub mismatch: Option<Mismatch>,
}

/// A sample ratio mismatch: under `split`, the arms' counts do not match their weights.
#[derive(Debug, Clone, Copy)]
pub struct Mismatch {
    /// The arm that is furthest from its share.
    pub arm: usize,
    pub share: f64,
    pub expected_share: f64,
    pub is_in_history: bool,
}

impl Faults {
    pub fn find(experiment: &Experiment, evidence: &Evidence, estimates: &[Estimate]) -> Faults {
        let is_enabled = |arm: &usize| experiment.is_enabled(&experiment.arms()[*arm]);
        let enabled: Vec<usize> = (0..estimates.len()).filter(is_enabled).collect();
        Faults {
            outlier: deciding_outlier(experiment, evidence, estimates, &enabled),
            mismatch: mismatch(experiment, evidence, &enabled),
            unreported: enabled
                .into_iter()
                .filter(|arm| estimates[*arm].shortfall.is_some())
                .collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.outlier.is_none() && self.unreported.is_empty() && self.mismatch.is_none()
    }
}

fn deciding_outlier(
    experiment: &Experiment,
    evidence: &Evidence,
    estimates: &[Estimate],
    enabled: &[usize],
) -> Option<(usize, f64)> {
    let outliers: Vec<_> =
        enabled.iter().filter_map(|&arm| Some((arm, estimates[arm].outlier?))).collect();
    if outliers.is_empty() {
        return None;
    }
    let settings = experiment.settings();
    let plain_merit = |arm: usize, left_out: Option<f64>| {
        let arm = &experiment.arms()[arm];
        let live = evidence.arms.get(&arm.id).into_iter().flat_map(|arm| &arm.cells);
        let mut total: Tally =
            live.map(|it| &it.tally).chain(experiment.history.get(&arm.name)).sum();
        total += &-left_out.map(Tally::of_reward).unwrap_or_default();
        let trials = total.trials(settings.reward) as f64;
        if trials > 0.0 { settings.sign() * total.sum.hi() / trials } else { f64::NEG_INFINITY }
    };
    let mut merits: Vec<_> = enabled.iter().map(|&arm| (arm, plain_merit(arm, None))).collect();
    merits.sort_by(|a, b| b.1.total_cmp(&a.1));
    let [(leader, first), (_, second), ..] = merits[..] else { return None };
    outliers.into_iter().find(|&(arm, value)| match plain_merit(arm, Some(value)) {
        without if arm == leader => without < second,
        without => without > first,
    })
}

fn mismatch(experiment: &Experiment, evidence: &Evidence, enabled: &[usize]) -> Option<Mismatch> {
    let (arms, settings) = (experiment.arms(), experiment.settings());
    if settings.policy != Policy::Split {
        return None;
    }
    if evidence.first_trial().is_none() {
        let past = |&arm: &usize| {
            let trials = experiment.history.get(&arms[arm].name)?.decisions;
            Some(Count { arm, weight: arms[arm].weight, decisions: trials as f64 })
        };
        let counts: Vec<Count> = enabled.iter().filter_map(past).collect();
        let mismatch = test_counts(counts).filter(|_| settings.weights_given)?;
        return Some(Mismatch { is_in_history: true, ..mismatch });
    }
    // The verdict tells of audiences, and counts cannot be expected to match under them.
    if has_separate_audiences(evidence) {
        return None;
    }
    let weights: f64 = enabled.iter().map(|&arm| arms[arm].weight).sum();
    let unfloored = (1.0 - settings.floor * enabled.len() as f64).max(0.0) / weights.max(1e-300);
    let holdout = if enabled.first() == Some(&0) { settings.holdout } else { 0.0 };
    let first_slots = |arm: usize, from: Time| {
        let cells = evidence.arms.get(&arms[arm].id).into_iter().flat_map(|arm| &arm.cells);
        cells.filter(move |cell| cell.slot == 0 && cell.start >= from)
    };
    let test_from = |from| {
        let count = |&arm: &usize| Count {
            arm,
            weight: (1.0 - holdout) * (settings.floor + unfloored * arms[arm].weight)
                + if arm == 0 { holdout } else { 0.0 },
            decisions: first_slots(arm, from).map(|cell| cell.tally.decisions as f64).sum(),
        };
        test_counts(enabled.iter().map(count).collect())
    };
    let is_reallocated = experiment.reallocated > experiment.started;
    let from = if is_reallocated { experiment.reallocated + SPREAD } else { Time(0) };
    test_from(from)?;
    // A mismatch that has ended, as at the end of a rollout, no longer calls for anything.
    let mut by_start = BTreeMap::<Time, i64>::new();
    for cell in enabled.iter().flat_map(|&arm| first_slots(arm, from)) {
        *by_start.entry(cell.start).or_default() += cell.tally.decisions;
    }
    let mut left = by_start.values().sum::<i64>() / 2;
    let (&later_half, _) = by_start.iter().rev().find(|(_, decisions)| {
        left -= **decisions;
        left <= 0
    })?;
    test_from(later_half)
}

struct Count {
    arm: usize,
    weight: f64,
    decisions: f64,
}

/// A test of counts against weights that may be looked at any time (Lindon and Malek 2022).
fn test_counts(mut counts: Vec<Count>) -> Option<Mismatch> {
    counts.retain(|count| count.weight > 0.0 && count.decisions >= 0.0);
    let weights: f64 = counts.iter().map(|count| count.weight).sum();
    let all: f64 = counts.iter().map(|count| count.decisions).sum();
    let mut ln_factor = libm::lgamma(MISMATCH_PRIOR) - libm::lgamma(MISMATCH_PRIOR + all);
    for Count { weight, decisions, .. } in &counts {
        let (share, prior) = (weight / weights, MISMATCH_PRIOR * weight / weights);
        ln_factor +=
            libm::lgamma(prior + decisions) - libm::lgamma(prior) - decisions * libm::log(share);
    }
    let distance = |it: &Count| (it.decisions / all - it.weight / weights).abs();
    let furthest = counts.iter().max_by(|a, b| distance(a).total_cmp(&distance(b)))?;
    (ln_factor > libm::log(MISMATCH_ODDS)).then(|| Mismatch {
        arm: furthest.arm,
        share: furthest.decisions / all,
        expected_share: furthest.weight / weights,
        is_in_history: false,
    })
}

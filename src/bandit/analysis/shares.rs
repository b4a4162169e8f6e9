//! Where the traffic goes at present.

use std::collections::BTreeMap;

use crate::bandit::{Change, Evidence, Experiment, Time};

/// "At present" is the latest twentieth of the decisions, and at least a thousand of them.
const LATEST_SHARE: f64 = 0.05;
const FEWEST_DECISIONS: f64 = 1000.0;

/// Each arm's part of the latest decisions. They go back no further than the last change of rates
/// or of weights, unless none has been made since.
pub fn current(experiment: &Experiment, evidence: &Evidence, change: Option<Change>) -> Vec<f64> {
    let arms = experiment.arms();
    let pinned = experiment.pin.as_ref().map(|(name, _)| name);
    if arms.iter().any(|arm| Some(&arm.name) == pinned && experiment.is_enabled(arm)) {
        return arms.iter().map(|arm| f64::from(Some(&arm.name) == pinned)).collect();
    }
    let served =
        |arm: usize| evidence.arms.get(&arms[arm].id).filter(|_| experiment.is_enabled(&arms[arm]));
    let mut by_start = BTreeMap::<Time, f64>::new();
    for cell in (0..arms.len()).filter_map(served).flat_map(|arm| &arm.cells) {
        *by_start.entry(cell.start).or_default() += cell.tally.decisions as f64;
    }
    let wanted = FEWEST_DECISIONS.max(LATEST_SHARE * by_start.values().sum::<f64>());
    let earliest = change.map_or(experiment.reallocated, |it| it.at.max(experiment.reallocated));
    let (mut from, mut all) = (Time(u64::MAX), 0.0);
    for (start, decisions) in by_start.into_iter().rev() {
        if all >= wanted || (all > 0.0 && start < earliest && earliest > experiment.started) {
            break;
        }
        (from, all) = (start, all + decisions);
    }
    let share = |arm: usize| {
        let cells = served(arm).map_or(&[][..], |arm| arm.cells_in(&(from..Time(u64::MAX))));
        let decisions = cells.iter().map(|cell| cell.tally.decisions).sum::<i64>();
        (decisions as f64 / all.max(1.0)).clamp(0.0, 1.0)
    };
    (0..arms.len()).map(share).collect()
}

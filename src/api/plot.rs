//! The data for pictures of the leading arms.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::bandit::analysis::Analysis;
use crate::bandit::{
    ArmEvidence, Bucket, Distribution, Evidence, Experiment, Posterior, Tally, Time,
};
use crate::proto;

const ARMS: usize = 8;
const POINTS: u32 = 120;
/// Young buckets are joined, so that there are at most about this many periods.
const PERIODS: u32 = 16;
const FEWEST_TRIALS: i64 = 50;

pub fn of(
    experiment: &Experiment,
    evidence: &Evidence,
    analysis: &Analysis,
    now: Time,
) -> proto::Plot {
    let decisions =
        |span| evidence.arms.values().map(|arm| tally(arm, span).decisions as f64).sum();
    let spans = spans(evidence, now);
    let all_decisions: Vec<f64> = spans.iter().map(decisions).collect();
    let curves = |index: usize| {
        let (arm, estimate) = (&experiment.arms()[index], &analysis.ranking.arms[index].estimate);
        let period = |(span, all): (&Range<Time>, &f64)| {
            let tally = evidence.arms.get(&arm.id).map(|arm| tally(arm, span)).unwrap_or_default();
            let trials = tally.trials(experiment.settings().reward);
            proto::Period {
                start_ms: span.start.max(experiment.started).min(span.end).0,
                end_ms: span.end.0,
                share: tally.decisions as f64 / all.max(1.0),
                mean: (trials >= FEWEST_TRIALS).then(|| tally.sum.hi() / trials as f64),
            }
        };
        proto::PlotArm {
            name: arm.name.clone(),
            density: if analysis.has_means && estimate.trials > 0.0 {
                density(estimate.posterior)
            } else {
                Vec::new()
            },
            periods: spans.iter().zip(&all_decisions).map(period).collect(),
        }
    };
    let mut best = analysis.ranking.best_first();
    best.truncate(ARMS);
    // An arm then keeps its colour when the lead changes.
    best.sort_unstable();
    proto::Plot { arms: best.into_iter().map(curves).collect() }
}

fn density(posterior: Posterior) -> Vec<proto::Point> {
    let distribution = Distribution::of(posterior);
    let [from, to] = [0.001, 0.999].map(|chance| distribution.quantile(chance));
    let values = (0..=POINTS).map(|step| from + (to - from) * f64::from(step) / f64::from(POINTS));
    values.map(|x| proto::Point { x, y: distribution.density(x) }).collect()
}

/// Stretches of time that hold all trials, each made of whole buckets.
fn spans(evidence: &Evidence, now: Time) -> Vec<Range<Time>> {
    let cells = evidence.arms.values().flat_map(|arm| &arm.cells);
    let buckets = cells.map(|cell| Bucket::of(cell.start, now));
    let buckets: BTreeMap<Time, Time> = buckets.map(|bucket| (bucket.start, bucket.end)).collect();
    let Some((first, last)) = buckets.keys().next().zip(buckets.values().last()) else {
        return Vec::new();
    };
    let shortest = last.since(*first) / PERIODS;
    let mut spans: Vec<Range<Time>> = Vec::new();
    for (start, end) in buckets {
        match spans.last_mut() {
            Some(span) if start.since(span.start) < shortest => span.end = end,
            _ => spans.push(start..end),
        }
    }
    spans
}

fn tally(arm: &ArmEvidence, span: &Range<Time>) -> Tally {
    arm.cells_in(span).iter().map(|cell| &cell.tally).sum()
}

//! Refunds that are still to come.
//!
//! They take days, so an arm with many would always seem to have just improved. If a share r of its
//! revenue is refunded in the end, and a share F of refunds has come by some age, then a cell of
//! that age holds 1 − rF of its orders' worth, and will keep 1 − r.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::delay::Delay;
use super::timeline::Timeline;
use crate::bandit::{Cell, Evidence, Tally, Time};

/// An arm's share of refunds starts from that of all arms, which counts as so many orders.
const POOLED_ORDERS: f64 = 10.0;
const MOST_REFUNDED: f64 = 0.95;

/// The evidence as it is expected to be once its refunds have come.
pub fn with_refunds_to_come(mut evidence: Cow<'_, Evidence>, now: Time) -> Cow<'_, Evidence> {
    let Some(first) = evidence.first_trial().filter(|_| !evidence.refunds.arms.is_empty()) else {
        return evidence;
    };
    let Evidence { arms, refunds, .. } = evidence.to_mut();
    let timeline = Timeline::new(first, now);
    let by_bucket = |cells: &[Cell]| {
        let mut buckets = vec![Tally::default(); timeline.ages.len()];
        timeline.place(cells).for_each(|(bucket, cell)| buckets[bucket] += &cell.tally);
        buckets
    };
    let mut all = vec![Tally::default(); timeline.ages.len()];
    for arm in arms.values() {
        timeline.place(&arm.cells).for_each(|(bucket, cell)| all[bucket] += &cell.tally);
    }
    let cohorts = timeline.ages.iter().zip(&all).map(|(age, it)| (*age, it.rewards.max(0) as f64));
    let delay = Delay::learn(&refunds.lags, &cohorts.collect::<Vec<_>>());
    let arrived: Vec<f64> = timeline.ages.iter().map(|age| delay.arrived_by(*age)).collect();

    let (taken, held): (Tally, Tally) = (refunds.arms.values().sum(), all.iter().sum());
    let measures: [fn(&Tally) -> f64; 2] = [|it| it.rewards as f64, |it| it.sum.hi()];
    let pooled = measures.map(|of| {
        let order = of(&held).max(0.0) / held.rewards.max(1) as f64;
        let share = refunded_share(&all, &arrived, of, of(&taken), (0.0, order));
        (of, (share, POOLED_ORDERS * order))
    });
    for (id, arm) in arms {
        let (buckets, taken) =
            (by_bucket(&arm.cells), refunds.arms.get(id).copied().unwrap_or_default());
        let shares =
            pooled.map(|(of, prior)| refunded_share(&buckets, &arrived, of, of(&taken), prior));
        let places: Vec<usize> = timeline.place(&arm.cells).map(|(bucket, _)| bucket).collect();
        // A cell holds whole orders, so what rounding leaves is carried on to the next of its size.
        let mut carried = BTreeMap::new();
        for (cell, bucket) in
            arm.cells.iter_mut().zip(places).filter(|(it, _)| it.tally.rewards > 0)
        {
            let [orders, worth] = shares.map(|r| (1.0 - r) / (1.0 - r * arrived[bucket]));
            let (before, carry) =
                (cell.tally.rewards as f64, carried.entry(cell.magnitude).or_insert(0.0));
            let after = (before * orders + *carry).round().max(0.0);
            *carry += before * orders - after;
            let (part, size) = (after / before, worth / orders);
            cell.tally.rewards = after as i64;
            cell.tally.sum *= part * size;
            cell.tally.squares *= part * size * size;
        }
    }
    evidence
}

/// The share r at which `buckets` would have lost `taken` by now. `prior` is a share and its weight.
fn refunded_share(
    buckets: &[Tally],
    arrived: &[f64],
    of: fn(&Tally) -> f64,
    taken: f64,
    (prior, weight): (f64, f64),
) -> f64 {
    let (mut low, mut high) = (0.0, MOST_REFUNDED);
    for _ in 0..20 {
        let r = (low + high) / 2.0;
        let lost =
            |(it, arrived): (&Tally, &f64)| of(it).max(0.0) * r * arrived / (1.0 - r * arrived);
        let excess =
            buckets.iter().zip(arrived).map(lost).sum::<f64>() - taken + weight * (r - prior);
        *(if excess < 0.0 { &mut low } else { &mut high }) = r;
    }
    low
}

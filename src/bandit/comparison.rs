//! How pairs of arms did while they ran side by side.
//!
//! Two arms are compared within a stratum, which is one slot in one bucket, and the strata are
//! summed, as in Mantel and Haenszel (1959). A good hour then lifts both arms or neither. Buckets
//! merge as they age, which would mix good hours with bad, so each merge leaves behind the
//! difference that it made. Every reward is thus compared as finely as when it arrived.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{ArmEvidence, ArmId, Bucket, RewardKind, Tally, Time, limits};

/// A decision's count and its reward may be stamped some milliseconds apart.
const SHORTEST_STRATUM_MS: u64 = 1024;
/// Each stratum costs about one trial's worth of information, so smaller ones just merge.
const SMALLEST_SPLIT: f64 = 64.0;

/// One arm against another, over some strata.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Comparison {
    /// How much more the first arm earned than its share of what both did.
    pub lead: f64,
    /// The variance of `lead` if the two arms' rewards are alike.
    pub expected: f64,
    /// Its variance from each arm's own rewards, which one lucky order does not fool.
    pub observed: f64,
}

/// What [`super::Evidence`] keeps so that merging buckets changes no comparison.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Carried {
    /// Earlier buckets merged while there were too many arms to pair, and are left out.
    pub since: Time,
    /// To add to the comparison of the buckets as they are now. The lower id comes first.
    pub pairs: BTreeMap<(ArmId, ArmId), Comparison>,
}

type Arms = BTreeMap<ArmId, ArmEvidence>;
pub(super) type Pairs = BTreeMap<(ArmId, ArmId), Comparison>;
/// The arms that ran in a stratum.
pub(super) type Stratum = BTreeMap<ArmId, Tally>;

impl Carried {
    /// Takes note of the merges that are due at `now`, before they are made.
    pub(super) fn note_merges(&mut self, arms: &Arms, kind: RewardKind, now: Time) {
        if arms.len() > limits::COMPARED_ARMS {
            self.since = arms.values().map(|arm| arm.last_active).fold(self.since, Time::max);
            self.pairs.clear();
            return;
        }
        let mut merging = BTreeSet::new();
        for cell in arms.values().flat_map(|arm| &arm.cells) {
            let bucket = Bucket::of(cell.start, now);
            if stratum_start(bucket.start) != stratum_start(cell.start) {
                merging.insert((bucket.start, bucket.end));
            }
        }
        for (start, end) in merging {
            let cells = arms.values().flat_map(|arm| arm.cells_in(&(start..end)));
            if cells.map(|cell| cell.tally.trials(kind) as f64).sum::<f64>() < SMALLEST_SPLIT {
                continue;
            }
            let parts = strata(arms, start..end);
            let mut wholes = BTreeMap::<u8, Vec<_>>::new();
            for ((start, slot), part) in &parts {
                wholes.entry(*slot).or_default().push((*start, part));
            }
            for parts in wholes.values() {
                self.note_merge(start, parts, kind);
            }
        }
    }

    fn note_merge(&mut self, start: Time, parts: &[(Time, &Stratum)], kind: RewardKind) {
        let mut whole = Stratum::new();
        for (arm, tally) in parts.iter().flat_map(|(_, part)| *part) {
            *whole.entry(*arm).or_default() += tally;
        }
        for (pair, [a, b]) in pairs(&whole, kind) {
            if a.trials + b.trials < SMALLEST_SPLIT {
                continue;
            }
            let carried = self.pairs.entry(pair).or_default();
            for (_, part) in parts.iter().filter(|(start, _)| *start >= self.since) {
                let side = |arm| Side::of(part.get(&arm)?, kind);
                if let Some((a, b)) = side(pair.0).zip(side(pair.1)) {
                    carried.add(Comparison::of(a, b), 1.0);
                }
            }
            if start >= self.since {
                carried.add(Comparison::of(a, b), -1.0);
            }
        }
    }

    /// Every pair's comparison, with `history` as one more stratum.
    pub(super) fn compare(&self, arms: &Arms, history: Stratum, kind: RewardKind) -> Pairs {
        let mut sums = self.pairs.clone();
        let live = strata(arms, Time(0)..Time(u64::MAX))
            .into_iter()
            .filter(|((start, _), _)| *start >= self.since);
        for stratum in live.map(|(_, stratum)| stratum).chain([history]) {
            for (pair, [a, b]) in pairs(&stratum, kind) {
                sums.entry(pair).or_default().add(Comparison::of(a, b), 1.0);
            }
        }
        sums
    }
}

impl Comparison {
    fn of(a: Side, b: Side) -> Comparison {
        let trials = a.trials + b.trials;
        let (share_a, share_b) = (a.trials / trials, b.trials / trials);
        let gap = a.mean - b.mean;
        // Squared deviations from the mean of both, which took one trial's freedom to find.
        let unbiased = trials / (trials - 1.0);
        let spread_a = unbiased * (a.spread + a.trials * (share_b * gap).powi(2));
        let spread_b = unbiased * (b.spread + b.trials * (share_a * gap).powi(2));
        Comparison {
            lead: a.trials * share_b * gap,
            expected: share_a * share_b * (spread_a + spread_b),
            observed: share_b.powi(2) * spread_a + share_a.powi(2) * spread_b,
        }
    }

    fn add(&mut self, other: Comparison, sign: f64) {
        self.lead += sign * other.lead;
        self.expected += sign * other.expected;
        self.observed += sign * other.observed;
    }
}

/// One arm's trials in a stratum.
#[derive(Clone, Copy)]
struct Side {
    trials: f64,
    mean: f64,
    spread: f64,
}

impl Side {
    fn of(tally: &Tally, kind: RewardKind) -> Option<Side> {
        let trials = tally.trials(kind) as f64;
        let side = || Side { trials, mean: tally.sum.hi() / trials, spread: tally.spread(trials) };
        (trials > 0.0).then(side)
    }
}

fn pairs(stratum: &Stratum, kind: RewardKind) -> Vec<((ArmId, ArmId), [Side; 2])> {
    let side = |(arm, tally): (&ArmId, _)| Some((*arm, Side::of(tally, kind)?));
    let sides: Vec<_> = stratum.iter().filter_map(side).collect();
    let with_later = |(index, &(first, a)): (usize, &(ArmId, Side))| {
        sides[index + 1..].iter().map(move |&(second, b)| ((first, second), [a, b]))
    };
    sides.iter().enumerate().flat_map(with_later).collect()
}

/// The strata within `span`, by start and slot.
fn strata(arms: &Arms, span: Range<Time>) -> BTreeMap<(Time, u8), Stratum> {
    let mut strata = BTreeMap::<_, Stratum>::new();
    for (id, arm) in arms {
        for cell in arm.cells_in(&span) {
            let stratum = strata.entry((stratum_start(cell.start), cell.slot)).or_default();
            *stratum.entry(*id).or_default() += &cell.tally;
        }
    }
    strata
}

fn stratum_start(at: Time) -> Time {
    Time(at.0 - at.0 % SHORTEST_STRATUM_MS)
}

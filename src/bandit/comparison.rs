//! How pairs of arms did while they ran side by side.
//!
//! Two arms are compared within a stratum, which is one slot in one bucket, and the strata are
//! summed, as in Mantel and Haenszel (1959). A good hour then lifts both arms or neither. Buckets
//! merge as they age, which would mix good hours with bad, so each merge leaves behind the
//! difference that it made. Every reward is thus compared as finely as when it arrived. If the
//! arms' shares moved within a bucket, that is not fine enough, and it takes no later rewards.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use super::{ArmEvidence, ArmId, Bucket, RewardKind, Tally, Time, limits};

/// A decision's count and its reward may be stamped some milliseconds apart.
const SHORTEST_STRATUM_MS: u64 = 64;
/// Each stratum costs about one trial's worth of information, so smaller ones just merge.
const SMALLEST_SPLIT: f64 = 64.0;
/// Rates are taken to move by up to their own size in this time.
const SWING: Duration = Duration::from_hours(4);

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

/// What the evidence keeps so that merging buckets changes no comparison.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MergeCorrection {
    /// Earlier buckets merged while there were too many arms to pair, and are left out.
    pub since: Time,
    /// The starts of the buckets in which shares moved. `pairs` holds all that counts of them.
    pub closed: BTreeSet<Time>,
    /// To add to the comparison of the buckets as they are now. The lower id comes first.
    pub pairs: BTreeMap<(ArmId, ArmId), Comparison>,
}

type Arms = BTreeMap<ArmId, ArmEvidence>;
pub(super) type Pairs = BTreeMap<(ArmId, ArmId), Comparison>;
/// The arms that ran in a stratum.
pub(super) type Stratum = BTreeMap<ArmId, Tally>;

impl MergeCorrection {
    /// Takes note of the merges that are due at `now`, before they are made.
    pub(super) fn note_merges(&mut self, arms: &Arms, kind: RewardKind, now: Time) {
        if arms.len() > limits::COMPARED_ARMS {
            self.since = arms.values().map(|arm| arm.last_active).fold(self.since, Time::max);
            self.closed.clear();
            self.pairs.clear();
            return;
        }
        let mut merging = BTreeSet::new();
        let starts = arms.values().flat_map(|arm| &arm.cells).map(|cell| cell.start);
        for start in starts.chain(self.closed.iter().copied()) {
            let bucket = Bucket::of(start, now);
            if stratum_start(bucket.start) != stratum_start(start) {
                merging.insert((bucket.start, bucket.end));
            }
        }
        for (start, end) in merging {
            self.note_merge(arms, start..end, kind);
        }
    }

    fn note_merge(&mut self, arms: &Arms, bucket: Range<Time>, kind: RewardKind) {
        let was_closed = self.closed.range(bucket.clone()).next().is_some();
        let cells = arms.values().flat_map(|arm| arm.cells_in(&bucket));
        let trials: f64 = cells.map(|cell| cell.tally.trials(kind) as f64).sum();
        if trials < SMALLEST_SPLIT && !was_closed {
            return;
        }
        let merges = Merge::all(&strata(arms, bucket.clone()), kind);
        let swing = bucket.end.since(bucket.start).div_duration_f64(SWING).min(1.0);
        let closes = was_closed || merges.iter().any(|merge| merge.is_uneven(swing));
        for Merge { pair, parts, whole } in merges {
            let counts = !closes && self.is_open(bucket.start);
            let mut change = Comparison::default();
            for (_, sides) in parts.iter().filter(|(start, _)| self.is_open(*start)) {
                change.add(Comparison::of(*sides), 1.0);
            }
            if counts {
                change.add(Comparison::of(whole), -1.0);
            }
            if !counts || whole[0].trials + whole[1].trials >= SMALLEST_SPLIT {
                self.pairs.entry(pair).or_default().add(change, 1.0);
            }
        }
        if closes {
            self.closed.retain(|start| !bucket.contains(start));
            self.closed.insert(bucket.start);
        }
    }

    fn is_open(&self, start: Time) -> bool {
        start >= self.since && !self.closed.contains(&start)
    }

    /// Every pair's comparison, with `history` as one more stratum.
    pub(super) fn compare(&self, arms: &Arms, history: Stratum, kind: RewardKind) -> Pairs {
        let mut sums = self.pairs.clone();
        let live = strata(arms, Time(0)..Time(u64::MAX)).into_iter();
        let open = live.filter(|((start, _), _)| self.is_open(*start));
        for stratum in open.map(|(_, stratum)| stratum).chain([history]) {
            for (pair, sides) in pairs(&stratum, kind) {
                sums.entry(pair).or_default().add(Comparison::of(sides), 1.0);
            }
        }
        sums
    }
}

/// What merging buckets has done to one arm's sums.
#[derive(Debug, Clone, Copy)]
pub struct MergeBias {
    /// How much more the arm seems to have earned than it did side by side with the others.
    pub rewards: f64,
    /// The share of its seeming information that is of running side by side.
    pub information_left: f64,
}

impl MergeBias {
    /// For the arms whose comparison before the merges differs beyond chance from the one after.
    /// That is Hausman's (1978) test: the difference's variance is that of the information lost.
    pub fn by_arm(
        arms: &Arms,
        merge_correction: &MergeCorrection,
        kind: RewardKind,
    ) -> BTreeMap<ArmId, MergeBias> {
        let mut biases = BTreeMap::new();
        if merge_correction.pairs.is_empty() {
            return biases;
        }
        let unmerged = merge_correction.compare(arms, Stratum::new(), kind);
        let uncorrected = MergeCorrection { since: merge_correction.since, ..Default::default() };
        let trials = |arm| arms.get(&arm).map_or(0.0, |arm| arm.total().trials(kind) as f64);
        let all_trials: f64 = arms.keys().copied().map(trials).sum();
        for ((a, b), merged) in uncorrected.compare(arms, Stratum::new(), kind) {
            let side_by_side = unmerged.get(&(a, b)).copied().unwrap_or_default();
            let excess = merged.lead - side_by_side.lead;
            let lost = (merged.expected - side_by_side.expected).max(0.05 * merged.expected);
            if excess * excess > 9.0 * lost && lost > 0.0 {
                // A pair's lead counts for the share of all trials that the two have.
                let rewards = excess * (trials(a) + trials(b)) / all_trials;
                let left = (side_by_side.expected / merged.expected).clamp(1e-6, 1.0);
                for (arm, rewards) in [(a, rewards), (b, -rewards)] {
                    let none = MergeBias { rewards: 0.0, information_left: 1.0 };
                    let bias = biases.entry(arm).or_insert(none);
                    bias.rewards += rewards;
                    bias.information_left = bias.information_left.min(left);
                }
            }
        }
        biases
    }
}

/// One pair of arms in one slot, before and after some strata become one.
struct Merge {
    pair: (ArmId, ArmId),
    parts: Vec<(Time, [Side; 2])>,
    whole: [Side; 2],
}

impl Merge {
    fn all(strata: &BTreeMap<(Time, u8), Stratum>, kind: RewardKind) -> Vec<Merge> {
        let mut slots = BTreeMap::<u8, (Stratum, Vec<_>)>::new();
        for ((start, slot), part) in strata {
            let (whole, parts) = slots.entry(*slot).or_default();
            part.iter().for_each(|(arm, tally)| *whole.entry(*arm).or_default() += tally);
            parts.push((*start, part));
        }
        let mut merges = Vec::new();
        for (whole, parts) in slots.values() {
            for (pair, whole) in pairs(whole, kind) {
                let side = |part: &Stratum, arm| part.get(&arm).map(|it| Side::of(it, kind));
                let sides = |part| [pair.0, pair.1].map(|arm| side(part, arm).unwrap_or_default());
                let parts = parts.iter().map(|(start, part)| (*start, sides(part))).collect();
                merges.push(Merge { pair, parts, whole });
            }
        }
        merges
    }

    /// Whether rates that differ by `swing` between the parts would bias the whole beyond chance.
    fn is_uneven(&self, swing: f64) -> bool {
        let [a, b] = self.whole;
        let share = a.trials / (a.trials + b.trials);
        let excess = |[a, b]: &[Side; 2]| (a.trials - share * (a.trials + b.trials)).abs();
        let displaced: f64 = self.parts.iter().map(|(_, sides)| excess(sides)).sum();
        // Under fixed shares, two halves displace about one such root by chance.
        displaced * swing > 5.0 * (share * b.trials).sqrt()
    }
}

impl Comparison {
    fn of([a, b]: [Side; 2]) -> Comparison {
        if a.trials == 0.0 || b.trials == 0.0 {
            return Comparison::default();
        }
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
#[derive(Clone, Copy, Default)]
struct Side {
    trials: f64,
    mean: f64,
    spread: f64,
}

impl Side {
    fn of(tally: &Tally, kind: RewardKind) -> Side {
        let trials = tally.trials(kind) as f64;
        Side { trials, mean: tally.sum.hi() / trials.max(1.0), spread: tally.spread(trials) }
    }
}

fn pairs(stratum: &Stratum, kind: RewardKind) -> Vec<((ArmId, ArmId), [Side; 2])> {
    let sides = stratum.iter().map(|(arm, tally)| (*arm, Side::of(tally, kind)));
    let sides: Vec<_> = sides.filter(|(_, side)| side.trials > 0.0).collect();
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

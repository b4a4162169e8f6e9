//! The sums by attribute, weighted as the arms' own trials are.

use foldhash::HashMap;

use super::groups::{Groups, Value, match_traffic};
use crate::bandit::context::{AttributeId, Code, ContextEvidence};
use crate::bandit::fit::{Trials, Weight};
use crate::bandit::model::counts::{Counts, Likelihood};
use crate::bandit::model::offset::Link;
use crate::bandit::model::outliers::Outliers;
use crate::bandit::model::quantity::{Quantity, Scale};
use crate::bandit::{ArmId, RewardKind, Tally};

/// A category has a group of its own from this many trials on, or sooner if they are expected to
/// hold so many of the rarer outcome.
const FEWEST_TRIALS: f64 = 50.0;
const FEWEST_OUTCOMES: f64 = 2.0;
/// A table's fit takes the square of its shorter side, so one side is at most this.
const SHORTER_SIDE: usize = 64;
/// With many arms an attribute has fewer groups, down to the fewest.
const MOST_CELLS: usize = 65_536;
const FEWEST_GROUPS: usize = 8;
/// The size of an ordinary effect, by which attributes are ranked.
const USUAL_EFFECT: f64 = 0.3;
/// Scores that are never negative are multiplied by their effects, as latencies are, unless their
/// mean is over this many deviations. A factor would then be much the same as a shift.
const LARGEST_SCALED_MEAN: f64 = 4.0;
/// Such scores are fitted as a rate of this size, with as many trials as give them their precision.
const SCORES_AS_RATE: f64 = 0.001;

pub struct Observations<'a> {
    pub link: Link,
    /// If the effects multiply scores: their mean, in deviations.
    pub score_mean: Option<f64>,
    pub arms: usize,
    pub buckets: usize,
    pub evidence: &'a ContextEvidence,
    pub attributes: Vec<Observed>,
}

/// One attribute's trials.
pub struct Observed {
    pub attribute: AttributeId,
    pub groups: Groups,
    pub entries: Vec<Entry>,
}

/// Some of one arm's trials for one group in one bucket.
#[derive(Clone, Copy)]
pub struct Entry {
    pub arm: u32,
    pub group: u32,
    pub bucket: u32,
    /// The trials that are still to come of its decisions.
    immature: f32,
    /// The arm has an outlier in this bucket. Sums by attribute cannot set one value aside.
    has_outlier: bool,
    /// For a rate, the sum is of the rarer outcome.
    pub counts: Counts,
}

/// One attribute's trials by group and then by arm.
pub struct Table<'a> {
    pub attribute: AttributeId,
    pub groups: &'a Groups,
    pub link: Link,
    pub arms: usize,
    pub counts: Vec<Counts>,
    pub immature: Vec<f64>,
}

impl<'a> Observations<'a> {
    /// `None` if the experiment has no attribute and its calls no audience.
    pub fn new(
        trials: &Trials<'a>,
        quantity: &Quantity,
        outliers: &Outliers,
    ) -> Option<Observations<'a>> {
        let evidence = trials.context();
        let is_wanted = |id: &AttributeId| {
            *id == AttributeId::AUDIENCE
                || trials.input.settings.context.iter().any(|it| it.id == *id)
        };
        let ids: Vec<AttributeId> = evidence.attributes().into_iter().filter(is_wanted).collect();
        if ids.is_empty() {
            return None;
        }
        let reader = Reader::new(trials, quantity, outliers);
        Some(Observations {
            link: reader.link,
            score_mean: reader.score_mean,
            arms: trials.arms(),
            buckets: trials.timeline.starts.len(),
            evidence,
            attributes: ids.into_iter().map(|id| reader.observe(id)).collect(),
        })
    }
}

impl Observed {
    pub fn table(&self, all: &Observations, counts: impl Fn(usize, usize) -> bool) -> Table<'_> {
        let cells = self.groups.count() * all.arms;
        let mut table = Table {
            attribute: self.attribute,
            groups: &self.groups,
            link: all.link,
            arms: all.arms,
            counts: vec![Counts::default(); cells],
            immature: vec![0.0; cells],
        };
        for entry in self
            .entries
            .iter()
            .filter(|it| !it.has_outlier && counts(it.arm as usize, it.bucket as usize))
        {
            let cell = entry.group as usize * all.arms + entry.arm as usize;
            table.counts[cell] += entry.counts;
            table.immature[cell] += f64::from(entry.immature);
        }
        for counts in &mut table.counts {
            if let Some(mean) = all.score_mean {
                let (trials, total) = (counts.trials, counts.sum + mean * counts.trials);
                *counts =
                    Counts { trials: trials * mean * mean / SCORES_AS_RATE, sum: mean * total };
            }
            *counts = all.link.likelihood().clamp(*counts);
        }
        table
    }
}

impl Table<'_> {
    /// Each arm's counts over all groups.
    pub fn totals(&self) -> Vec<Counts> {
        let of = |arm| self.counts.iter().skip(arm).step_by(self.arms).copied().sum();
        (0..self.arms).map(of).collect()
    }

    /// How far the cells lie from their arms' means, beyond chance.
    pub fn strength(&self) -> f64 {
        let excess = |(cell, total): (&Counts, &Counts)| {
            let (mean, likelihood) = (total.sum / total.trials.max(1e-9), self.link.likelihood());
            let variance = likelihood.variance(mean).max(1e-9);
            let unit =
                if self.link == Link::Shift { super::interaction::SCORE_UNIT } else { variance };
            let squares = (cell.sum - cell.trials * mean).powi(2) / variance;
            (squares - cell.trials) / (cell.trials + variance / (USUAL_EFFECT * unit).powi(2))
        };
        self.counts.iter().zip(self.totals().iter().cycle()).map(excess).sum()
    }
}

struct Reader<'a, 'b> {
    trials: &'b Trials<'a>,
    quantity: &'b Quantity,
    positions: HashMap<ArmId, usize>,
    link: Link,
    score_mean: Option<f64>,
    /// Of one trial.
    variance: f64,
    /// The arms and buckets with an outlier.
    spoilt: Vec<(usize, usize)>,
}

impl<'a, 'b> Reader<'a, 'b> {
    fn new(trials: &'b Trials<'a>, quantity: &'b Quantity, outliers: &Outliers) -> Self {
        let (mut all, mut spoilt) = (Counts::UNIFORM, Vec::new());
        let (likelihood, mut has_negatives) = (quantity.likelihood(), false);
        for arm in 0..trials.arms() {
            for (bucket, cell, weight) in trials.live(arm) {
                all += quantity.counts(arm, &cell.tally, weight);
                has_negatives |= cell.tally.sum.hi() < 0.0;
                if likelihood == Likelihood::Gaussian && outliers.excludes(arm, cell) {
                    spoilt.push((arm, bucket));
                }
            }
        }
        let mean = likelihood.clamp(all).mean();
        // Revenue is in proportion to the rate of orders, however high that is.
        let is_revenue = trials.input.settings.reward == RewardKind::Revenue;
        let Scale { origin, unit, .. } = quantity.scale(0);
        let is_scaled = |mean: &f64| !has_negatives && *mean > 0.0 && *mean <= LARGEST_SCALED_MEAN;
        let score_mean = Some(origin / unit).filter(is_scaled);
        let link = if is_revenue || score_mean.is_some() {
            Link::Successes
        } else {
            Link::for_mean(likelihood, mean)
        };
        let positions = trials.input.arm_ids().zip(0..).collect();
        Reader {
            trials,
            quantity,
            positions,
            link,
            score_mean,
            variance: likelihood.variance(mean),
            spoilt,
        }
    }

    fn observe(&self, attribute: AttributeId) -> Observed {
        let (mut values, mut entries) = (Vec::<Value>::new(), Vec::new());
        // Calls that may have any arm are not counted by audience. They are all the rest.
        let has_rest = attribute == AttributeId::AUDIENCE;
        if has_rest {
            values.push(Value { code: Code::MISSING, end: Code(1), trials: 0.0 });
            for arm in 0..self.trials.arms() {
                let cells = self.trials.live(arm);
                entries.extend(
                    cells.map(|(bucket, cell, weight)| {
                        self.entry(arm, 0, bucket, &cell.tally, weight)
                    }),
                );
            }
        }
        for series in self.trials.context().series(attribute) {
            let Some(&arm) = self.positions.get(&series.key.arm) else { continue };
            let code = series.key.code;
            if values.last().is_none_or(|last| last.code != code) {
                values.push(Value { code, end: Code(code.0 + (1 << series.shift)), trials: 0.0 });
            }
            for (bucket, tally, weight) in self.trials.of_value(&series) {
                let entry = self.entry(arm, values.len() - 1, bucket, &tally, weight);
                entries.push(entry);
                if has_rest {
                    let (counts, immature) = (entry.counts * -1.0, -entry.immature);
                    entries.push(Entry { group: 0, counts, immature, ..entry });
                }
            }
        }
        for Entry { arm, group, counts, .. } in &entries {
            // Each visitor counts once, however precise the scores of their arm are.
            values[*group as usize].trials +=
                counts.trials / self.quantity.scale(*arm as usize).precision;
        }
        values.iter_mut().for_each(|value| value.trials = value.trials.max(0.0));
        // The arms that are left have had the visitors who suit them, and not those of the others.
        if self.trials.has_removed_arms()
            && let Some(pairs) = self.trials.context().pair(AttributeId::AUDIENCE, attribute)
        {
            match_traffic(&mut values, &pairs);
        }
        let groups = self.group(attribute, &values);
        entries.iter_mut().for_each(|it| it.group = groups.of_index(it.group as usize) as u32);
        Observed { attribute, groups, entries }
    }

    fn group(&self, attribute: AttributeId, values: &[Value]) -> Groups {
        let arms = self.trials.arms();
        let most = if arms > SHORTER_SIDE { SHORTER_SIDE } else { usize::MAX };
        let most = most.min(MOST_CELLS / arms).max(FEWEST_GROUPS);
        let fewest = FEWEST_TRIALS.min(FEWEST_OUTCOMES / self.variance);
        Groups::new(attribute, values, fewest, most)
    }

    fn entry(
        &self,
        arm: usize,
        value: usize,
        bucket: usize,
        tally: &Tally,
        weight: Weight,
    ) -> Entry {
        let mut counts = self.quantity.counts(arm, tally, weight);
        if self.link == Link::Failures {
            counts.sum = counts.trials - counts.sum;
        }
        let immature = weight.immature(tally) as f32;
        let has_outlier = self.spoilt.binary_search(&(arm, bucket)).is_ok();
        Entry {
            arm: arm as u32,
            group: value as u32,
            bucket: bucket as u32,
            immature,
            has_outlier,
            counts,
        }
    }
}

//! Fits the attributes one at a time, each to what the earlier ones have left.

use super::groups::{Groups, Kind, NUMBER_GROUPS};
use super::interaction::{Cells, Interaction, Odds, Prior, odds};
use super::observed::{Observations, Table};
use super::overlap::Overlap;
use crate::bandit::context::{AttributeId, ContextEvidence};
use crate::bandit::model::counts::Counts;
use crate::bandit::model::offset::{Link, Offset};

/// Before any data, this many attributes are expected to interact with the arms, and at most half.
const EXPECTED_INTERACTIONS: f64 = 2.5;
/// That belief is worth this many attributes. Those that have been fitted add to it.
const PRIOR_ATTRIBUTES: f64 = 2.0;
const LEVELS: [(f64, f64); 3] = [(0.003, 0.5), (0.15, 0.25), (0.6, 0.25)];
const AUDIENCE_LEVELS: [(f64, f64); 3] = [(0.003, 0.7), (0.3, 0.15), (1.2, 0.15)];
const AUDIENCE_INTERACTION: f64 = 0.02;
/// Audiences are left out of the means unless they are this likely to differ. So calls that only
/// force an arm keep their plain counts.
const AUDIENCES_DIFFER: f64 = 0.8;
/// From this probability on that they differ, arms that have not met are fully in doubt.
const AUDIENCES_MAY_DIFFER: f64 = 0.2;
/// That doubt is acted on in an audience whose trials give its level this precision.
const KNOWN_AUDIENCE: f64 = 10.0;
/// Attributes are fitted one by one, so several weak interactions pass for none. Set for coverage.
const VARIANCE_MARGIN: f64 = 1.5;
/// An earlier attribute whose effects are all below this explains nothing.
const NEGLIGIBLE_EFFECT: f64 = 0.01;

#[derive(Debug, Clone)]
pub struct AttributeEffects {
    pub attribute: AttributeId,
    pub groups: Groups,
    /// By group and then by arm.
    pub cells: Vec<Effect>,
    /// By arm: what the cells' uncertainty adds to the variance of its mean over all visitors.
    arm_variances: Vec<f64>,
    /// That the arms compare differently from group to group.
    pub probability: f64,
    /// That the groups differ in level.
    pub level_probability: f64,
}

/// How one arm does in one group, against how it does over all visitors.
#[derive(Debug, Clone, Copy, Default)]
pub struct Effect {
    pub mean: f64,
    /// Beyond that of the arm's own mean, if the attribute matters.
    pub variance: f64,
    /// From 0 to 1: how far that variance is worth exploring.
    pub plausibility: f64,
    /// The arm's trials in this group.
    pub trials: f64,
}

impl AttributeEffects {
    pub fn row(&self, group: usize) -> &[Effect] {
        let arms = self.arm_variances.len();
        &self.cells[group * arms..][..arms]
    }

    /// What it adds to the variance that is shown for an arm's mean over all visitors.
    pub fn arm_variance(&self, arm: usize) -> f64 {
        self.arm_variances[arm]
            * if self.attribute == AttributeId::AUDIENCE { 1.0 } else { VARIANCE_MARGIN }
    }

    /// An arm's mean effect over the visitors that it has had, less that over all visitors.
    pub(super) fn gain(&self, arm: usize) -> f64 {
        let cells = || self.cells.iter().skip(arm).step_by(self.arm_variances.len());
        let trials = cells().map(|cell| cell.trials).sum::<f64>().max(1e-9);
        let shares = cells().zip(&self.groups.shares);
        shares.map(|(cell, share)| (cell.trials / trials - share) * cell.mean).sum()
    }

    /// What this attribute does to each arm among the visitors of each of another's `groups`. `weight`
    /// gives the size of one of its own groups, from its share of all visitors and the arm's cell.
    pub fn among(
        &self,
        (attribute, groups): (AttributeId, &Groups),
        evidence: &ContextEvidence,
        link: Link,
        weight: impl Fn(f64, &Effect) -> f64,
    ) -> Option<Vec<Offset>> {
        if self.cells.iter().all(|cell| cell.mean.abs() < NEGLIGIBLE_EFFECT) {
            return None;
        }
        let pairs = evidence.pair(attribute, self.attribute);
        let overlap = Overlap::new(pairs.as_ref(), (attribute, groups), &self.groups);
        let arms = self.arm_variances.len();
        let mut offsets = vec![Offset::new(link, 0.0); groups.count() * arms];
        for arm in 0..arms {
            let cells = self.cells.iter().skip(arm).step_by(arms).zip(&self.groups.shares);
            let (weights, sizes): (Vec<f64>, Vec<f64>) =
                cells.map(|(cell, share)| (weight(*share, cell), link.size(cell.mean))).unzip();
            for group in 0..groups.count() {
                if let Some(size) = overlap.mean(group, &weights, &sizes) {
                    offsets[group * arms + arm] = Offset::of_size(link, size);
                }
            }
        }
        Some(offsets)
    }

    /// Moves each arm's effects so that they average out over all visitors.
    fn centre(&mut self, link: Link) {
        let arms = self.arm_variances.len();
        for arm in 0..arms {
            let cells = self.cells.iter().skip(arm).step_by(arms).zip(&self.groups.shares);
            let average = link.level(cells.map(|(cell, share)| share * link.size(cell.mean)).sum());
            self.cells.iter_mut().skip(arm).step_by(arms).for_each(|cell| cell.mean -= average);
        }
    }
}

/// One pass over the attributes.
pub struct Sweep<'a> {
    evidence: &'a ContextEvidence,
    /// The prior probability that an attribute interacts with the arms.
    usual: f64,
    /// The posteriors of the declared attributes that have been fitted.
    found: Vec<Odds>,
    fitted: Vec<AttributeEffects>,
}

impl<'a> Sweep<'a> {
    pub fn new(observations: &Observations<'a>) -> Sweep<'a> {
        let declared =
            observations.attributes.iter().filter(|it| it.attribute != AttributeId::AUDIENCE);
        let usual = (EXPECTED_INTERACTIONS / declared.count() as f64).min(0.5);
        Sweep { evidence: observations.evidence, usual, found: Vec::new(), fitted: Vec::new() }
    }

    pub fn finish(self) -> Vec<AttributeEffects> {
        self.fitted
    }

    pub fn fit(&mut self, mut table: Table) {
        let Table { attribute, groups, link, arms, .. } = table;
        let effect = |counts: &Counts| Effect { trials: counts.trials, ..Effect::default() };
        let mut fit = AttributeEffects {
            attribute,
            groups: groups.clone(),
            cells: table.counts.iter().map(effect).collect(),
            arm_variances: vec![0.0; arms],
            probability: 0.0,
            level_probability: 0.0,
        };
        // The sums are of the rarer outcome already.
        let rare = if link == Link::Shift { link } else { Link::Successes };
        for earlier in &self.fitted {
            let offsets =
                earlier.among((attribute, groups), self.evidence, rare, |_, it| it.trials);
            for (counts, offset) in table.counts.iter_mut().zip(offsets.into_iter().flatten()) {
                *counts = offset.remove(*counts);
            }
        }
        let mut likeliest: Option<Odds> = None;
        for partition in partitions(groups) {
            let found = self.fit_partition(&table, &partition, &mut fit);
            for (group, row) in table.counts.chunks_mut(arms).enumerate() {
                for (counts, effect) in
                    row.iter_mut().zip(&found.effects[partition[group] * arms..])
                {
                    *counts = Offset::new(rare, *effect).remove(*counts);
                }
            }
            if attribute == AttributeId::AUDIENCE {
                weigh_audiences(&mut fit, &found.precisions);
            } else if likeliest.is_none_or(|odds| found.odds[0] < odds[0]) {
                likeliest = Some(found.odds);
            }
        }
        self.found.extend(likeliest);
        if groups.shares.iter().sum::<f64>() > 0.0 {
            fit.centre(link);
        }
        self.fitted.push(fit);
    }

    /// Fits the table with its groups merged as `partition` says, and adds the result to `fit`.
    fn fit_partition(
        &self,
        table: &Table,
        partition: &[usize],
        fit: &mut AttributeEffects,
    ) -> Interaction {
        let (arms, parts) = (table.arms, partition.iter().max().map_or(0, |last| last + 1));
        let (mut counts, mut shares) = (vec![Counts::default(); parts * arms], vec![0.0; parts]);
        let mut trials = vec![[0.0; 2]; parts * arms];
        let merged = |cell: usize| partition[cell / arms] * arms + cell % arms;
        for (cell, effect) in fit.cells.iter().enumerate() {
            counts[merged(cell)] += table.counts[cell];
            trials[merged(cell)][0] += effect.trials;
            trials[merged(cell)][1] += table.immature[cell].max(0.0);
        }
        partition.iter().zip(&table.groups.shares).for_each(|(part, share)| shares[*part] += share);
        let growth: Vec<f64> =
            trials.iter().map(|[now, later]| 1.0 + later / now.max(1e-6)).collect();
        let cells =
            Cells { link: table.link, arms, shares: &shares, counts: &counts, growth: &growth };
        let found = Interaction::fit(&cells, &self.prior(table.attribute));

        let plausibility = found.probability().sqrt();
        for (cell, effect) in fit.cells.iter_mut().enumerate() {
            effect.mean += found.effects[merged(cell)];
            effect.add_doubt(found.variances[merged(cell)], plausibility);
        }
        fit.arm_variances.iter_mut().zip(&found.arm_variances).for_each(|(sum, it)| *sum += it);
        fit.probability = fit.probability.max(found.probability());
        fit.level_probability = fit.level_probability.max(found.level_probability);
        found
    }

    fn prior(&self, attribute: AttributeId) -> Prior {
        if attribute == AttributeId::AUDIENCE {
            let interactions = odds(AUDIENCE_INTERACTION);
            return Prior { levels: AUDIENCE_LEVELS, interactions, has_free_arms: true };
        }
        let mut interactions = odds(self.usual).map(|it| PRIOR_ATTRIBUTES * it);
        for found in &self.found {
            interactions.iter_mut().zip(found).for_each(|(sum, it)| *sum += it);
        }
        // A number's probability is shared among its partitions.
        let partitions = if attribute.is_number() { NUMBER_GROUPS.ilog2().into() } else { 1.0 };
        interactions =
            interactions.map(|it| it / (PRIOR_ATTRIBUTES + self.found.len() as f64) / partitions);
        interactions[0] += 1.0 - 1.0 / partitions;
        Prior { levels: LEVELS, interactions, has_free_arms: false }
    }
}

impl Effect {
    fn add_doubt(&mut self, variance: f64, plausibility: f64) {
        let weighted = self.plausibility * self.variance + plausibility * variance;
        self.variance += variance;
        self.plausibility = weighted / self.variance.max(1e-300);
    }
}

/// The ways in which groups are merged to be fitted. A number is cut in 2, then 4, 8 and 16, so that
/// a broad trend is found long before a narrow one could be.
fn partitions(groups: &Groups) -> Vec<Vec<usize>> {
    let halvings = NUMBER_GROUPS.ilog2();
    let partition = |halvings_left: u32| {
        let (mut parts, mut last) = (0, None);
        let part = |kind: &Kind| {
            let key = if let Kind::Numbers { rank, .. } = kind {
                Some(rank >> halvings_left)
            } else {
                None
            };
            parts += usize::from(key.is_none() || key != last);
            last = key;
            parts - 1
        };
        groups.kinds.iter().map(part).collect::<Vec<usize>>()
    };
    let mut partitions: Vec<_> = (0..halvings).rev().map(partition).collect();
    partitions.dedup();
    partitions.retain(|partition| partition.last().is_some_and(|last| *last > 0));
    partitions
}

/// If audiences differ, an arm is known only from those in which it has met others. One that has
/// its trials elsewhere is then in doubt, which has it tried.
fn weigh_audiences(fit: &mut AttributeEffects, precisions: &[f64]) {
    let arms = fit.arm_variances.len();
    let probability = fit.level_probability.max(fit.probability);
    let is_applied = probability >= AUDIENCES_DIFFER;
    let totals: Vec<f64> = precisions.chunks(arms).map(|row| row.iter().sum()).collect();
    for arm in 0..arms {
        let own = || precisions.iter().skip(arm).step_by(arms).zip(&totals);
        let all: f64 = own().map(|(own, _)| own).sum();
        let compared: f64 = own().map(|(own, total)| own * (1.0 - own / total.max(1e-300))).sum();
        let variance = 1.0 / (1.0 + compared) - 1.0 / (1.0 + all);
        let mut unevenness = 0.0;
        for (group, (own, total)) in own().enumerate() {
            let (cell, part) = (&mut fit.cells[group * arms + arm], own / all.max(1e-300));
            unevenness += (part - fit.groups.shares[group]).powi(2);
            if !is_applied {
                *cell = Effect { trials: cell.trials, ..Effect::default() };
            }
            if *total >= KNOWN_AUDIENCE {
                let plausibility = (probability / AUDIENCES_MAY_DIFFER).min(1.0).powi(2);
                cell.add_doubt((1.0 - part).powi(2) * variance, plausibility);
            }
        }
        let variance = fit.arm_variances[arm] + unevenness.min(1.0) * variance;
        fit.arm_variances[arm] = if is_applied { variance } else { 0.0 };
    }
}

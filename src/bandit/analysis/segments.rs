//! For whom each arm is best.

use foldhash::HashMap;

use super::Ranking;
use crate::bandit::context::{AttributeId, ContextEvidence, Outcomes};
use crate::bandit::model::{AttributeEffects, Effects, Kind, Link};
use crate::bandit::{Estimate, Experiment};

/// An attribute is said to matter once it is this likely to change how the arms compare.
const MATTERS: f64 = 0.95;
const MAY_MATTER: f64 = 0.5;
/// A segment's own best arm is beyond doubt when it is this many standard errors ahead.
const CLEAR_LEAD: f64 = 2.0;
/// No arm is named for everyone while it would probably lose this much against each segment's best.
const LARGEST_LOSS: f64 = 0.01;

/// What one attribute does to the arms.
#[derive(Debug, Clone)]
pub struct Breakdown {
    pub attribute: AttributeId,
    /// That it changes how the arms compare.
    pub probability: f64,
    /// That it moves all the arms alike.
    level_probability: f64,
    /// Categories by their traffic, and numbers in order.
    pub segments: Vec<Segment>,
    /// Some segment clearly has a best arm of its own.
    pub matters: bool,
    /// So it probably is, though not yet clearly.
    pub may_matter: bool,
}

impl Breakdown {
    /// Whether it moves all the arms alike, beyond reasonable doubt.
    pub fn has_level(&self) -> bool {
        self.level_probability >= MATTERS
    }

    pub fn probably_interacts(&self) -> bool {
        self.probability >= MAY_MATTER
    }

    pub(super) fn has_effect(&self) -> bool {
        self.has_level() || self.probably_interacts()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Visitors {
    Missing,
    Category(String),
    /// All the categories whose text has not been kept.
    Other,
    Numbers {
        least: f32,
        most: f32,
    },
}

#[derive(Debug, Clone)]
pub struct Segment {
    pub visitors: Visitors,
    /// Of the trials.
    pub share: f64,
    /// By arm.
    pub estimates: Vec<Estimate>,
    /// The contender with the best mean here.
    pub best: Option<usize>,
    /// By arm: the plain counts.
    pub outcomes: Vec<Outcomes>,
}

/// The model's effects, with the estimates over all visitors that they are relative to.
pub struct Segmenter<'a> {
    pub experiment: &'a Experiment,
    pub evidence: &'a ContextEvidence,
    pub effects: &'a Effects,
    pub overall: &'a [Estimate],
    pub ranking: &'a Ranking,
}

impl Segmenter<'_> {
    pub fn break_down(&self, fit: &AttributeEffects) -> Breakdown {
        let (sizes, outcomes) = (self.effects.sizes(fit, self.evidence), self.outcomes(fit));
        let segment = |(visitors, groups): (Visitors, Vec<usize>)| {
            self.segment(fit, visitors, &groups, &sizes, &outcomes)
        };
        let mut segments: Vec<Segment> = self.gather(fit).into_iter().map(segment).collect();
        if !fit.attribute.is_number() {
            segments.sort_by(|a, b| b.share.total_cmp(&a.share));
        }
        // By the model's own groups, since one that has no name may have a best arm all the same.
        let groups = (0..fit.groups.count()).filter(|_| fit.probability >= MAY_MATTER);
        let groups = groups.map(|group| segment((Visitors::Other, vec![group])));
        let leads: Vec<_> =
            groups.filter_map(|it| Some((it.share, self.lead(fit, &it)?))).collect();
        let loss: f64 = leads.iter().map(|(share, (lead, _))| share * lead).sum();
        let at_stake = self.ranking.leader.map_or(0.0, |arm| self.overall[arm].at_stake());
        let may_matter = loss > LARGEST_LOSS * at_stake;
        let is_clear = leads.iter().any(|&(_, (lead, error))| lead > CLEAR_LEAD * error);
        Breakdown {
            attribute: fit.attribute,
            probability: fit.probability,
            level_probability: fit.level_probability,
            matters: fit.probability >= MATTERS && (may_matter || is_clear),
            may_matter,
            segments,
        }
    }

    /// `sizes` and `outcomes` are by group and then by arm.
    fn segment(
        &self,
        fit: &AttributeEffects,
        visitors: Visitors,
        groups: &[usize],
        sizes: &[f64],
        outcomes: &[Vec<Outcomes>],
    ) -> Segment {
        let arms = 0..self.overall.len();
        let estimates: Vec<_> =
            arms.clone().map(|arm| self.estimate(fit, sizes, groups, arm)).collect();
        // An audience has no say about the arms that it may not be given.
        let is_known =
            |arm: &usize| fit.attribute != AttributeId::AUDIENCE || estimates[*arm].trials > 0.0;
        let merit =
            |arm: &usize| self.experiment.settings().sign() * estimates[*arm].posterior.mean();
        let known = self.ranking.contenders.iter().copied().filter(is_known);
        let sum = |arm: usize| {
            let mut sum = Outcomes::default();
            groups.iter().for_each(|group| sum += outcomes[*group][arm]);
            sum
        };
        Segment {
            visitors,
            share: groups.iter().map(|group| fit.groups.shares[*group]).sum(),
            best: known.max_by(|a, b| merit(a).total_cmp(&merit(b))),
            outcomes: arms.map(sum).collect(),
            estimates,
        }
    }

    /// How far a segment's best arm is ahead of the arm that leads overall, and the standard error.
    fn lead(&self, fit: &AttributeEffects, segment: &Segment) -> Option<(f64, f64)> {
        let [best, leader] =
            [segment.best?, self.ranking.leader?].map(|arm| segment.estimates[arm]);
        let lead = (best.posterior.mean() - leader.posterior.mean()).abs();
        let error = (best.posterior.variance() + leader.posterior.variance()).sqrt();
        (fit.attribute != AttributeId::AUDIENCE || leader.trials > 0.0).then_some((lead, error))
    }

    fn estimate(
        &self,
        fit: &AttributeEffects,
        sizes: &[f64],
        groups: &[usize],
        arm: usize,
    ) -> Estimate {
        let (overall, arms) = (self.overall[arm], self.overall.len());
        let share: f64 = groups.iter().map(|group| fit.groups.shares[*group]).sum();
        let (mut size, mut variance, mut trials) = (0.0, 0.0, 0.0);
        for &group in groups {
            let part = (fit.groups.shares[group] + 1e-12) / (share + 1e-12 * groups.len() as f64);
            size += part * sizes[group * arms + arm];
            variance += part * fit.row(group)[arm].variance;
            trials += fit.row(group)[arm].trials;
        }
        let (mean, slope) = (overall.posterior.mean(), overall.slope);
        let (change, scale) =
            if self.effects.link == Link::Shift { (size, 1.0) } else { (size - 1.0, size) };
        // The doubt about the other segments is none about this one.
        let variance =
            overall.posterior.variance() + slope * slope * (variance - fit.arm_variance(arm));
        let posterior = overall.posterior.like(mean + slope * change, scale * scale * variance);
        Estimate {
            posterior,
            trials,
            rewards: overall.rewards * trials / overall.trials.max(1e-9),
            ..overall
        }
    }

    /// By group and then by arm.
    fn outcomes(&self, fit: &AttributeEffects) -> Vec<Vec<Outcomes>> {
        let positions: HashMap<_, usize> =
            self.experiment.arms().iter().map(|arm| arm.id).zip(0..).collect();
        let mut sums = vec![vec![Outcomes::default(); positions.len()]; fit.groups.count()];
        for series in self.evidence.series(fit.attribute) {
            if let (Some(group), Some(&arm)) =
                (fit.groups.of(series.key.code), positions.get(&series.key.arm))
            {
                series.outcomes.iter().for_each(|(_, outcomes)| sums[group][arm] += *outcomes);
            }
        }
        sums
    }

    /// The model's groups, joined where they have no name, and a number's in pairs.
    fn gather(&self, fit: &AttributeEffects) -> Vec<(Visitors, Vec<usize>)> {
        let mut segments = Vec::<(Visitors, Vec<usize>)>::new();
        let (mut others, mut last_pair) = (Vec::new(), None);
        for (group, kind) in fit.groups.kinds.iter().enumerate() {
            let visitors = match *kind {
                Kind::Missing => Some(Visitors::Missing),
                Kind::Category(code) => {
                    self.evidence.label(fit.attribute, code).map(Visitors::Category)
                }
                Kind::Other => None,
                Kind::Numbers { first, last, rank } => {
                    if last_pair.replace(rank / 2) == Some(rank / 2)
                        && let Some((Visitors::Numbers { most, .. }, groups)) = segments.last_mut()
                    {
                        *most = last.number();
                        groups.push(group);
                        continue;
                    }
                    Some(Visitors::Numbers { least: first.number(), most: last.number() })
                }
            };
            match visitors {
                Some(visitors) => segments.push((visitors, vec![group])),
                None => others.push(group),
            }
        }
        segments.extend((!others.is_empty()).then_some((Visitors::Other, others)));
        segments
    }
}

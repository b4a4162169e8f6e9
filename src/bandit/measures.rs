//! The evidence that steers no policy: of the holdout, the metrics and the guardrails.

use std::collections::BTreeMap;

use super::{
    ArmEvidence, ArmId, ArmTag, Cell, CellKey, Cohort, ControlShare, Evidence, HoldoutShare,
    LagBin, Magnitude, MetricId, Strata, Tally, Time,
};

/// Where among the [`Measures`] a tally is added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MeasureKey {
    /// One cohort's decisions made at `at`, and their rewards.
    Cohort {
        share: HoldoutShare,
        is_holdout: bool,
        at: Time,
    },
    /// A metric's values. These three are as in [`CellKey`].
    Trial {
        metric: MetricId,
        arm: ArmId,
        slot: u8,
        at: Time,
        magnitude: Magnitude,
    },
    Pinned {
        metric: MetricId,
        arm: ArmId,
    },
    Lag {
        metric: MetricId,
        bin: LagBin,
    },
    /// A metric's values on one side of a guardrail's comparison. With no metric, the decisions.
    Compared {
        side: Side,
        share: ControlShare,
        metric: Option<MetricId>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    Arm(ArmId),
    /// The first arm, served in the place of this one.
    Control(ArmTag),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Measures {
    /// By share, and by whether it is the holdout. Their buckets tell which rewards are still to come.
    pub cohorts: BTreeMap<(HoldoutShare, bool), ArmEvidence>,
    /// Each metric's values. Their decisions are those of the experiment's own evidence.
    pub metrics: BTreeMap<MetricId, Evidence>,
    /// These need no buckets: both sides have the same times.
    pub compared: BTreeMap<(Side, ControlShare, Option<MetricId>), Tally>,
}

impl Strata {
    /// Where else a decision is counted, beside its arm. That is as soon as it is chosen, even if
    /// the arm counts it only when seen: how much is seen is among the policy's effects.
    pub fn decision_keys(
        self,
        cohort: Cohort,
        arm: ArmId,
        at: Time,
    ) -> impl Iterator<Item = CellKey> {
        let cohort = self.cohort_key(cohort, at).filter(|_| !self.is_continued());
        cohort.into_iter().chain(self.compared_key(arm, None))
    }

    /// Where the gain counts a decision that was made at `at`, and its reward.
    pub fn cohort_key(self, cohort: Cohort, at: Time) -> Option<CellKey> {
        let is_holdout = cohort == Cohort::Holdout;
        self.holdout.map(|share| CellKey::Measure(MeasureKey::Cohort { share, is_holdout, at }))
    }

    /// Where guardrails count a decision for `arm`, or its value of a `metric`.
    pub fn compared_key(self, arm: ArmId, metric: Option<MetricId>) -> Option<CellKey> {
        let side = self.instead_of.map_or(Side::Arm(arm), Side::Control);
        self.guardrail.map(|share| CellKey::Measure(MeasureKey::Compared { side, share, metric }))
    }
}

impl MetricId {
    /// This metric's twin of one of the reward's keys, if it has one.
    pub fn key(self, of_reward: CellKey) -> Option<CellKey> {
        let metric = self;
        Some(CellKey::Measure(match of_reward {
            CellKey::Trial { arm, slot, at, magnitude } => {
                MeasureKey::Trial { metric, arm, slot, at, magnitude }
            }
            CellKey::Pinned { arm } => MeasureKey::Pinned { metric, arm },
            CellKey::Lag(bin) => MeasureKey::Lag { metric, bin },
            _ => return None,
        }))
    }
}

impl MeasureKey {
    /// When its decisions were made, if it keeps that.
    pub fn time_mut(&mut self) -> Option<&mut Time> {
        match self {
            MeasureKey::Cohort { at, .. } | MeasureKey::Trial { at, .. } => Some(at),
            _ => None,
        }
    }

    pub fn metric(&self) -> Option<MetricId> {
        match *self {
            MeasureKey::Cohort { .. } => None,
            MeasureKey::Compared { metric, .. } => metric,
            MeasureKey::Trial { metric, .. }
            | MeasureKey::Pinned { metric, .. }
            | MeasureKey::Lag { metric, .. } => Some(metric),
        }
    }
}

impl Measures {
    pub fn add(&mut self, key: MeasureKey, tally: &Tally, now: Time) {
        let (metric, key) = match key {
            MeasureKey::Cohort { share, is_holdout, at } => {
                let cohort = self.cohorts.entry((share, is_holdout)).or_default();
                let start = cohort.start_for(at, 0, now);
                return cohort.add(Cell {
                    start,
                    slot: 0,
                    magnitude: Magnitude::NONE,
                    tally: *tally,
                });
            }
            MeasureKey::Compared { side, share, metric } => {
                return *self.compared.entry((side, share, metric)).or_default() += tally;
            }
            MeasureKey::Trial { metric, arm, slot, at, magnitude } => {
                (metric, CellKey::Trial { arm, slot, at, magnitude })
            }
            MeasureKey::Pinned { metric, arm } => (metric, CellKey::Pinned { arm }),
            MeasureKey::Lag { metric, bin } => (metric, CellKey::Lag(bin)),
        };
        self.metrics.entry(metric).or_default().add(key, tally, now);
    }

    pub(super) fn age(&mut self, now: Time) {
        let metrics = self.metrics.values_mut().flat_map(|metric| metric.arms.values_mut());
        metrics.chain(self.cohorts.values_mut()).for_each(|cells| cells.age(now));
    }

    /// Frees what is kept of these arms. Their controls stay if one of the `others` has their tag.
    pub(super) fn free_arms(&mut self, arms: &[ArmId], others: impl Iterator<Item = ArmId>) {
        let freed: foldhash::HashSet<ArmId> = arms.iter().copied().collect();
        for metric in self.metrics.values_mut() {
            metric.retain_arms(|arm, _| !freed.contains(&arm));
        }
        if !self.compared.is_empty() {
            let mut tags: foldhash::HashSet<_> = arms.iter().copied().map(ArmTag::of).collect();
            others.for_each(|arm| _ = tags.remove(&ArmTag::of(arm)));
            self.compared.retain(|(side, ..), _| match side {
                Side::Arm(arm) => !freed.contains(arm),
                Side::Control(tag) => !tags.contains(tag),
            });
        }
    }

    pub fn free_metric(&mut self, metric: MetricId) {
        self.metrics.remove(&metric);
        self.compared.retain(|(.., of), _| *of != Some(metric));
    }

    /// One side of a comparison: its decisions, with their values of `metric`.
    pub fn side(&self, side: Side, share: ControlShare, metric: MetricId) -> Tally {
        [None, Some(metric)].iter().filter_map(|it| self.compared.get(&(side, share, *it))).sum()
    }
}

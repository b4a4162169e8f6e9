//! Counts decisions for the holdout and the guardrails, until the writer collects them.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use foldhash::HashMap;

use crate::bandit::{
    ArmId, ArmTag, CellKey, Cohort, ControlShare, Experiment, HoldoutShare, MeasureKey, Pick, Side,
    Time,
};

pub struct StrataCounters {
    holdout: HoldoutShare,
    /// The policy's, then the holdout's.
    cohorts: [AtomicU64; 2],
    /// Empty without a guardrail.
    arms: Box<[ArmCounters]>,
    by_tag: HashMap<ArmTag, usize>,
}

struct ArmCounters {
    id: ArmId,
    /// For each share of controls: the arm's own decisions, then its controls.
    counts: [[AtomicU64; 2]; ControlShare::ALL.len()],
}

impl StrataCounters {
    /// `None` if the experiment has neither a holdout nor a guardrail.
    pub fn new(experiment: &Experiment) -> Option<StrataCounters> {
        let settings = experiment.settings();
        let arms = if settings.guardrails.is_empty() { &[] } else { experiment.arms() };
        settings.needs_first_arm().then(|| StrataCounters {
            holdout: HoldoutShare::of(settings.holdout),
            cohorts: Default::default(),
            arms: arms
                .iter()
                .map(|it| ArmCounters { id: it.id, counts: Default::default() })
                .collect(),
            by_tag: arms.iter().map(|arm| ArmTag::of(arm.id)).zip(0..).collect(),
        })
    }

    pub fn count(&self, Pick { arm, cohort, strata }: Pick) {
        if strata.holdout.is_some() {
            self.cohorts[usize::from(cohort == Cohort::Holdout)].fetch_add(1, SeqCst);
        }
        if let Some(share) = strata.guardrail {
            let arm = &self.arms[strata.instead_of.map_or(arm, |tag| self.by_tag[&tag])];
            let side = usize::from(strata.instead_of.is_some());
            arm.counts[share as usize - 1][side].fetch_add(1, SeqCst);
        }
    }

    /// Takes the counts, which were made from `at` on.
    pub fn collect(&self, at: Time) -> Vec<(CellKey, u64)> {
        let cohort = |is_holdout| MeasureKey::Cohort { share: self.holdout, is_holdout, at };
        let cohorts = [false, true].map(cohort).into_iter().zip(&self.cohorts);
        let compared = self.arms.iter().flat_map(|arm| {
            ControlShare::ALL.into_iter().zip(&arm.counts).flat_map(|(share, counts)| {
                let sides = [Side::Arm(arm.id), Side::Control(ArmTag::of(arm.id))];
                let key = |side| MeasureKey::Compared { side, share, metric: None };
                sides.map(key).into_iter().zip(counts)
            })
        });
        let moved = cohorts.chain(compared).filter(|(_, counter)| counter.load(SeqCst) > 0);
        moved.map(|(key, counter)| (CellKey::Measure(key), counter.swap(0, SeqCst))).collect()
    }
}

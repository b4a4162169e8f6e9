//! The arms that units may be given. During a rollout, this pod's file is not yet the fleet's.

use foldhash::HashSet;

use super::live::Audience;
use crate::bandit::{ArmId, Cohort, Experiment, Policy, Source, Time};
use crate::record::{DecisionToken, Revision};

/// How the stored experiment, which all pods share, differs from the one in force at this pod.
#[derive(Default)]
pub struct FleetArms {
    /// Under `split`, a decision from an earlier period gives way. Otherwise 0.
    pub period: u32,
    /// This pod's enabled arms that the fleet has too, unless that is all or none of them.
    common: Option<Vec<usize>>,
    /// The fleet's arms that this pod lacks.
    lacking: HashSet<ArmId>,
    reallocated: Time,
}

impl FleetArms {
    pub fn new(own: &Experiment, revision: Option<&Revision>) -> FleetArms {
        let Some((revision, stored)) = revision.and_then(|it| Some((it, it.experiment.as_ref()?)))
        else {
            return FleetArms::default();
        };
        let is_split = own.settings().policy == Policy::Split;
        let period = if is_split { revision.period } else { 0 };
        let mut arms = FleetArms { period, reallocated: stored.reallocated, ..Default::default() };
        if stored.source == Source::File {
            arms.lacking = stored.arms().iter().map(|arm| arm.id).collect();
            let places = own.arms().iter().enumerate();
            let (common, new): (Vec<_>, Vec<_>) = places
                .map(|(position, arm)| {
                    (position, arms.lacking.remove(&arm.id), own.is_enabled(arm))
                })
                .filter(|(.., is_enabled)| *is_enabled)
                .partition(|(_, is_stored, _)| *is_stored);
            let differs = !common.is_empty() && !new.is_empty();
            arms.common = differs.then(|| common.into_iter().map(|it| it.0).collect());
        }
        arms
    }

    /// The period that a decision was made in, as far as its time tells.
    pub fn period_of(&self, token: &DecisionToken) -> u32 {
        let is_trial = token.cohort != Cohort::Pinned;
        let period = if is_trial { self.period } else { 0 };
        period.saturating_sub((token.issued < self.reallocated).into())
    }

    /// The arms of `audience` that every pod can serve, if there are any.
    pub fn narrow(&self, audience: &Audience) -> Audience {
        let Some(common) = &self.common else { return audience.clone() };
        let mut arms = common.clone();
        arms.retain(|arm| audience.as_ref().is_none_or(|it| it.binary_search(arm).is_ok()));
        if arms.is_empty() { audience.clone() } else { Some(arms) }
    }

    /// For an arm that this pod lacks: whether other pods serve it, or it has been removed. An arm
    /// that is newer than the last edit read here was added by the next one.
    pub fn is_served_elsewhere(&self, arm: ArmId, token: &DecisionToken) -> bool {
        self.lacking.contains(&arm) || token.issued > self.reallocated
    }
}

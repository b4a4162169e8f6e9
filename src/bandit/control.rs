//! The decisions that are given to the first arm at random, so that others can be measured by them.
//!
//! A *holdout* is drawn before the policy is asked. A guardrail's *control* is drawn after: it notes
//! the arm that the policy wanted, and serves the first arm in its place. An arm and its controls
//! thus have the same hours, audience, context and slots, however the policy skews those (Johnson,
//! Lewis and Nubbemeyer 2017, "Ghost Ads").
//!
//! Each decision also carries the share that it was drawn with. Only decisions of one share are
//! compared, so a share may change at any time.

use std::num::{NonZeroU8, NonZeroU16};
use std::sync::Arc;

use rand::RngExt;

use super::sampling::{Among, Generator, position, positions};
use super::{Arm, ArmId, Assignment, Cohort, Experiment, Pick, Policy};

/// Sets a unit's draw for the holdout apart from its other draws.
const HOLDOUT_DRAW: u64 = u64::from_be_bytes(*b"holdout.");

/// The comparisons with the first arm that a decision takes part in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Strata {
    /// Set if it could have gone to either cohort.
    pub holdout: Option<HoldoutShare>,
    /// Set if guardrails count it.
    pub guardrail: Option<ControlShare>,
    /// For a control: the arm that it stands in for. Without `guardrail`, see [`Strata::continued`].
    pub instead_of: Option<ArmTag>,
}

/// A holdout's share, in a byte. The odds of neighbouring values are 4% apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HoldoutShare(pub NonZeroU8);

/// The share of controls among an arm's decisions and its controls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ControlShare {
    /// For an arm that is resolved: proven within its bounds, or enabled again by an operator.
    Twentieth = 1,
    Fifth = 2,
    /// Only under `split`.
    Half = 3,
}

/// As much of an arm's id as a control's decision id has room for. Two arms seldom have the same,
/// and then share their controls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ArmTag(pub NonZeroU16);

impl Strata {
    /// For the next decision of a unit whose `arm` has been removed. Its rewards go to the same
    /// cohort, in which it is no new trial: the holdout's units never get a second one that way.
    pub fn continued(self, arm: ArmId) -> Strata {
        Strata { holdout: self.holdout, guardrail: None, instead_of: Some(ArmTag::of(arm)) }
    }

    pub(super) fn is_continued(self) -> bool {
        self.guardrail.is_none() && self.instead_of.is_some()
    }
}

impl HoldoutShare {
    pub fn of(share: f64) -> HoldoutShare {
        let step = 180.0 + 25.0 * libm::log(share / (1.0 - share));
        HoldoutShare(NonZeroU8::new(step.round() as u8).unwrap_or(NonZeroU8::MIN))
    }
}

impl ControlShare {
    pub const ALL: [ControlShare; 3] = [Self::Twentieth, Self::Fifth, Self::Half];

    pub fn from_number(number: u32) -> Option<ControlShare> {
        Self::ALL.into_iter().find(|share| *share as u32 == number)
    }

    pub fn value(self) -> f64 {
        match self {
            Self::Twentieth => 0.05,
            Self::Fifth => 0.2,
            Self::Half => 0.5,
        }
    }
}

impl ArmTag {
    pub const BITS: u32 = 14;

    pub fn of(arm: ArmId) -> ArmTag {
        ArmTag(NonZeroU16::new((arm.0 >> (64 - Self::BITS)) as u16).unwrap_or(NonZeroU16::MIN))
    }
}

/// A chooser's part in this. An experiment with neither a holdout nor a guardrail has none.
#[derive(Debug, Clone)]
pub(super) struct Controls {
    holdout: f64,
    holdout_share: Option<HoldoutShare>,
    /// Each arm's tag and weight. Empty without a guardrail.
    arms: Arc<[(ArmTag, f64)]>,
    /// The share of controls that each arm gets. Empty under `split`, and without a guardrail.
    shares: Vec<ControlShare>,
    floor: f64,
}

impl Controls {
    pub fn new(experiment: &Experiment) -> Option<Controls> {
        let settings = experiment.settings();
        let arms = if settings.guardrails.is_empty() { &[] } else { experiment.arms() };
        let drawn = if settings.policy == Policy::Split { &[] } else { arms };
        let share = |arm: &Arm| match experiment.breaches.contains_key(&arm.name) {
            true => ControlShare::Twentieth,
            false => ControlShare::Fifth,
        };
        settings.needs_first_arm().then(|| Controls {
            holdout: settings.holdout,
            holdout_share: (settings.holdout > 0.0).then(|| HoldoutShare::of(settings.holdout)),
            arms: arms.iter().map(|arm| (ArmTag::of(arm.id), arm.weight)).collect(),
            shares: drawn.iter().map(share).collect(),
            floor: settings.floor,
        })
    }

    pub fn set_resolved(&mut self, arm: usize, is_resolved: bool) {
        if let Some(share) = self.shares.get_mut(arm) {
            *share = if is_resolved { ControlShare::Twentieth } else { ControlShare::Fifth };
        }
    }

    pub fn holdout(&self) -> f64 {
        self.holdout
    }

    /// The chance that a decision for `arm` becomes a control.
    pub fn control_share(&self, arm: usize) -> f64 {
        self.shares.get(arm).filter(|_| arm > 0).map_or(0.0, |share| share.value())
    }

    /// A unit's draw is always the same, so it stays in its cohort.
    pub fn holds_out(&self, unit: Option<&Assignment>, rng: &mut Generator) -> bool {
        let of_unit = |unit: &Assignment| unit.seed(HOLDOUT_DRAW) as f64 / u64::MAX as f64;
        self.holdout > 0.0 && unit.map_or_else(|| rng.random(), of_unit) < self.holdout
    }

    pub fn held_out(&self, arm: usize) -> Pick {
        let strata = Strata { holdout: self.holdout_share, ..Strata::default() };
        Pick { arm, cohort: Cohort::Holdout, strata }
    }

    /// Puts the policy's picks in their strata, and may make one of them a control. The first arm
    /// is `among` the eligible ones, of which there are `count`.
    pub fn draw(&self, picks: &mut [Pick], among: Among, count: usize, rng: &mut Generator) {
        picks.iter_mut().for_each(|pick| pick.strata.holdout = self.holdout_share);
        if self.arms.is_empty() || picks.is_empty() || count < 2 {
            return;
        }
        if self.shares.is_empty() {
            self.compare_under_split(&mut picks[0], among, count, rng);
        } else {
            self.compare_one_slot(picks, rng);
        }
    }

    /// The first arm can fill only one slot of a ranking, so only one is compared.
    fn compare_one_slot(&self, picks: &mut [Pick], rng: &mut Generator) {
        let slot = rng.random_range(0..picks.len());
        let wanted = picks[slot].arm;
        if wanted == 0 {
            return;
        }
        picks[slot].strata.guardrail = Some(self.shares[wanted]);
        if rng.random::<f64>() < self.control_share(wanted) {
            picks.iter_mut().filter(|pick| pick.arm == 0).for_each(|pick| pick.arm = wanted);
            picks[slot].arm = 0;
            picks[slot].strata.instead_of = Some(self.arms[wanted].0);
        }
    }

    /// The weights stand, and the first arm's own decisions are dealt out to the others as their
    /// controls. Whichever side has more than the nearest [`ControlShare`] gives it is thinned.
    fn compare_under_split(
        &self,
        pick: &mut Pick,
        among: Among,
        count: usize,
        rng: &mut Generator,
    ) {
        let total: f64 = positions(among, count).map(|arm| self.arms[arm].1).sum();
        let chance = |arm: usize| {
            let share = if total > 0.0 { self.arms[arm].1 / total } else { 1.0 / count as f64 };
            self.floor + (1.0 - self.floor * count as f64).max(0.0) * share
        };
        let first = chance(0);
        let share = match first {
            ..0.1 => ControlShare::Twentieth,
            0.1..0.35 => ControlShare::Fifth,
            _ => ControlShare::Half,
        };
        let surplus = first / (1.0 - first) * (1.0 - share.value()) / share.value();
        if rng.random::<f64>() >= if pick.arm == 0 { 1.0 / surplus } else { surplus } {
            return;
        }
        pick.strata.guardrail = Some(share);
        if pick.arm == 0 {
            let mut left = rng.random::<f64>() * (1.0 - first);
            let other = positions(among, count).skip(1).find(|arm| {
                left -= chance(*arm);
                left < 0.0
            });
            pick.strata.instead_of = Some(self.arms[other.unwrap_or(position(among, 1))].0);
        }
    }
}

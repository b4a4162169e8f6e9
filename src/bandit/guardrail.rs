//! Whether an arm is proven to be past a guardrail's bound, or within it.
//!
//! An arm is compared with its own [controls](super::control). If its mean is just at the bound,
//! its lead over that bound is a martingale, which seldom crosses a [`boundary`].

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::boundary::{boundary, typical_square};
use super::{
    ArmId, ArmTag, ControlShare, Experiment, Guardrail, MeasureKey, Measures, MetricId, RewardKind,
    Side, Tally, Time,
};

/// The chance of ever disabling an arm that is within its bounds. It is half of the 5% that is
/// promised: the rest is for skewed values, as the boundary is that of normal ones.
const ERROR_RATE: f64 = 0.025;
/// In squared typical values. The boundary is then tightest at some hundreds of conversions.
const MIXTURE: f64 = 10.0;

/// An arm beside its controls, under one guardrail.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Finding {
    pub status: Status,
    pub mean: f64,
    pub control_mean: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Unresolved,
    Within,
    Breached,
}

/// Why a guardrail disabled an arm.
#[derive(Debug, Clone, PartialEq)]
pub struct Breach {
    pub guardrail: Guardrail,
    pub at: Time,
    pub mean: f64,
    pub control_mean: f64,
}

/// An experiment's guardrails, each with its metric.
#[derive(Debug, Clone)]
pub struct Guardrails(Vec<(Guardrail, MetricId)>);

impl Guardrails {
    pub fn of(experiment: &Experiment) -> Guardrails {
        let settings = experiment.settings();
        let with_id = |it: &Guardrail| Some((it.clone(), settings.metric(&it.metric)?));
        Guardrails(settings.guardrails.iter().filter_map(with_id).collect())
    }

    /// For each guardrail: `None` until the arm and its controls both have trials.
    pub fn findings<'a>(
        &'a self,
        arm: ArmId,
        measures: &'a Measures,
    ) -> impl Iterator<Item = (&'a Guardrail, Option<Finding>)> {
        let error_rate = ERROR_RATE / self.0.len() as f64;
        self.0.iter().map(move |(guardrail, metric)| {
            let sides = [Side::Arm(arm), Side::Control(ArmTag::of(arm))];
            let strata =
                ControlShare::ALL.map(|it| sides.map(|side| measures.side(side, it, *metric)));
            (guardrail, judge(guardrail, metric.kind(), &strata, error_rate))
        })
    }

    /// The arms that are due to be disabled, by name.
    pub fn breaches(
        experiment: &Experiment,
        measures: &Measures,
        now: Time,
    ) -> BTreeMap<String, Breach> {
        let guardrails = Guardrails::of(experiment);
        let guarded = experiment.arms().iter().filter(|arm| experiment.is_guarded(arm));
        guarded
            .filter_map(|arm| Some((arm.name.clone(), guardrails.breach(arm.id, measures, now)?)))
            .collect()
    }

    /// The first guardrail that the arm is proven to be past.
    pub fn breach(&self, arm: ArmId, measures: &Measures, now: Time) -> Option<Breach> {
        self.findings(arm, measures).find_map(|(guardrail, finding)| {
            let Finding { mean, control_mean, .. } =
                finding.filter(|it| it.status == Status::Breached)?;
            Some(Breach { guardrail: guardrail.clone(), at: now, mean, control_mean })
        })
    }
}

/// Each stratum is the arm's tally, then its controls'.
fn judge(
    guardrail: &Guardrail,
    kind: RewardKind,
    strata: &[[Tally; 2]],
    error_rate: f64,
) -> Option<Finding> {
    let trials = |tally: &Tally| tally.trials(kind) as f64;
    let strata = || strata.iter().filter(|sides| sides.iter().all(|side| trials(side) > 0.0));
    let weight = |[arm, control]: &[Tally; 2]| 1.0 / (1.0 / trials(arm) + 1.0 / trials(control));
    let weights = strata().map(weight).reduce(|a, b| a + b)?;
    let [mean, control_mean] = [0, 1].map(|side| {
        strata().map(|it| weight(it) * it[side].sum.hi() / trials(&it[side])).sum::<f64>() / weights
    });
    // The bound is a part of the mean's size, so a negative mean may rise towards 0.
    let ratio = 1.0 + if control_mean < 0.0 { -guardrail.bound } else { guardrail.bound };
    let typical = typical_square(&strata().flatten().sum(), kind);

    // The variance if the arm were just at its bound, and the variance that the two sides showed.
    let (mut expected, mut observed) = (0.0, 0.0);
    for sides @ [arm, control] in strata() {
        let exposure = ratio * trials(arm) + trials(control);
        let control_at_bound = (arm.sum + control.sum).hi() / exposure.max(1.0);
        for (side, mean, factor) in
            [(arm, ratio * control_at_bound, 1.0), (control, control_at_bound, ratio)]
        {
            let scale = (weight(sides) * factor / trials(side)).powi(2);
            expected += scale * trials(side) * variance_at(mean, sides, kind);
            observed += scale * side.spread(trials(side));
        }
    }
    let mixture = MIXTURE * typical * ratio.abs().max(1.0);
    let bar = boundary(f64::max(expected, observed), mixture, error_rate);
    let sign = if guardrail.is_upper { 1.0 } else { -1.0 };
    let status = match sign * weights * (mean - ratio * control_mean) {
        excess if excess > bar => Status::Breached,
        excess if excess < -bar => Status::Within,
        _ => Status::Unresolved,
    };
    Some(Finding { status, mean, control_mean })
}

/// The variance of a trial with this mean, if its values are like those of both `sides`.
fn variance_at(mean: f64, sides: &[Tally; 2], kind: RewardKind) -> f64 {
    let both: Tally = sides.iter().sum();
    match kind {
        RewardKind::Score => both.spread(both.rewards as f64) / both.rewards as f64,
        _ if both.sum.hi() > 0.0 => (mean * (both.squares.hi() / both.sum.hi() - mean)).max(0.0),
        _ => 0.0,
    }
}

/// Follows the evidence, and judges again only the arms that it adds to.
#[derive(Debug)]
pub(super) struct Watch {
    guardrails: Guardrails,
    /// The arms that a guardrail may yet disable, each with its position.
    arms: HashMap<ArmTag, Vec<(usize, ArmId)>>,
    changed: foldhash::HashSet<ArmTag>,
    /// Those of the arms that are past a bound.
    breached: BTreeSet<usize>,
}

impl Watch {
    pub fn new(experiment: &Experiment) -> Option<Watch> {
        if experiment.settings().guardrails.is_empty() {
            return None;
        }
        let mut arms = HashMap::<_, Vec<_>>::default();
        for (position, arm) in experiment.arms().iter().enumerate() {
            if experiment.is_guarded(arm) {
                arms.entry(ArmTag::of(arm.id)).or_default().push((position, arm.id));
            }
        }
        let (guardrails, changed) = (Guardrails::of(experiment), arms.keys().copied().collect());
        Some(Watch { guardrails, arms, changed, breached: BTreeSet::new() })
    }

    pub fn follow(&mut self, key: MeasureKey) {
        match key {
            MeasureKey::Compared { side: Side::Arm(arm), .. } => {
                self.changed.insert(ArmTag::of(arm))
            }
            MeasureKey::Compared { side: Side::Control(tag), .. } => self.changed.insert(tag),
            _ => return,
        };
    }

    /// Tells `resolved` of each arm that it judges, and whether that is within all of its bounds.
    pub fn refresh(&mut self, measures: &Measures, mut resolved: impl FnMut(usize, bool)) {
        for &(position, arm) in self.changed.drain().filter_map(|it| self.arms.get(&it)).flatten() {
            let (mut is_within, mut is_breached) = (true, false);
            for (_, finding) in self.guardrails.findings(arm, measures) {
                let status = finding.map(|finding| finding.status);
                is_within &= status == Some(Status::Within);
                is_breached |= status == Some(Status::Breached);
            }
            resolved(position, is_within);
            match is_breached {
                true => self.breached.insert(position),
                false => self.breached.remove(&position),
            };
        }
    }

    pub fn has_breach(&self) -> bool {
        !self.breached.is_empty()
    }
}

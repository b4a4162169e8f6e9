//! An experiment: its definition, and what operators have done to it since.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher24;

use super::{Arm, Breach, Definition, Invalid, MetricId, Settings, Tally, Time};
use crate::require;

/// A hash of an experiment's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ExperimentId(pub u64);

impl ExperimentId {
    pub fn of(name: &str) -> ExperimentId {
        ExperimentId(SipHasher24::new().hash(name.as_bytes()))
    }
}

/// One life of an experiment's evidence. A reset, a re-create or an import starts the next.
///
/// It is the time at which that life began, raised if need be so that it always grows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Generation(pub u64);

impl Generation {
    pub const FIRST: Generation = Generation(0);
    /// What a pod writes into its decisions until it has heard from its fleet.
    pub const UNKNOWN: Generation = Generation((1 << 48) - 1);

    pub fn next(self, now: Time) -> Generation {
        Generation(now.0.max(self.0 + 1))
    }

    /// The generation that a decision belongs to, or `None` if that has passed and this is the current one.
    pub fn home_of(self, claimed: Generation, issued: Time) -> Option<Generation> {
        match claimed {
            Generation::UNKNOWN => (issued.0 >= self.0).then_some(self),
            // Long after a reset, this comes from a pod that found its fleet's Valkey empty.
            Generation::FIRST if issued.0 > self.0 + 600_000 => Some(self),
            _ => (claimed >= self).then_some(claimed),
        }
    }
}

/// Who defines an experiment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Cli,
    File,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Experiment {
    pub name: String,
    pub definition: Definition,
    pub source: Source,
    pub generation: Generation,
    /// When it was created, or last reset.
    pub started: Time,
    /// When the shares that the arms are meant to get last changed. Under `split`, the traffic
    /// since then is checked against the weights.
    pub reallocated: Time,
    /// The arm that everyone is served, and since when.
    pub pin: Option<(String, Time)>,
    pub disabled: BTreeSet<String>,
    /// Trials from before the experiment, by arm. `decisions` is their number.
    pub history: BTreeMap<String, Tally>,
    /// Why a guardrail disabled an arm, by the arm. It stays if an operator enables the arm again.
    pub breaches: BTreeMap<String, Breach>,
    /// When each metric was added, if that was after the start.
    pub metrics_since: BTreeMap<MetricId, Time>,
    /// The first arm of the holdout and the guardrails, if there have been any since the last reset.
    /// It may have been removed since they were turned off.
    pub measured_by: Option<String>,
}

impl Experiment {
    pub fn new(name: &str, definition: Definition, now: Time) -> Result<Experiment, Invalid> {
        Invalid::check_name("experiment", name)?;
        let is_measured = definition.settings().needs_first_arm();
        Ok(Experiment {
            measured_by: is_measured.then(|| definition.arms()[0].name.clone()),
            name: name.to_owned(),
            definition,
            source: Source::Cli,
            generation: Generation::FIRST,
            started: now,
            reallocated: now,
            pin: None,
            disabled: BTreeSet::new(),
            history: BTreeMap::new(),
            breaches: BTreeMap::new(),
            metrics_since: BTreeMap::new(),
        })
    }

    pub fn id(&self) -> ExperimentId {
        ExperimentId::of(&self.name)
    }

    pub fn arms(&self) -> &[Arm] {
        self.definition.arms()
    }

    pub fn settings(&self) -> &Settings {
        self.definition.settings()
    }

    pub fn is_enabled(&self, arm: &Arm) -> bool {
        !self.disabled.contains(&arm.name)
    }

    /// Whether a guardrail may disable the arm. Each is disabled only once, and never the first.
    pub fn is_guarded(&self, arm: &Arm) -> bool {
        let first = &self.arms()[0];
        arm.id != first.id
            && self.is_enabled(arm)
            && self.is_enabled(first)
            && !self.breaches.contains_key(&arm.name)
    }

    /// The name of the arm that the gain and the guardrails compare with.
    pub fn baseline(&self) -> &str {
        self.measured_by.as_ref().unwrap_or(&self.arms()[0].name)
    }

    /// Refuses a next definition whose holdout or guardrails would measure by another arm.
    pub fn check_first_arm(&self, next: &Definition) -> Result<(), Invalid> {
        let starts = next.settings().needs_first_arm() && !self.settings().needs_first_arm();
        if let Some(earlier) = self.measured_by.as_ref().filter(|_| starts) {
            let first = &next.arms()[0].name;
            require!(
                first == earlier,
                "its first arm is {first:?}, but its earlier holdout or guardrail measured by \
                 {earlier:?}; reset it first, or create a new experiment"
            );
        }
        next.check_keeps_first_arm(&self.definition)
    }

    /// Notes the arm that is measured by and the metrics that are new since `before`, and forgets
    /// those that are gone.
    pub(super) fn note_measures(&mut self, before: &Settings, now: Time) {
        if self.settings().needs_first_arm() {
            self.measured_by = Some(self.arms()[0].name.clone());
        }
        let metrics = &self.definition.settings().metrics;
        self.metrics_since.retain(|id, _| metrics.iter().any(|metric| metric.id == *id));
        let new = metrics.iter().filter(|metric| !before.metrics.contains(metric));
        self.metrics_since.extend(new.map(|metric| (metric.id, now)));
    }

    /// All that decides the arms' shares under `split`.
    pub(super) fn allocation(&self) -> impl PartialEq + use<> {
        let enabled = self.arms().iter().filter(|arm| self.is_enabled(arm));
        let weights: Vec<_> = enabled.map(|arm| (arm.id, arm.weight)).collect();
        (self.settings().policy, self.settings().floor, self.settings().holdout, weights)
    }

    /// Takes the definition that a file gives. The pin and the disabled arms stay.
    pub fn define_from_file(&mut self, definition: &Definition, now: Time) {
        let allocation = self.allocation();
        if definition.settings().reward != self.settings().reward {
            self.history.clear();
        }
        let definition = definition.clone().with_first_arm_of(&self.definition);
        let before = std::mem::replace(&mut self.definition, definition);
        self.note_measures(before.settings(), now);
        self.source = Source::File;
        if self.allocation() != allocation {
            self.reallocated = now;
        }
    }
}

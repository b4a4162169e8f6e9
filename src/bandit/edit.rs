//! The changes that an operator can make to an experiment.

use std::collections::{BTreeMap, HashSet};

use super::{Breach, Evidence, Experiment, History, Invalid, ListedArm, Options, Time};
use crate::require;

#[derive(Debug, Clone, PartialEq)]
pub enum Edit {
    Update(Box<Options>),
    AddArms {
        arms: Vec<String>,
        payload: Option<String>,
    },
    RemoveArms(Vec<String>),
    /// Makes the arms exactly these.
    SetArms(Vec<ListedArm>),
    DisableArms(Vec<String>),
    EnableArms(Vec<String>),
    /// Disables arms for a guardrail, and keeps the reason.
    Stop(BTreeMap<String, Breach>),
    Pin(String),
    Unpin,
    /// Forgets all evidence and history.
    Reset,
    /// Replaces the history of the named arms.
    WarmStart(BTreeMap<String, History>),
}

impl Edit {
    /// Whether this changes what a file would define.
    pub fn redefines(&self) -> bool {
        matches!(
            self,
            Edit::Update(_) | Edit::AddArms { .. } | Edit::RemoveArms(_) | Edit::SetArms(_)
        )
    }

    /// The experiment as this edit leaves it.
    pub fn apply(
        &self,
        experiment: &Experiment,
        evidence: &Evidence,
        now: Time,
    ) -> Result<Experiment, Invalid> {
        let mut next = experiment.clone();
        match self {
            Edit::Update(options) => {
                let reward = experiment.settings().reward;
                if options.reward.is_some_and(|new| new != reward) {
                    require!(
                        evidence.arms.is_empty() && experiment.history.is_empty(),
                        "its evidence is of {reward} rewards and would mean nothing as another \
                         kind; reset it first, or create a new experiment"
                    );
                    next.generation = next.generation.next(now);
                }
                next.definition = next.definition.with_options(options)?;
            }
            Edit::AddArms { arms, payload } => {
                let payloads =
                    payload.iter().flat_map(|p| arms.iter().map(|a| (a.clone(), p.clone())));
                let options = Options { payloads: payloads.collect(), ..Options::default() };
                next.definition = next.definition.with_arms(arms)?.with_options(&options)?;
            }
            Edit::RemoveArms(arms) => {
                next.definition = next.definition.without_arms(arms)?;
                forget_removed_arms(&mut next);
            }
            Edit::SetArms(arms) => {
                next.definition = next.definition.with_only_arms(arms)?;
                forget_removed_arms(&mut next);
            }
            Edit::DisableArms(arms) => {
                next.definition.check_known(arms)?;
                next.disabled.extend(arms.iter().cloned());
            }
            Edit::EnableArms(arms) => {
                next.definition.check_known(arms)?;
                for arm in arms {
                    next.disabled.remove(arm);
                }
            }
            Edit::Stop(breaches) => {
                next.disabled.extend(breaches.keys().cloned());
                next.breaches.extend(breaches.clone());
            }
            Edit::Pin(arm) => {
                next.definition.check_known(&[arm])?;
                require!(!next.disabled.contains(arm), "arm {arm:?} is disabled; enable it first");
                let since = next.pin.filter(|(pinned, _)| pinned == arm).map_or(now, |pin| pin.1);
                next.pin = Some((arm.clone(), since));
            }
            Edit::Unpin => next.pin = None,
            Edit::Reset => {
                next.generation = next.generation.next(now);
                next.started = now;
                next.history.clear();
                next.breaches.clear();
                next.metrics_since.clear();
                next.measured_by = None;
            }
            Edit::WarmStart(history) => {
                next.definition.check_known(&history.keys().collect::<Vec<_>>())?;
                for (arm, history) in history {
                    let tally = history.tally(experiment.settings().reward);
                    let tally = tally.map_err(|cause| Invalid(format!("arm {arm:?}: {cause}")))?;
                    next.history.insert(arm.clone(), tally);
                }
                next.history.retain(|_, tally| !tally.is_empty());
            }
        }
        experiment.check_first_arm(&next.definition)?;
        next.note_measures(experiment.settings(), now);
        if next.allocation() != experiment.allocation() {
            next.reallocated = now;
        }
        Ok(next)
    }
}

fn forget_removed_arms(experiment: &mut Experiment) {
    let names: HashSet<&String> =
        experiment.definition.arms().iter().map(|arm| &arm.name).collect();
    experiment.pin.take_if(|(arm, _)| !names.contains(arm));
    experiment.disabled.retain(|arm| names.contains(arm));
    experiment.breaches.retain(|arm, _| names.contains(arm));
    experiment.history.retain(|arm, _| names.contains(arm));
}

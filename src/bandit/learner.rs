//! Keeps an experiment's [`Chooser`] up to date with its evidence.
//!
//! A fit reads all the evidence, so it is made now and then. In between, each tally is weighted as
//! the last fit says and added to its arm alone.

use std::sync::Arc;

use foldhash::HashMap;

use super::fit::FitInput;
use super::guardrail::Watch;
use super::pace::Pace;
use super::policy::FittedModel;
use super::{ArmId, Cell, CellKey, Chooser, Evidence, Experiment, Tally, Time};

/// One experiment's evidence and its last fit.
#[derive(Debug)]
pub struct Learner {
    input: FitInput,
    positions: HashMap<ArmId, usize>,
    evidence: Evidence,
    fitted: FittedModel,
    pace: Pace,
    chooser: Arc<Chooser>,
    /// The arms that the chooser is behind on. One may be there several times.
    changed: Vec<usize>,
    watch: Option<Box<Watch>>,
}

impl Learner {
    pub fn new(experiment: &Experiment, mut evidence: Evidence, now: Time) -> Learner {
        let (input, arms) = (FitInput::of(experiment), experiment.arms());
        let (fitted, pace) = fit(&input, arms.len(), &mut evidence, None, now);
        let mut chooser = Chooser::new(experiment);
        (0..arms.len()).for_each(|arm| chooser.learn(arm, &fitted));
        let positions = arms.iter().map(|arm| arm.id).zip(0..).collect();
        let (changed, watch) = (Vec::new(), Watch::new(experiment).map(Box::new));
        let mut learner = Learner {
            input,
            positions,
            evidence,
            fitted,
            pace,
            chooser: chooser.into(),
            changed,
            watch,
        };
        learner.judge_guardrails();
        learner
    }

    pub fn add(&mut self, key: CellKey, tally: &Tally, now: Time) {
        self.evidence.add(key, tally, now);
        self.follow(key, tally);
    }

    /// A chooser that has learned from all that was added.
    pub fn refresh(&mut self, now: Time) -> &Arc<Chooser> {
        if self.pace.is_due(self.input.settings.half_life, now) {
            let arms = self.positions.len();
            (self.fitted, self.pace) =
                fit(&self.input, arms, &mut self.evidence, Some(&self.pace), now);
            self.changed = (0..arms).collect();
        }
        let chooser = Arc::make_mut(&mut self.chooser);
        self.changed.drain(..).for_each(|arm| chooser.learn(arm, &self.fitted));
        self.judge_guardrails();
        &self.chooser
    }

    /// The chooser as the last [`Learner::refresh`] left it.
    pub fn chooser(&self) -> &Arc<Chooser> {
        &self.chooser
    }

    /// Whether the last [`Learner::refresh`] found an arm that a guardrail is to disable.
    pub fn has_breach(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.has_breach())
    }

    pub fn evidence(&self) -> &Evidence {
        &self.evidence
    }

    pub fn into_evidence(self) -> Evidence {
        self.evidence
    }

    fn judge_guardrails(&mut self) {
        if let Some(watch) = &mut self.watch
            && let Some(controls) = &mut Arc::make_mut(&mut self.chooser).controls
        {
            watch.refresh(&self.evidence.measures, |arm, is| controls.set_resolved(arm, is));
        }
    }

    fn follow(&mut self, key: CellKey, tally: &Tally) {
        if let (CellKey::Measure(key), Some(watch)) = (key, &mut self.watch) {
            watch.follow(key);
        }
        let CellKey::Trial { arm, slot, at, magnitude } = key else { return };
        let Some(&arm) = self.positions.get(&arm) else { return };
        let is_surprise = self.fitted.add(arm, &Cell { start: at, slot, magnitude, tally: *tally });
        self.pace.add(tally, is_surprise);
        if self.changed.len() > 2 * self.positions.len() {
            self.changed.sort_unstable();
            self.changed.dedup();
        }
        if self.changed.last() != Some(&arm) {
            self.changed.push(arm);
        }
    }
}

fn fit(
    input: &FitInput,
    arms: usize,
    evidence: &mut Evidence,
    last: Option<&Pace>,
    now: Time,
) -> (FittedModel, Pace) {
    evidence.age(input.settings.reward, now);
    let pace = Pace::new(evidence, arms, last, now);
    (FittedModel::fit(input, evidence, pace.interval, now), pace)
}

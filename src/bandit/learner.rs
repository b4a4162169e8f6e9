//! Keeps an experiment's [`Chooser`] up to date with its evidence.

use foldhash::HashMap;

use super::fit::{self, Pool, Subject, Sums};
use super::{ArmId, Chooser, Evidence, Experiment, Key, Settings, Tally, Time};

/// One experiment's evidence and its last fit.
#[derive(Debug)]
pub struct Learner {
    settings: Settings,
    started: Time,
    subjects: Vec<Subject>,
    positions: HashMap<ArmId, usize>,
    evidence: Evidence,
    sums: Vec<Sums>,
    pool: Pool,
    chooser: Chooser,
    changed: Vec<usize>,
    fitted: Time,
}

impl Learner {
    pub fn new(experiment: &Experiment, evidence: Evidence, now: Time) -> Learner {
        let mut learner = Learner {
            settings: experiment.settings().clone(),
            started: experiment.started,
            subjects: Subject::all(experiment),
            positions: experiment.arms().iter().map(|arm| arm.id).zip(0..).collect(),
            evidence,
            sums: Vec::new(),
            pool: Pool::of(&[], experiment.settings()),
            chooser: Chooser::new(experiment),
            changed: Vec::new(),
            fitted: now,
        };
        learner.refit(now);
        learner
    }

    pub fn add(&mut self, key: Key, tally: &Tally, now: Time) {
        self.evidence.add(key, tally, now);
        self.follow(key, tally, 1.0);
    }

    /// Takes back an earlier [`Learner::add`].
    pub fn subtract(&mut self, key: Key, tally: &Tally, now: Time) {
        self.evidence.subtract(key, tally, now);
        self.follow(key, tally, -1.0);
    }

    /// A chooser that has learned from all that was added.
    pub fn refresh(&mut self, now: Time) -> &Chooser {
        if now.since(self.fitted).as_millis() >= 100 {
            self.refit(now);
        }
        for arm in self.changed.drain(..) {
            self.chooser.learn(arm, &self.sums[arm], &self.pool);
        }
        &self.chooser
    }

    pub fn evidence(&self) -> &Evidence {
        &self.evidence
    }

    pub fn into_evidence(self) -> Evidence {
        self.evidence
    }

    fn follow(&mut self, key: Key, tally: &Tally, sign: f64) {
        if let Key::Trial { arm, at, .. } = key
            && let Some(&arm) = self.positions.get(&arm)
        {
            let weight = fit::discount(self.settings.half_life, self.fitted.since(at));
            self.sums[arm].add(tally, sign * weight, 1.0);
            self.changed.push(arm);
        }
    }

    fn refit(&mut self, now: Time) {
        self.evidence.age(self.settings.reward, now);
        self.sums = fit::sums(&self.subjects, &self.settings, self.started, &self.evidence, now);
        self.pool = Pool::of(&self.sums, &self.settings);
        self.fitted = now;
        self.changed.clear();
        for (arm, sums) in self.sums.iter().enumerate() {
            self.chooser.learn(arm, sums, &self.pool);
        }
    }
}

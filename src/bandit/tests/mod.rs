//! Tests of the whole path from reports to decisions and estimates.

mod choosing;
mod estimating;
mod ordering;

use std::time::Duration;

use super::*;

const START: Time = Time(1_800_000_000_000);
const POLICIES: [Policy; 6] = [
    Policy::Auto,
    Policy::Thompson,
    Policy::Ucb,
    Policy::EpsilonGreedy,
    Policy::Greedy,
    Policy::Split,
];
const KINDS: [RewardKind; 4] =
    [RewardKind::Conversion, RewardKind::Revenue, RewardKind::PassFail, RewardKind::Score];

/// An experiment with a learner and a clock.
struct Rig {
    experiment: Experiment,
    learner: Learner,
    chance: Chance,
    now: Time,
}

impl Rig {
    /// `options` is TOML.
    fn new(arms: usize, options: &str) -> Rig {
        let names: Vec<String> = (0..arms).map(|arm| arm.to_string()).collect();
        let definition = Definition::new(&names, &toml::from_str(options).unwrap()).unwrap();
        let experiment = Experiment::new("test", definition, START).unwrap();
        let learner = Learner::new(&experiment, Evidence::default(), START);
        Rig { experiment, learner, chance: Chance::seeded(1), now: START }
    }

    /// Applies an edit as the engine does.
    fn edit(&mut self, edit: Edit) {
        self.experiment = edit.apply(&self.experiment, self.learner.evidence(), self.now).unwrap();
        self.learner = Learner::new(&self.experiment, self.learner.evidence().clone(), self.now);
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }

    fn add(&mut self, arm: usize, slot: u8, at: Time, tally: Tally) {
        let key = Key::Trial { arm: self.experiment.arms()[arm].id, slot, at };
        self.learner.add(key, &tally, self.now);
        self.learner.add(Key::Lag(LagBin::of(self.now.since(at))), &tally, self.now);
    }

    /// Decisions made now, of which `wins` earn 1 at once and the others 0.
    fn train(&mut self, arm: usize, wins: u64, decisions: u64) {
        let silent = self.experiment.settings().reward.silence_is_zero();
        let rewards = if silent { wins } else { decisions };
        self.add(
            arm,
            0,
            self.now,
            Tally { decisions, rewards, ..Tally::of_values(wins, 1.0, 0.0) },
        );
    }

    /// How often each arm is first in `count` decisions from one snapshot.
    fn shares(&mut self, eligible: Option<&[usize]>, count: usize) -> Vec<u64> {
        let chooser = self.learner.refresh(self.now);
        let (mut served, mut out) = (vec![0; self.experiment.arms().len()], Vec::new());
        for _ in 0..count {
            chooser.choose(
                eligible,
                1,
                Method::MpTs,
                |arm| served[arm],
                &mut self.chance,
                &mut out,
            );
            served[out[0]] += 1;
        }
        served
    }

    fn estimates(&self) -> Estimates {
        estimate(&self.experiment, self.learner.evidence(), self.now)
    }
}

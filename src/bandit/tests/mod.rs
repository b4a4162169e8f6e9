//! Tests of the whole path from reports to decisions and estimates.

mod choosing;
mod estimating;
mod measuring;
mod ordering;
mod probability;
mod refunding;

use std::time::Duration;

use rand::SeedableRng;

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
    rng: Generator,
    scratch: Scratch,
    now: Time,
}

impl Rig {
    /// `options` is TOML.
    fn new(arms: usize, options: &str) -> Rig {
        let names: Vec<String> = (0..arms).map(|arm| arm.to_string()).collect();
        let definition = Definition::new(&names, &toml::from_str(options).unwrap()).unwrap();
        let experiment = Experiment::new("test", definition, START).unwrap();
        let learner = Learner::new(&experiment, Evidence::default(), START);
        Rig {
            experiment,
            learner,
            rng: Generator::seed_from_u64(1),
            scratch: Scratch::default(),
            now: START,
        }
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
        let key = CellKey::decisions(self.experiment.arms()[arm].id, slot, at);
        self.learner.add(key, &tally, self.now);
        self.learner.add(CellKey::Lag(LagBin::of(self.now.since(at))), &tally, self.now);
    }

    /// Decisions made now, of which `wins` earn 1 at once and the others 0.
    fn train(&mut self, arm: usize, wins: u64, decisions: u64) {
        let history = History::Rate { trials: decisions, successes: wins };
        let silent = self.experiment.settings().reward.silence_is_zero();
        let kind = if silent { RewardKind::Conversion } else { RewardKind::PassFail };
        self.add(arm, 0, self.now, history.tally(kind).unwrap());
    }

    /// The arms of one decision, best first.
    fn decide(&mut self, request: Request, waiting: u64) -> Vec<usize> {
        let chooser = self.learner.refresh(self.now);
        let picks = chooser.decide(request, |_| waiting, &mut self.rng, &mut self.scratch);
        picks.iter().map(|pick| pick.arm).collect()
    }

    /// How often each arm is first in `count` decisions from one snapshot.
    fn shares(&mut self, eligible: Option<&[usize]>, count: usize) -> Vec<u64> {
        let chooser = self.learner.refresh(self.now);
        let mut served = vec![0; self.experiment.arms().len()];
        for _ in 0..count {
            let request = Request { eligible, ..Request::ONE };
            let picks =
                chooser.decide(request, |arm| served[arm], &mut self.rng, &mut self.scratch);
            served[picks[0].arm] += 1;
        }
        served
    }

    fn estimates(&self) -> Vec<Estimate> {
        estimate(&self.experiment, self.learner.evidence(), self.now)
    }
}

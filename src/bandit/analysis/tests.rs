//! The verdict on evidence that is laid out by hand.

use std::time::Duration;

use super::{Analysis, Obstacle, Verdict};
use crate::bandit::{
    ArmId, CellKey, Definition, Evidence, Experiment, History, Notice, Options, Policy, RewardKind,
    Tally, Time, reward_deltas,
};

const START: Time = Time(1 << 40);

struct Trial {
    experiment: Experiment,
    evidence: Evidence,
    now: Time,
}

impl Trial {
    fn new(arms: &[impl AsRef<str>], options: Options) -> Trial {
        let definition = Definition::new(arms, &Options { policy: Some(Policy::Split), ..options });
        let experiment = Experiment::new("trial", definition.unwrap(), START).unwrap();
        Trial { experiment, evidence: Evidence::default(), now: START }
    }

    fn of_rates() -> Trial {
        Trial::new(&["a", "b"], Options::default())
    }

    fn add(&mut self, arm: &str, slot: u8, history: History) -> &mut Trial {
        let tally = history.tally(self.experiment.settings().reward).unwrap();
        self.evidence.add(CellKey::decisions(ArmId::of(arm), slot, self.now), &tally, self.now);
        self
    }

    fn serve(&mut self, arm: &str, successes: u64, trials: u64) -> &mut Trial {
        self.add(arm, 0, History::Rate { trials, successes })
    }

    fn wait(&mut self, hours: u64) -> &mut Trial {
        self.now = self.now + Duration::from_hours(hours);
        self.evidence.age(self.experiment.settings().reward, self.now);
        self
    }

    fn analysis(&self) -> Analysis {
        Analysis::of(&self.experiment, &self.evidence, self.now)
    }

    fn verdict(&self) -> Verdict {
        self.analysis().verdict
    }
}

#[test]
fn arms_that_never_ran_side_by_side_have_no_verdict_even_once_their_buckets_merge() {
    let mut trial = Trial::of_rates();
    trial.serve("a", 1000, 10_000).wait(1).serve("b", 2000, 10_000);
    for hours in [0, 1, 24, 10_000] {
        assert_eq!(trial.wait(hours).verdict(), Verdict::Collecting);
    }
    let starts: Vec<_> = trial.evidence.arms.values().map(|arm| arm.cells[0].start).collect();
    assert_eq!(starts[0], starts[1]);
}

#[test]
fn the_arm_that_is_better_in_every_hour_wins_though_the_other_had_the_good_hour() {
    let mut trial = Trial::of_rates();
    trial.serve("a", 9000, 90_000).serve("b", 1200, 10_000).wait(1);
    trial.serve("a", 200, 10_000).serve("b", 2700, 90_000).wait(10_000);
    assert_eq!(trial.analysis().ranking.leader, Some(1));
    assert_eq!(trial.verdict(), Verdict::Winner(1));
}

#[test]
fn a_reward_that_comes_after_the_merge_still_counts_towards_a_proof() {
    let mut trial = Trial::of_rates();
    trial.serve("a", 0, 1000).serve("b", 0, 1000).wait(1).serve("a", 0, 1000).serve("b", 0, 1000);
    trial.wait(23);
    let key = CellKey::decisions(ArmId::of("b"), 0, START);
    (0..100).for_each(|_| trial.evidence.add(key, &Tally::of_reward(1.0), trial.now));
    assert_eq!(trial.wait(1).verdict(), Verdict::Winner(1));
}

#[test]
fn a_better_slot_makes_no_winner() {
    let mut trial = Trial::of_rates();
    for (arm, slot, successes, trials) in
        [("a", 0, 900, 9000), ("a", 1, 20, 1000), ("b", 0, 100, 1000), ("b", 1, 180, 9000)]
    {
        trial.add(arm, slot, History::Rate { trials, successes });
    }
    assert!(!matches!(trial.verdict(), Verdict::Winner(_)));
}

#[test]
fn different_audiences_withhold_the_winner_but_an_operators_try_does_not() {
    let mut trial = Trial::of_rates();
    trial.serve("a", 100, 5000).serve("b", 300, 5000);
    let mut restrict = |decisions| {
        let tally = Tally::of_decisions(decisions);
        trial.evidence.add(CellKey::Notice(Notice::Restricted), &tally, START);
        (trial.verdict(), trial.analysis().obstacle)
    };
    assert_eq!(restrict(2), (Verdict::Winner(1), None));
    assert_eq!(restrict(100), (Verdict::Settled(1), Some(Obstacle::Audiences)));
}

#[test]
fn buckets_that_merged_among_too_many_arms_never_make_a_proof() {
    let mut trial = Trial::of_rates();
    (0..40).for_each(|arm| _ = trial.serve(&arm.to_string(), 0, 1));
    trial.serve("a", 1000, 10_000).wait(1).serve("b", 2000, 10_000).wait(100);
    assert_eq!(trial.analysis().obstacle, Some(Obstacle::TooManyArms));
    trial.evidence.retain_arms(|id, _| ["a", "b"].map(ArmId::of).contains(&id));
    assert_eq!(trial.wait(1).verdict(), Verdict::Collecting);
    trial.serve("a", 1000, 10_000).serve("b", 2000, 10_000);
    assert_eq!(trial.wait(10_000).verdict(), Verdict::Winner(1));
}

#[test]
fn the_lowest_score_wins_under_minimize_at_any_scale() {
    for (level, unit) in [(0.0, 1e-6), (-5.0, 1.0), (1e9, 1.0), (0.0, 1e9)] {
        let (reward, minimize) = (Some(RewardKind::Score), Some(true));
        let mut trial = Trial::new(&["a", "b"], Options { reward, minimize, ..Options::default() });
        for (arm, mean) in [("a", level + unit), ("b", level + 0.7 * unit)] {
            trial.add(arm, 0, History::Values { trials: 1000, mean, variance: unit * unit });
        }
        let best = trial.analysis().ranking.arms[1];
        assert_eq!(trial.verdict(), Verdict::Winner(1));
        assert!(
            best.prob_best > 0.999
                && best.interval()[0] < best.mean
                && best.mean < best.interval()[1]
        );
    }
}

#[test]
fn a_disabled_arm_is_not_in_the_running() {
    let mut trial = Trial::new(&["a", "b", "c"], Options::default());
    trial.serve("a", 900, 1000).serve("b", 500, 1000).serve("c", 100, 1000);
    trial.experiment.disabled.insert("a".into());
    let arms = trial.analysis().ranking.arms;
    assert_eq!((trial.verdict(), arms[0].prob_best), (Verdict::Winner(1), 0.0));
    assert!((arms[2].expected_loss - 0.4).abs() < 0.001);
}

#[test]
fn an_arm_is_not_settled_on_for_its_prior_alone() {
    assert_eq!(
        Trial::of_rates().serve("a", 0, 10).serve("b", 0, 100_000).verdict(),
        Verdict::Collecting
    );
}

#[test]
fn equal_arms_settle_once_the_choice_no_longer_matters() {
    assert_eq!(
        Trial::of_rates().serve("a", 50, 1000).serve("b", 50, 1000).verdict(),
        Verdict::Collecting
    );
    let mut trial = Trial::of_rates();
    assert_eq!(
        trial.serve("a", 50_001, 1_000_000).serve("b", 50_000, 1_000_000).verdict(),
        Verdict::Settled(0)
    );
}

#[test]
fn a_reward_for_a_bucket_in_which_the_traffic_moved_proves_nothing() {
    let mut trial = Trial::of_rates();
    trial.serve("a", 0, 10_000).wait(1).serve("b", 0, 10_000).wait(23);
    let key = CellKey::decisions(ArmId::of("b"), 0, START + Duration::from_hours(1));
    (0..500).for_each(|_| trial.evidence.add(key, &Tally::of_reward(1.0), trial.now));
    assert_eq!(trial.evidence.merge_correction.closed.len(), 1);
    assert_eq!(trial.wait(10_000).verdict(), Verdict::Collecting);
}

#[test]
fn live_counts_are_checked_against_the_weights_since_those_last_changed() {
    let mut trial = Trial::of_rates();
    trial.serve("a", 2000, 50_000).serve("b", 2100, 42_000);
    assert!(trial.analysis().faults.mismatch.is_some());
    assert_eq!(trial.verdict(), Verdict::Collecting);
    trial.experiment.reallocated = trial.wait(1).now;
    trial.wait(1).serve("a", 400, 10_000).serve("b", 500, 10_100);
    assert_eq!(trial.verdict(), Verdict::Winner(1));
}

/// Orders of 50 in 5% of 20,000 trials for each arm, and these larger ones besides.
fn shop(large: &[(&str, f64, usize)]) -> Analysis {
    let reward = RewardKind::Revenue;
    let mut trial = Trial::new(&["a", "b"], Options { reward: Some(reward), ..Options::default() });
    for arm in ["a", "b"] {
        let key = CellKey::decisions(ArmId::of(arm), 0, START);
        trial.evidence.add(key, &Tally::of_decisions(20_000), START);
    }
    for &(arm, value, count) in [("a", 50.0, 1100), ("b", 50.0, 1000)].iter().chain(large) {
        let key = CellKey::decisions(ArmId::of(arm), 0, START);
        for (key, tally) in (0..count).flat_map(|_| reward_deltas(key, reward, value, None)) {
            trial.evidence.add(key, &tally, START);
        }
    }
    trial.analysis()
}

#[test]
fn large_orders_are_believed_once_they_keep_coming() {
    let means = |analysis: &Analysis| [0, 1].map(|arm| analysis.ranking.arms[arm].mean);
    let one = shop(&[("b", 1e12, 1)]);
    assert_eq!((one.ranking.leader, one.faults.outlier), (Some(0), Some((1, 1e12))));

    // One arm keeps having them. An absurd one among them is still left out.
    let own = shop(&[("b", 5000.0, 20), ("b", 1e12, 1)]);
    assert!((means(&own)[1] / 7.5 - 1.0).abs() < 0.1 && means(&own)[0] < 3.0, "{own:?}");

    // Both have a few, so they raise both means and decide nothing.
    let common = shop(&[("a", 5000.0, 3), ("b", 5000.0, 5)]);
    assert!(means(&common).iter().all(|mean| (mean / 3.6 - 1.0).abs() < 0.1), "{common:?}");
    assert_eq!(common.ranking.leader, Some(0));
}

/// Each arm's scores, as values and their counts.
fn scores(values: &[(&str, f64, usize)]) -> Analysis {
    let reward = RewardKind::Score;
    let mut trial = Trial::new(&["a", "b"], Options { reward: Some(reward), ..Options::default() });
    for &(arm, value, count) in values {
        let key = CellKey::decisions(ArmId::of(arm), 0, START);
        for (key, tally) in (0..count).flat_map(|_| reward_deltas(key, reward, value, None)) {
            trial.evidence.add(key, &tally, START);
        }
    }
    trial.analysis()
}

#[test]
fn regular_timeouts_count_against_their_arm_alone() {
    let arms = scores(&[("a", 200.0, 9900), ("a", 30_000.0, 100), ("b", 300.0, 20)]).ranking.arms;
    assert!((arms[0].mean - 498.0).abs() < 1.0 && (arms[1].mean - 300.0).abs() < 1.0, "{arms:?}");
}

#[test]
fn an_arms_only_large_value_is_an_outlier() {
    let analysis = scores(&[("a", 0.0, 50), ("a", 1e6, 1), ("b", 1.0, 500)]);
    assert_eq!((analysis.ranking.leader, analysis.faults.outlier), (Some(1), Some((0, 1e6))));
}

#[test]
fn a_small_ramp_during_a_sale_shows_no_lift() {
    let mut trial = Trial::of_rates();
    for (a, b) in [[((9, 225), (1, 25)); 24], [((15, 125), (15, 125)); 24]].concat() {
        trial.serve("a", a.0, a.1).serve("b", b.0, b.1).wait(1);
    }
    let arms = trial.analysis().ranking.arms;
    assert!((arms[1].mean / arms[0].mean - 1.0).abs() < 0.02, "{arms:?}");
}

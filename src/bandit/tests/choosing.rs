use proptest::prelude::*;
use rand::RngExt;

use super::*;

fn rigs(arms: usize, policies: &[Policy]) -> impl Iterator<Item = Rig> {
    let rig =
        move |policy, kind| Rig::new(arms, &format!("policy = '{policy}'\nreward = '{kind}'"));
    policies.iter().flat_map(move |policy| KINDS.map(|kind| rig(policy, kind)))
}

#[test]
fn fresh_arms_share_the_traffic_while_no_report_comes() {
    for refresh_every in [1, 100, 3000] {
        for mut rig in rigs(3, &POLICIES) {
            let mut totals = [0; 3];
            for _ in 0..3000 / refresh_every {
                for (arm, served) in rig.shares(None, refresh_every).into_iter().enumerate() {
                    rig.add(arm, 0, rig.now, Tally::of_decisions(served));
                    totals[arm] += served;
                }
            }
            let settings = rig.experiment.settings();
            assert!(
                totals.iter().all(|n| n.abs_diff(1000) <= 100),
                "{totals:?} under {settings:?}"
            );
        }
    }
}

#[test]
fn only_eligible_and_enabled_arms_are_served() {
    for mut rig in rigs(3, &POLICIES) {
        [10, 900, 20].into_iter().enumerate().for_each(|(arm, wins)| rig.train(arm, wins, 1000));
        assert_eq!(rig.shares(Some(&[0, 2]), 200)[1], 0);
        rig.edit(Edit::DisableArms(vec!["1".into()]));
        assert_eq!(rig.shares(None, 200)[1], 0);
    }
}

#[test]
fn top_k_gives_the_best_arms_in_order() {
    for mut rig in rigs(7, &[Policy::Auto, Policy::Thompson, Policy::Ucb, Policy::Greedy]) {
        for (arm, tenths) in [3, 7, 1, 5, 2, 6, 4].into_iter().enumerate() {
            rig.train(arm, tenths * 1000, 10_000);
        }
        for method in [Method::MpTs, Method::ImpTs] {
            let top_three = Request { slots: 3, method, ..Request::ONE };
            assert_eq!(rig.decide(top_three, 0), [1, 5, 3]);
            assert_eq!(rig.decide(Request { eligible: Some(&[2, 6]), ..top_three }, 0), [6, 2]);
        }
    }
}

#[test]
fn a_pin_takes_the_first_slot_of_those_for_whom_it_is_eligible() {
    let mut rig = Rig::new(3, "policy = 'greedy'");
    (0..3).for_each(|arm| rig.train(arm, 100 * arm as u64, 1000));
    rig.edit(Edit::Pin("0".into()));
    assert_eq!(rig.decide(Request { slots: 2, ..Request::ONE }, 0), [0, 2]);
    assert_eq!(rig.decide(Request { eligible: Some(&[1, 2]), ..Request::ONE }, 0), [2]);
}

#[test]
fn weights_and_the_floor_set_the_shares() {
    // Four standard errors of a count out of 10,000 are 200 at most.
    let near = |shares: Vec<u64>, expected: [u64; 3]| {
        assert!(shares.iter().zip(expected).all(|(a, b)| a.abs_diff(b) < 200), "{shares:?}");
    };
    near(Rig::new(3, "weights = [3, 1, 0]").shares(None, 10_000), [7500, 2500, 0]);
    assert_eq!(Rig::new(2, "weights = [1, 0]").shares(Some(&[1]), 5), [0, 5]);
    let mut rig = Rig::new(3, "floor = 0.1");
    [100, 100, 9000].into_iter().enumerate().for_each(|(arm, wins)| rig.train(arm, wins, 10_000));
    near(rig.shares(None, 10_000), [1000, 1000, 8000]);
}

#[test]
fn the_next_decision_has_learned_from_a_reward() {
    let mut rig = Rig::new(2, "policy = 'greedy'");
    (0..2).for_each(|arm| rig.train(arm, 500, 1000));
    for (arm, wins) in [(0, 1), (1, 2), (0, 2)] {
        rig.add(arm, 0, rig.now, Tally { decisions: 0, ..Tally::of_values(wins, 1.0, 0.0) });
        assert_eq!(rig.shares(None, 20)[arm], 20);
    }
}

#[test]
fn an_idle_arm_returns_to_its_prior_under_a_half_life() {
    let mut rig = Rig::new(2, "policy = 'thompson'\nhalf_life = '1m'");
    rig.train(0, 900, 1000);
    rig.train(1, 100, 1000);
    assert_eq!(rig.shares(None, 1000)[1], 0);
    rig.wait(3600);
    assert!(rig.shares(None, 1000)[1].abs_diff(500) < 70);
}

#[test]
fn auto_does_not_stay_with_an_arm_that_is_never_reported() {
    let mut rig = Rig::new(3, "reward = 'pass-fail'");
    rig.train(0, 900, 1000);
    rig.train(1, 500, 1000);
    rig.add(2, 0, rig.now, Tally::of_decisions(200));
    assert!(rig.shares(None, 100)[0] > 90);
}

/// Serves 240 batches of 50, and reports what `score` gives for each arm and decision.
fn serve_scores(seed: u64, score: impl Fn(usize, &mut Generator) -> Option<f64>) -> [u64; 3] {
    let (mut rig, mut totals) = (Rig::new(3, "reward = 'score'"), [0; 3]);
    rig.rng = Generator::seed_from_u64(seed);
    for _ in 0..240 {
        rig.wait(1);
        for (arm, served) in rig.shares(None, 50).into_iter().enumerate() {
            totals[arm] += served;
            rig.add(arm, 0, rig.now, Tally::of_decisions(served));
            for _ in 0..served {
                if let Some(value) = score(arm, &mut rig.rng) {
                    rig.add(arm, 0, rig.now, Tally::of_reward(value));
                }
            }
        }
    }
    totals
}

#[test]
fn an_arm_that_is_never_reported_does_not_crowd_out_two_equal_ones() {
    let score = |arm, rng: &mut Generator| (arm < 2).then(|| rng.random_range(2.0..6.0));
    let unreported: Vec<u64> = (0..10).map(|seed| serve_scores(seed, score)[2]).collect();
    assert!(unreported.iter().all(|served| *served < 8000), "{unreported:?} of 12,000");
}

#[test]
fn equal_scores_share_the_traffic_however_they_round() {
    for value in [0.1, 0.3, -7.3, 1e9 + 0.1] {
        let totals = serve_scores(1, |_, _| Some(value));
        assert!(totals.iter().all(|n| n.abs_diff(4000) <= 800), "{totals:?} at {value}");
    }
}

#[test]
fn a_long_history_of_certain_outcomes_is_believed() {
    for trials in [1_000, 1_000_000, 1_000_000_000] {
        for wins in [[0, 1, 0], [1, 1, 0]] {
            let mut rig = Rig::new(3, "");
            let past = |arm: usize| {
                (arm.to_string(), History::Rate { trials, successes: wins[arm] * trials })
            };
            rig.edit(Edit::WarmStart((0..3).map(past).collect()));
            let shares = rig.shares(None, 1000);
            assert!(shares[2] < 10, "{shares:?} after {wins:?} of {trials}");
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    /// Counts from none to billions, rewards that outrun their decisions, values of any size, and
    /// times from years ago to a faster clock's future.
    #[test]
    fn any_evidence_gives_distinct_arms_and_proper_posteriors(
        kind in 0..4usize,
        policy in prop_oneof![Just(0), 0..6usize],
        half_life in prop_oneof![Just("off"), Just("1ms"), Just("1h")],
        tallies in prop::collection::vec((0..4usize, 0..3u8, 0..38u32, 0..34u32, 0..34u32, -12..=12i32), 0..30),
    ) {
        let (kind, policy) = (KINDS[kind], POLICIES[policy]);
        let mut rig = Rig::new(4, &format!("policy = '{policy}'\nreward = '{kind}'\nhalf_life = '{half_life}'"));
        for (arm, slot, age, decisions, rewards, size) in tallies {
            let value = match kind {
                RewardKind::Conversion => 1.0,
                RewardKind::PassFail => f64::from(size > 0),
                RewardKind::Revenue => 10f64.powi(size),
                RewardKind::Score => (-10f64).powi(size),
            };
            let tally = Tally { decisions: (1 << decisions) - 1, ..Tally::of_values((1 << rewards) - 1, value, 0.0) };
            rig.add(arm, slot, Time(rig.now.0 + 100 - (1 << age)), tally);
            let mut out = rig.decide(Request { slots: 4, ..Request::ONE }, 1);
            prop_assert!(rig.scratch.scores.values().iter().all(|score| !score.is_nan()));
            out.sort_unstable();
            prop_assert_eq!(&out, &[0, 1, 2, 3]);
        }
        for Estimate { trials, posterior, .. } in rig.estimates() {
            let positive = match posterior {
                Posterior::Beta { alpha, beta } => [alpha, beta],
                Posterior::Gamma { mean, shape } => [mean, shape],
                Posterior::Student { scale, freedom, .. } => [scale, freedom],
            };
            prop_assert!(positive.iter().all(|it| it.is_finite() && *it > 0.0), "{:?}", posterior);
            prop_assert!(trials >= 0.0 && posterior.mean().is_finite());
        }
    }
}

#[test]
fn history_holds_while_the_first_rewards_are_on_their_way() {
    let mut rig = Rig::new(7, "");
    let past =
        |arm: u64| (arm.to_string(), History::Rate { trials: 10_000, successes: 1200 * (arm + 1) });
    rig.edit(Edit::WarmStart((0..7).map(past).collect()));
    for _ in 0..500 {
        rig.wait(1);
        let ranking = rig.decide(Request { slots: 3, ..Request::ONE }, 0);
        assert_eq!(ranking, [6, 5, 4]);
        for (&arm, slot) in ranking.iter().zip(0..) {
            let key = CellKey::decisions(rig.experiment.arms()[arm].id, slot, rig.now);
            rig.learner.add(key, &Tally::of_decisions(1), rig.now);
        }
    }
}

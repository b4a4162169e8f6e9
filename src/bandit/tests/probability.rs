//! [`Chooser::probability`] against the frequencies of [`Chooser::decide`].

use super::*;
use crate::bandit::context::Context;

const DRAWS: usize = 20_000;

/// Every count is within 4.5 standard errors, and 3 for the rare ones: among some thousand
/// comparisons, chance gives no more.
fn assert_true(rig: &mut Rig, request: Request, waiting: [u64; 5]) -> Vec<f64> {
    let chooser = rig.learner.refresh(rig.now);
    let mut served = [0.0f64; 5];
    for round in 0..DRAWS {
        let unit = request.unit.map(|_| Assignment::new(ExperimentId(1), &round.to_string()));
        let request = Request { unit: unit.as_ref(), ..request };
        let picks = chooser.decide(request, |arm| waiting[arm], &mut rig.rng, &mut rig.scratch);
        served[picks[0].arm] += 1.0;
    }
    let memo = &mut Memo::default();
    let chances: Vec<f64> =
        (0..5).map(|arm| chooser.probability(arm, request, |arm| waiting[arm], memo)).collect();
    let is_near = |(count, chance): (&f64, &f64)| {
        let expected = DRAWS as f64 * chance;
        (count - expected).abs() <= 4.5 * (expected * (1.0 - chance)).sqrt() + 3.0
    };
    assert!(
        served.iter().zip(&chances).all(is_near)
            && (chances.iter().sum::<f64>() - 1.0).abs() < 1e-6,
        "{served:?} of {DRAWS} against {chances:?} for {request:?}, {waiting:?} and {:?}",
        rig.experiment.settings()
    );
    chances
}

fn close_arms(options: &str) -> Rig {
    let mut rig = Rig::new(5, options);
    let counts = [(100, 1000), (100, 1000), (101, 1006), (1, 20), (60, 1000)];
    counts.into_iter().enumerate().for_each(|(arm, (wins, all))| rig.train(arm, wins, all));
    rig
}

#[test]
fn the_probability_is_true_for_every_policy_and_reward() {
    for policy in POLICIES {
        for (kind, more) in KINDS.into_iter().zip(["", "floor = 0.05", "minimize = true", ""]) {
            let mut rig = close_arms(&format!("policy = '{policy}'\nreward = '{kind}'\n{more}"));
            assert_true(&mut rig, Request::ONE, [0; 5]);
            let some = Request { eligible: Some(&[0, 2, 4]), ..Request::ONE };
            assert_true(&mut rig, some, [3, 0, 1, 0, 0]);
        }
    }
}

#[test]
fn the_probability_is_true_for_the_first_of_several_slots_and_around_a_disabled_arm() {
    for policy in POLICIES {
        let mut rig = close_arms(&format!("policy = '{policy}'\nfloor = 0.02"));
        rig.edit(Edit::DisableArms(vec!["3".into()]));
        for method in [Method::MpTs, Method::ImpTs] {
            assert_true(&mut rig, Request { slots: 3, method, ..Request::ONE }, [0; 5]);
        }
    }
}

#[test]
fn the_probability_counts_the_holdout_and_the_controls() {
    for policy in ["auto", "thompson", "split"] {
        let measures = "holdout = '10%'\nmetric = 'm=score'\nguardrail = 'm<=+10%'";
        let mut rig = close_arms(&format!("policy = '{policy}'\nfloor = 0.02\n{measures}"));
        for eligible in [None, Some(&[0, 2, 4][..]), Some(&[1, 2][..])] {
            for slots in [1, 3] {
                assert_true(&mut rig, Request { eligible, slots, ..Request::ONE }, [0; 5]);
            }
        }
    }
}

#[test]
fn the_probability_follows_the_batch_correction() {
    let mut rig = Rig::new(5, "");
    (0..5).for_each(|arm| rig.train(arm, 100, 1000));
    let level = assert_true(&mut rig, Request::ONE, [0; 5]);
    let loaded = assert_true(&mut rig, Request::ONE, [60, 58, 30, 0, 0]);
    assert!(loaded[0] < level[0] / 2.0, "{loaded:?} against {level:?}");
    assert_true(&mut rig, Request::ONE, [200, 203, 206, 200, 220]);
    assert_true(&mut Rig::new(5, ""), Request::ONE, [1, 1, 1, 2, 1]);
}

#[test]
fn the_probability_counts_probes() {
    let mut rig = Rig::new(5, "reward = 'pass-fail'");
    for round in 0..40 {
        (0..5).for_each(|arm| {
            rig.train(
                arm,
                if (arm, round / 20) == (0, 0) { 190 } else { 100 - 10 * arm as u64 },
                200,
            )
        });
        rig.add(
            0,
            0,
            rig.now,
            History::Rate { trials: 9, successes: 0 }.tally(RewardKind::PassFail).unwrap(),
        );
        rig.wait(60);
    }
    rig.train(1, 9000, 10_000);
    let chances = assert_true(&mut rig, Request::ONE, [0; 5]);
    assert!(chances[0] > 1e-3 && chances[1] > 0.5, "{chances:?}");
}

#[test]
fn a_split_gives_units_its_weights_exactly_and_a_pin_is_certain() {
    let mut rig = Rig::new(5, "weights = [4, 2, 1, 1, 0]");
    let unit = Assignment::new(ExperimentId(1), "ann");
    let request = Request { unit: Some(&unit), ..Request::ONE };
    assert_eq!(assert_true(&mut rig, request, [0; 5])[..4], [0.5, 0.25, 0.125, 0.125]);
    rig.edit(Edit::Pin("4".into()));
    assert_eq!(assert_true(&mut rig, request, [0; 5])[4], 1.0);
}

#[test]
fn the_probability_is_true_for_each_visitors_context() {
    let mut rig = Rig::new(5, "context = ['device']\nfloor = 0.02\nholdout = 0.1");
    let device = |name| Context::read(&rig.experiment.settings().context, |_| Some(name), |_| ());
    let devices = [device("phone"), device("desktop")];
    for (context, wins) in
        devices.into_iter().zip([[50, 200, 200, 100, 100], [50, 100, 100, 200, 199]])
    {
        for (arm, wins) in wins.into_iter().enumerate() {
            rig.train(arm, wins, 1000);
            let tally =
                History::Rate { trials: 1000, successes: wins }.tally(RewardKind::Conversion);
            for key in context.value_keys(rig.experiment.arms()[arm].id, 0, rig.now) {
                rig.learner.add(CellKey::Context(key), tally.as_ref().unwrap(), rig.now);
            }
        }
    }
    let [phone, desktop] = devices.each_ref().map(|context| {
        let some = Request { context, eligible: Some(&[0, 2, 3, 4]), ..Request::ONE };
        assert_true(&mut rig, some, [0, 0, 0, 150, 152]);
        assert_true(&mut rig, Request { context, ..Request::ONE }, [0; 5])
    });
    assert!(phone[1] > 0.3 && desktop[1] < 0.05, "{phone:?} and {desktop:?}");
}

#[test]
fn the_probability_is_true_for_scores_that_are_huge_or_all_alike() {
    for policy in [Policy::Auto, Policy::Thompson] {
        for (means, spread) in
            [([0.0, 2e-5, 4e-5, -1.0, -1.0], 1e6), ([0.0, 0.0, 0.0, -1.0, -1.0], 0.0)]
        {
            let mut rig = Rig::new(5, &format!("policy = '{policy}'\nreward = 'score'"));
            for (arm, mean) in means.into_iter().enumerate() {
                rig.add(arm, 0, rig.now, Tally::of_values(1_000_000, 1e9 + mean, spread));
            }
            assert_true(&mut rig, Request::ONE, [0; 5]);
            assert_true(&mut rig, Request::ONE, [60_000, 60_000, 70_000, 0, 0]);
        }
    }
}

use rand::{RngExt, SeedableRng};
use rand_distr::LogNormal;

use super::*;
use crate::bandit::Generator;
use crate::bandit::context::{Attributes, Context};

/// Replays `rows` rows, each an arm, its stated probability and its reward.
fn replayed(
    rows: usize,
    policies: &[Policy],
    seed: u64,
    mut row: impl FnMut(usize, &mut Generator) -> (usize, Option<f64>, f64),
) -> Replay {
    let mut recorder = Recorder::new(Attributes::default()).unwrap();
    let mut rng = Generator::seed_from_u64(seed);
    for number in 0..rows {
        let (arm, probability, reward) = row(number, &mut rng);
        let arm = recorder.arm(&arm.to_string()).unwrap();
        recorder
            .push(&Row { arm, probability, reward: Some(reward), context: Context::NONE })
            .unwrap();
    }
    let plan = Plan { policies: policies.into(), options: Options::default(), seed };
    replay(recorder, &plan, |_| ()).unwrap()
}

fn covers(figure: &Figure, truth: f64) -> bool {
    figure.interval.is_some_and(|[low, high]| (low..=high).contains(&truth))
}

#[test]
fn an_arms_interval_covers_its_mean_though_its_share_moved_with_a_sale() {
    let order = LogNormal::new(-0.5, 1.0).unwrap();
    for is_revenue in [false, true] {
        let is_covered = |&seed: &u64| {
            let result = replayed(1500, &[], seed, |number, rng| {
                let (share, rate) = if number < 750 { (0.2, 0.3) } else { (0.8, 0.1) };
                let arm = usize::from(!rng.random_bool(share));
                let size = if is_revenue { rng.sample(order) } else { 1.0 };
                (arm, Some([share, 1.0 - share][arm]), size * f64::from(rng.random_bool(rate)))
            });
            covers(&result.arms[0].figure, 0.2)
        };
        // The plain mean would be 0.14. Two standard errors under 95% of 300 are 277.
        let covered = (0..300).filter(is_covered).count();
        assert!(covered >= 277, "{covered}");
    }
}

#[test]
fn a_policy_earns_nearly_the_best_arms_mean_on_the_rows_of_the_rarest_arm() {
    let result = replayed(20_000, &[Policy::Auto, Policy::Split], 1, |_, rng| {
        let arm = usize::from(rng.random_bool(0.2));
        (arm, None, f64::from(rng.random_bool([0.1, 0.3][arm])))
    });
    let [auto, split] = &result.policies[..] else { panic!() };
    assert!(covers(&auto.figure, 0.297) && covers(&split.figure, 0.2), "{result:?}");
    assert!(auto.rows_used.abs_diff(4000) < 250, "{auto:?}");
}

#[test]
fn rows_that_were_sorted_by_arm_give_what_shuffled_ones_do() {
    let result = replayed(8000, &[Policy::Thompson], 1, |number, rng| {
        let arm = number / 4000;
        (arm, None, f64::from(rng.random_bool([0.1, 0.3][arm])))
    });
    assert!(covers(&result.policies[0].figure, 0.297), "{result:?}");
    assert!(result.notes[0].contains("sorted by arm"));
}

#[test]
fn a_steep_ramp_is_not_taken_for_rows_that_were_sorted() {
    let result = replayed(20_000, &[], 1, |number, rng| {
        let (share, rate) = if number < 10_000 { (0.02, 0.05) } else { (0.98, 0.1) };
        (usize::from(rng.random_bool(share)), None, f64::from(rng.random_bool(rate)))
    });
    assert!(result.arms[0].figure.reason.as_ref().unwrap().contains("as in a ramp"));
}

#[test]
fn what_the_rows_cannot_support_gets_a_reason_and_no_figure() {
    let reason = |figure: &Figure| figure.reason.clone().filter(|_| figure.mean.is_none()).unwrap();
    let bandit = replayed(5000, &[Policy::Auto], 1, |number, rng| {
        let share = if number < 500 { 0.5 } else { 1e-4 };
        let arm = usize::from(rng.random_bool(share));
        (arm, Some([1.0 - share, share][arm]), f64::from(rng.random_bool(0.2)))
    });
    assert!(covers(&bandit.arms[0].figure, 0.2));
    assert!(reason(&bandit.arms[1].figure).contains("little or no chance"));
    assert!(reason(&bandit.policies[0].figure).contains("needs fixed ones"));

    let ramp = replayed(5000, &[Policy::Auto], 1, |number, rng| {
        let arm = usize::from(rng.random_bool(if number < 2500 { 0.1 } else { 0.5 }));
        (arm, None, f64::from(rng.random_bool(0.2)))
    });
    assert!(reason(&ramp.arms[0].figure).contains("as in a ramp"));

    let miscounted = replayed(5000, &[], 1, |_, rng| {
        (usize::from(rng.random_bool(0.3)), Some(0.5), f64::from(rng.random_bool(0.2)))
    });
    assert!(reason(&miscounted.arms[1].figure).contains("does not match"));
}

use rand::RngExt;
use rand_distr::Exp1;

use super::*;

#[track_caller]
fn assert_covers(estimate: &Estimate, truth: f64) {
    let [low, high] = Distribution::of(estimate.posterior).interval();
    assert!(low < truth && truth < high, "{truth} is outside {low} to {high}");
}

#[test]
fn silence_counts_as_zero_once_the_window_has_closed() {
    let mut rig = Rig::new(1, "window = '1m'");
    rig.add(0, 0, START, Tally::of_decisions(100));
    rig.wait(50);
    (0..10).for_each(|_| rig.add(0, 0, START, Tally::of_reward(1.0)));
    for seconds in [0, 11, 86_400] {
        rig.wait(seconds);
        let Estimate { trials, posterior, .. } = rig.estimates()[0];
        assert_eq!((trials, posterior), (100.0, Posterior::Beta { alpha: 11.0, beta: 91.0 }));
    }
}

#[test]
fn prompt_rewards_leave_the_counts_plain() {
    let mut rig = Rig::new(1, "");
    for _ in 0..10 {
        let at = rig.now;
        rig.add(0, 0, at, Tally::of_decisions(100));
        rig.now = at + Duration::from_millis(200);
        rig.add(0, 0, at, Tally::of_reward(1.0));
    }
    assert_eq!(rig.estimates()[0].trials, 1000.0);
}

#[test]
fn an_arm_added_late_does_not_look_bad_under_delay() {
    let mut rig = Rig::new(2, "");
    let mut reports = Vec::new();
    for second in 0..3000 {
        for arm in 0..if second < 2700 { 1 } else { 2 } {
            rig.add(arm, 0, rig.now, Tally::of_decisions(100));
            for _ in 0..10 {
                let lag = Duration::from_secs_f64(500.0 * rig.rng.sample::<f64, _>(Exp1));
                reports.push((rig.now + lag, arm, rig.now));
            }
        }
        rig.wait(1);
    }
    let end = rig.now;
    reports.sort_unstable();
    for (arrives, arm, at) in reports.into_iter().filter(|report| report.0 <= end) {
        rig.now = arrives;
        rig.add(arm, 0, at, Tally::of_reward(1.0));
    }
    // By plain counts the late arm's rate is 0.025.
    rig.estimates().iter().for_each(|estimate| assert_covers(estimate, 0.1));
}

#[test]
fn an_arm_is_not_blamed_for_its_slots() {
    let show = |rig: &mut Rig, arm, slot, wins, decisions| {
        rig.add(arm, slot, START, Tally { decisions, ..Tally::of_values(wins, 1.0, 0.0) });
    };
    // The second slot is seen a third as often. First no arm has been in both.
    let mut rig = Rig::new(3, "");
    show(&mut rig, 0, 0, 900, 9000);
    show(&mut rig, 1, 1, 300, 9000);
    rig.estimates()[..2].iter().for_each(|estimate| assert_covers(estimate, 0.1));
    show(&mut rig, 0, 1, 30, 900);
    show(&mut rig, 2, 0, 15, 300);
    show(&mut rig, 2, 1, 450, 27_000);
    rig.estimates().iter().zip([0.1, 0.1, 0.05]).for_each(|(it, truth)| assert_covers(it, truth));
}

#[test]
fn two_scores_give_finite_posteriors_and_odds() {
    let mut rig = Rig::new(3, "reward = 'score'");
    rig.add(0, 0, START, Tally::of_values(1, -0.2, 0.0));
    rig.add(1, 0, START, Tally::of_values(1, 0.3, 0.0));
    let arms = rig.estimates();
    arms.iter().zip([-0.2, 0.3, 0.05]).for_each(|(estimate, mean)| assert_covers(estimate, mean));
    let ranking = analysis::Ranking::of(&rig.experiment, &arms);
    let odds: Vec<f64> = ranking.arms.iter().map(|arm| arm.prob_best).collect();
    assert!(odds.iter().all(|it| (0.0..=1.0).contains(it)));
    assert!((odds.iter().sum::<f64>() - 1.0).abs() < 1e-6);
}

#[test]
fn large_scores_keep_their_variance_under_a_discount() {
    let mut rig = Rig::new(1, "reward = 'score'\nhalf_life = '1h'");
    for step in 0..2000 {
        rig.add(0, 0, rig.now, Tally::of_reward(1e9 + f64::from(step % 2)));
        rig.wait(3);
    }
    let Estimate { trials, posterior: Posterior::Student { scale, .. }, .. } = rig.estimates()[0]
    else {
        panic!("a score has a Student posterior");
    };
    assert!((scale * trials.sqrt() - 0.5).abs() < 0.005);
}

#[test]
fn a_change_is_told_with_the_recent_rates() {
    let mut rig = Rig::new(2, "");
    let run = |rig: &mut Rig, wins| {
        for _ in 0..100 {
            rig.train(0, wins, 200);
            rig.train(1, 20, 200);
            rig.wait(60);
        }
    };
    run(&mut rig, 40);
    assert!(rig.estimates().iter().all(|arm| arm.change.is_none()));
    let changed = rig.now;
    run(&mut rig, 10);
    let arms = rig.estimates();
    // A bucket is up to a quarter as long as it is old.
    assert!(arms[0].change.unwrap().at.0.abs_diff(changed.0) < 1_500_000);
    assert!((arms[0].posterior.mean() - 0.05).abs() < 0.01);
    assert_covers(&arms[1], 0.1);
}

#[test]
fn a_season_is_no_change() {
    let mut rig = Rig::new(2, "");
    for hour in 0..24 * 14 {
        let level = 1.0 + 0.3 * (f64::from(hour) * std::f64::consts::TAU / 24.0).sin();
        rig.train(0, (200.0 * level).round() as u64, 2000);
        rig.train(1, (10.0 * level).round() as u64, 200);
        rig.wait(3600);
        if hour > 48 {
            assert!(rig.estimates().iter().all(|arm| arm.change.is_none()), "after {hour} hours");
        }
    }
}

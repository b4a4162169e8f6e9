use std::time::Duration;

use super::shop::{Shop, share};
use crate::bandit::analysis::Gain;
use crate::bandit::{Options, RewardKind};

fn shop(reward: RewardKind) -> Shop {
    let options = Options { reward: Some(reward), holdout: Some(0.1), ..Options::default() };
    Shop { spread: 0.2, ..Shop::new(options, &[0.04, 0.05, 0.06, 0.08]) }
}

/// With seasons and a mean delay of three hours, and a share that changes twice.
fn hard_shop(reward: RewardKind) -> Shop {
    let holdout = |share| Options { holdout: Some(share), ..Options::default() };
    let updates = vec![(50, holdout(0.5)), (100, holdout(0.05))];
    Shop { season: 0.5, delay: Duration::from_hours(3), updates, ..shop(reward) }
}

/// Looks ten times in each run. The bias may be 3%, or what so few runs cannot tell from 0.
fn check(label: &str, shop: &Shop) {
    let runs = shop.runs(6, |mut run| {
        let (mut looks, mut ticks) = (Vec::new(), 0);
        while run.tick() {
            ticks += 1;
            if ticks % 20 == 0 {
                let gain = Gain::of(&run.experiment, run.learner.evidence(), run.now);
                looks.extend(gain.map(|gain| (gain, run.true_gain)));
            }
        }
        looks
    });
    let holds = |(gain, truth): &(Gain, f64)| (gain.interval[0]..=gain.interval[1]).contains(truth);
    let always = share(runs.iter().map(|looks| looks.iter().all(holds)));
    let last = || runs.iter().map(|looks| looks[looks.len() - 1]);
    let truth: f64 = last().map(|(_, truth)| truth).sum();
    let bias = last().map(|(gain, truth)| gain.total - truth).sum::<f64>() / truth;
    let error =
        last().map(|(gain, truth)| (gain.total - truth).powi(2)).sum::<f64>().sqrt() / truth;
    let margin = last().map(|(gain, _)| gain.interval[1] - gain.total).sum::<f64>() / truth;
    println!(
        "{label}: bias {:+.1}% ± {:.1}%, holds at every look in {:.1}%, margin {:.0}%",
        100.0 * bias,
        100.0 * error,
        100.0 * always,
        100.0 * margin
    );
    // A margin is about three standard errors of one run.
    let count = runs.len() as f64;
    assert!(bias.abs() < f64::max(0.03, 1.2 * margin / count.sqrt()), "{label}");
    assert!(1.0 - always <= f64::max(0.05, 2.5 / count), "{label}");
}

#[test]
fn the_gain_is_true_in_steady_traffic() {
    check("conversions", &shop(RewardKind::Conversion));
    check("revenue", &shop(RewardKind::Revenue));
}

#[test]
fn the_gain_is_true_through_seasons_delay_and_a_change_of_share() {
    check("conversions, hard", &hard_shop(RewardKind::Conversion));
    check("revenue, hard", &hard_shop(RewardKind::Revenue));
    check("scores, hard", &Shop { delay: Duration::ZERO, ..hard_shop(RewardKind::Score) });
}

#[test]
fn the_gain_is_true_for_units() {
    for reward in [RewardKind::Conversion, RewardKind::Revenue] {
        check(&format!("{reward}, hard, units"), &Shop { has_units: true, ..hard_shop(reward) });
    }
}

/// On average no arm beats the first, so most of the gain is from personalising.
#[test]
fn the_gain_is_true_with_context() {
    for reward in [RewardKind::Conversion, RewardKind::Revenue] {
        let rates = vec![[0.1, 0.04], [0.14, 0.0], [0.03, 0.1]];
        let mut shop = Shop { rates, has_units: true, ..hard_shop(reward) };
        shop.options.context = Some("device".parse().unwrap());
        check(&format!("{reward}, hard, units, context"), &shop);
    }
}

#[test]
fn the_gain_of_a_ranking_is_over_the_first_arms() {
    check("conversions, hard, top 2", &Shop { slots: 2, ..hard_shop(RewardKind::Conversion) });
}

#[test]
fn where_lower_is_better_a_lower_reward_is_a_gain() {
    let options = Options { minimize: Some(true), holdout: Some(0.2), ..Options::default() };
    let mut run = Shop::new(options, &[0.2, 0.1]).start(1);
    (0..50).for_each(|_| _ = run.tick());
    let gain = Gain::of(&run.experiment, run.learner.evidence(), run.now).unwrap();
    assert!(gain.interval[0] > 0.0 && gain.interval[1] > -run.true_gain, "{gain:?}");
}

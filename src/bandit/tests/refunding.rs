//! Refunds come long after their orders.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};

use super::*;

/// A visitor pays 12 at the high price and keeps 7.8 of it, or pays and keeps 10 at the low one.
/// Returns the low price's share of the last ten days, and the estimates.
fn shop(seed: u64, refunded_part: f64, refund_chance: f64) -> (f64, Vec<Estimate>) {
    const HOUR: Duration = Duration::from_secs(3600);
    let options = Options { reward: Some(RewardKind::Revenue), ..Options::default() };
    let definition = Definition::new(&["high", "low"], &options).unwrap();
    let experiment = Experiment::new("price", definition, START).unwrap();
    let mut learner = Learner::new(&experiment, Evidence::default(), START);
    let (mut rng, mut scratch) = (Generator::seed_from_u64(seed), Scratch::default());
    let (mut now, mut low, mut due) = (START, 0, VecDeque::from(vec![Vec::new(); 40]));
    // A step is six hours, and a refund takes from three to ten days.
    for step in 0..160 {
        now = now + 6 * HOUR;
        let mut deltas = due.pop_front().unwrap();
        due.push_back(Vec::new());
        let chooser = learner.refresh(now);
        for _ in 0..150 {
            let pick = chooser.decide(Request::ONE, |_| 0, &mut rng, &mut scratch)[0].arm;
            let (arm, price) = (experiment.arms()[pick].id, [60.0, 50.0][pick]);
            let key = CellKey::decisions(arm, 0, now);
            low += usize::from(pick == 1 && step >= 120);
            deltas.push((key, Tally::of_decisions(1)));
            if !rng.random_bool(0.2) {
                continue;
            }
            deltas.extend(reward_deltas(key, RewardKind::Revenue, price, None));
            if pick == 0 && rng.random_bool(refund_chance) {
                let steps = rng.random_range(12..40);
                let lag = LagBin::of(6 * HOUR * steps);
                for key in [key, CellKey::Refund { arm, lag }] {
                    let value = -refunded_part * price;
                    let refund = reward_deltas(key, RewardKind::Revenue, value, Some(price));
                    due[steps as usize - 1].extend(refund);
                }
            }
        }
        deltas.iter().for_each(|(key, tally)| learner.add(*key, tally, now));
    }
    (low as f64 / 6_000.0, estimate(&experiment, learner.evidence(), now))
}

#[test]
fn a_price_whose_refunds_come_days_later_loses_to_the_one_that_earns_more_net() {
    for (part, chance) in [(1.0, 0.35), (0.5, 0.7)] {
        let runs: Vec<_> = (0..10).map(|seed| shop(seed, part, chance)).collect();
        let share = runs.iter().map(|run| run.0).sum::<f64>() / 10.0;
        let high = runs.iter().map(|run| run.1[0].posterior.mean()).sum::<f64>() / 10.0;
        // The high price has over 500 orders in a run, so its mean of ten is good to about 0.1.
        assert!(share > 0.9 && (high - 7.8).abs() < 0.4, "{share} {high}");
    }
}

use std::time::Duration;

use super::shop::{Run, Shop, share};
use crate::bandit::analysis::MetricEstimate;
use crate::bandit::{Edit, Guardrails, Options};

/// The last arm has the most clicks, and `complaints` are the first arm's and the last's.
fn shop(metric: &str, guardrail: &str, [first, last]: [f64; 2]) -> Shop {
    let (metric, guardrail) = (Some(vec![metric.into()]), Some(vec![guardrail.into()]));
    let shop = Shop::new(Options { metric, guardrail, ..Options::default() }, &[0.05, 0.06, 0.1]);
    Shop { metric_rates: vec![[first; 2], [first; 2], [last; 2]], ..shop }
}

fn complaints(rates: [f64; 2]) -> Shop {
    shop("complaint=conversion", "complaint<=+25%", rates)
}

fn under_split(mut shop: Shop) -> Shop {
    let weights =
        |weights: [f64; 3]| Options { weights: Some(weights.into()), ..Options::default() };
    shop.options.weights = Some(vec![1.0; 3]);
    shop.updates = vec![(50, weights([8.0, 1.0, 1.0])), (100, weights([1.0, 1.0, 10.0]))];
    shop
}

/// How many decisions the last arm had when it was proven past its bound, if it ever was.
fn stopped_after(mut run: Run) -> Option<u64> {
    let (guardrails, arm) = (Guardrails::of(&run.experiment), run.experiment.arms()[2].id);
    while run.tick() {
        if guardrails.breach(arm, &run.learner.evidence().measures, run.now).is_some() {
            run.learner.refresh(run.now);
            assert!(run.learner.has_breach());
            return Some(run.decisions[2]);
        }
    }
    None
}

#[test]
fn an_arm_with_four_times_the_complaints_is_stopped_within_5000_decisions() {
    let steady = Shop { calls_a_tick: 100, ..complaints([0.01, 0.04]) };
    let seasonal = Shop { season: 0.5, ..steady.clone() };
    let mut split = steady.clone();
    split.options.weights = Some(vec![1.0; 3]);
    for (label, shop) in [("steady", steady), ("seasonal", seasonal), ("split", split)] {
        let mut runs: Vec<u64> = shop.runs(20, |run| stopped_after(run).unwrap_or(u64::MAX));
        let in_time = share(runs.iter().map(|decisions| *decisions <= 5000));
        runs.sort_unstable();
        println!("{label}: in time in {:.1}%, median {}", 100.0 * in_time, runs[runs.len() / 2]);
        // Of 20 runs, chance makes five late once in 200 times.
        assert!(1.0 - in_time <= f64::max(0.1, 5.5 / runs.len() as f64), "{label}");
    }
}

#[test]
fn an_arm_that_is_just_at_its_bound_is_seldom_stopped() {
    let hard = |shop| Shop { season: 0.5, delay: Duration::from_hours(3), ..shop };
    let at_bound = complaints([0.01, 0.0125]);
    // The last arm is served only to those who complain ten times as often, whatever they get.
    let metric_rates = vec![[0.003, 0.03], [0.003, 0.03], [0.003, 0.0375]];
    let skewed = Shop { metric_rates, has_audiences: true, ..hard(at_bound.clone()) };
    // The policy learns to serve it to those visitors alone.
    let rates = vec![[0.1, 0.04], [0.05, 0.05], [0.02, 0.1]];
    let mut personal = Shop { rates, has_audiences: false, ..skewed.clone() };
    personal.options.context = Some("device".parse().unwrap());
    for (label, shop) in [
        ("steady", at_bound.clone()),
        ("hard, an audience of its own", skewed),
        ("hard, context", personal),
        ("hard, top 2", Shop { slots: 2, ..hard(at_bound.clone()) }),
        ("hard, split with ramps", under_split(hard(at_bound))),
        ("hard, refunds", hard(shop("refund=revenue", "refund<=+10%", [0.02, 0.022]))),
        ("hard, a lower bound on spend", hard(shop("spend=revenue", "spend>=-5%", [0.02, 0.019]))),
        ("hard, latency", hard(shop("latency=score", "latency<=+10%", [1.0, 1.1]))),
        ("hard, successes", hard(shop("ok=pass-fail", "ok>=-5%", [0.6, 0.57]))),
    ] {
        let runs = shop.runs(4, stopped_after);
        let stopped = share(runs.iter().map(Option::is_some));
        println!("{label}: stopped in {:.1}%", 100.0 * stopped);
        assert!(stopped <= f64::max(0.05, 1.0 / runs.len() as f64), "{label}");
    }
}

#[test]
fn the_first_arm_gets_a_fifth_until_the_leader_is_resolved_and_then_a_twentieth() {
    let mut run = complaints([0.05, 0.02]).start(1);
    assert_eq!(run.learner.chooser().control_share(2), 0.2);
    (0..150).for_each(|_| _ = run.tick());
    let before = run.decisions[0];
    while run.tick() {}
    let first_share = (run.decisions[0] - before) as f64 / 10_000.0;
    assert!((0.04..0.07).contains(&first_share), "{first_share}");
}

#[test]
fn a_metrics_interval_holds_its_mean_however_the_policy_and_a_guardrail_move_the_traffic() {
    let hard = |shop| Shop { season: 0.5, delay: Duration::from_hours(3), ..shop };
    // An arm that was stopped early keeps some of the season that it ran in.
    for (label, shop, least) in [
        ("alike, hard", hard(complaints([0.03, 0.03])), [0.9; 3]),
        ("one is stopped, steady", complaints([0.01, 0.04]), [0.9; 3]),
        ("one is stopped, hard", hard(complaints([0.01, 0.04])), [0.9, 0.9, 0.7]),
    ] {
        let runs = shop.runs(6, |mut run| {
            while run.tick() {
                let measures = &run.learner.evidence().measures;
                let breaches = Guardrails::breaches(&run.experiment, measures, run.now);
                if !breaches.is_empty() {
                    run.edit(&Edit::Stop(breaches));
                }
            }
            let metric = run.experiment.settings().metrics[0].id;
            MetricEstimate::all(metric, &run.experiment, run.learner.evidence(), run.now)
        });
        let held = [0, 1, 2].map(|arm| {
            let intervals = runs.iter().map(|arms| arms[arm].mean.unwrap().1);
            share(intervals.map(|[low, high]| (low..=high).contains(&shop.metric_rates[arm][0])))
        });
        println!("{label}: each arm's interval holds in {held:.3?}");
        let by_chance = 2.5 / runs.len() as f64;
        assert!(held.iter().zip(least).all(|(held, least)| *held >= least - by_chance), "{label}");
    }
}

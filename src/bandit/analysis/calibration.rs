//! How often intervals hold the truth, and how often sound data gets a warning.

use std::time::Duration;

use super::Lift;
use super::world::{Look, World};
use crate::bandit::{Policy, RewardKind};

/// Arms near 5% that are drawn anew in each run.
fn drawn(policy: Policy, reward: RewardKind, arms: usize, season: f64) -> World {
    let world = World::new(policy, &vec![0.05; arms], season);
    World { reward, rate_spread: 0.3, amount_spread: 0.2, noise: 1.0, ..world }
}

/// Whether each interval of a mean holds the truth, and whether each of a lift does.
fn hits(Look { analysis, means }: &Look) -> [Vec<bool>; 2] {
    let arms = &analysis.ranking.arms;
    let holds = |[low, high]: [f64; 2], truth: f64| (low..=high).contains(&truth);
    let of_means = arms.iter().zip(means).map(|(arm, mean)| holds(arm.interval(), *mean));
    let of_lift = |(arm, mean): (_, &f64)| {
        Some(holds(Lift::of(arm, &arms[0])?.interval, mean / means[0] - 1.0))
    };
    [of_means.collect(), arms.iter().zip(means).skip(1).filter_map(of_lift).collect()]
}

#[test]
fn intervals_under_auto_hold_the_truth() {
    let mut coverages = Vec::new();
    for reward in [RewardKind::Conversion, RewardKind::Revenue] {
        for (arms, season) in [(2, 0.0), (2, 0.3), (5, 0.0), (5, 0.3)] {
            let runs = World { looks: 4, ..drawn(Policy::Auto, reward, arms, season) }.runs(40);
            let [means, lifts] = [0, 1].map(|kind| {
                let hits: Vec<bool> =
                    runs.0.iter().flatten().flat_map(|look| hits(look)[kind].clone()).collect();
                hits.iter().filter(|hit| **hit).count() as f64 / hits.len() as f64
            });
            println!("{reward}, {arms} arms, season {season}: means {means:.3}, lifts {lifts:.3}");
            coverages.extend([means, lifts]);
        }
    }
    // Forty runs leave each figure with a standard error of two or three points, and their mean
    // with under one.
    let mean = coverages.iter().sum::<f64>() / coverages.len() as f64;
    assert!(mean >= 0.93 && coverages.iter().all(|it| *it > 0.85), "{coverages:?}");
}

#[test]
fn sound_data_gets_no_warning_however_often_one_looks() {
    let mut shares = Vec::new();
    for policy in [Policy::Auto, Policy::Split] {
        let scores = |reported, delay| World {
            rates: vec![reported; 3],
            rate_spread: 0.0,
            delay: Duration::from_secs(delay),
            ..drawn(policy, RewardKind::Score, 3, 0.0)
        };
        for (label, world) in [
            ("revenue", drawn(policy, RewardKind::Revenue, 3, 0.3)),
            ("scores, 3% reported after a minute", scores(0.03, 60)),
            ("scores, 30% reported at once", scores(0.3, 0)),
        ] {
            let runs = World { looks: 100, ..world }.runs(5);
            let ever = |kind: &str, shows: fn(&Look) -> bool| {
                runs.share(&format!("{kind}, {policy}, {label}"), |run| run.iter().any(shows))
            };
            shares.extend([
                ever("outlier", |look| {
                    let has_enough =
                        look.analysis.ranking.arms.iter().all(|arm| arm.estimate.rewards >= 100.0);
                    // Between arms that are nearly equal, any large value rightly changes the lead.
                    let best = look.means.iter().copied().fold(0.0, f64::max);
                    let arms_differ = look.means.iter().filter(|it| **it > 0.9 * best).count() == 1;
                    has_enough && arms_differ && look.analysis.faults.outlier.is_some()
                }),
                ever("unreported", |look| !look.analysis.faults.unreported.is_empty()),
                ever("ratio-mismatch", |look| look.analysis.faults.mismatch.is_some()),
            ]);
        }
    }
    assert!(shares.iter().all(|share| *share < 0.01), "{shares:?}");
}

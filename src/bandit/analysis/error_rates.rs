//! How often the verdict is wrong, and how soon it is right.

use std::time::Duration;

use super::Verdict;
use super::world::{Look, World};
use crate::bandit::{Policy, RewardKind};

const POLICIES: [Policy; 3] = [Policy::Split, Policy::Thompson, Policy::Auto];

fn first_winner(run: &[Look]) -> Option<usize> {
    run.iter().map(|look| look.analysis.verdict).find(|it| matches!(it, Verdict::Winner(_)))?.arm()
}

/// Holds the false winners of some worlds with equal arms, under every policy, to 5% together.
fn assert_few_winners(worlds: impl Fn(Policy) -> Vec<(String, World)>) {
    let mut shares = Vec::new();
    for (label, world) in POLICIES.into_iter().flat_map(worlds) {
        let label = format!("false winner, {}, {label}", world.policy);
        shares.push(world.runs(5).share(&label, |run| first_winner(run).is_some()));
    }
    assert!(shares.iter().sum::<f64>() <= 0.05 * shares.len() as f64, "{shares:?}");
}

#[test]
fn equal_arms_seldom_have_a_winner_however_often_one_looks() {
    assert_few_winners(|policy| {
        let case = |(arms, season)| {
            (format!("{arms} arms, season {season}"), World::new(policy, &vec![0.05; arms], season))
        };
        [(2, 0.0), (2, 0.3), (10, 0.0), (10, 0.3)].map(case).into()
    });
}

#[test]
fn neither_a_lucky_order_nor_joining_in_a_good_hour_makes_a_winner() {
    assert_few_winners(|policy| {
        let revenue = World { reward: RewardKind::Revenue, ..World::new(policy, &[0.05; 2], 0.3) };
        let shop = |hours: u64| {
            (format!("late arm, delay {hours}h"), World::shop(policy, Duration::from_hours(hours)))
        };
        vec![("revenue".into(), revenue), shop(0), shop(1), shop(6)]
    });
}

#[test]
fn three_percent_is_told_from_two_within_50_000_decisions() {
    for policy in POLICIES {
        let runs = World::new(policy, &[0.02, 0.03], 0.0).runs(20);
        let share =
            |what, test: fn(&[Look]) -> bool| runs.share(&format!("{what}, {policy}"), test);
        let won = share("right winner", |run| first_winner(run) == Some(1));
        let right =
            share("right at the end", |run| run.last().unwrap().analysis.verdict.arm() == Some(1));
        share("ever settled wrongly", |run| {
            run.iter().any(|look| look.analysis.verdict == Verdict::Settled(0))
        });
        assert!(right >= 0.8 && (policy != Policy::Split || won >= 0.9));
    }
}

#[test]
fn late_rewards_still_make_a_proof() {
    let shop = World::shop(Policy::Split, Duration::from_hours(6));
    let runs = World { rates: vec![0.01, 0.0105], ..shop }.runs(5);
    assert!(
        runs.share("right winner, late arm, delay 6h", |run| first_winner(run) == Some(1)) >= 0.9
    );
}

use super::*;
use crate::bandit::Policy::{self, Auto, EpsilonGreedy, Greedy, Split, Thompson, Ucb};

fn plan(text: &str) -> Plan {
    Plan::new(Scenario::parse(standard(text).unwrap_or(text)).unwrap()).unwrap()
}

fn play(text: &str, policy: Policy, runs: u64) -> Summary {
    plan(text).simulate(policy, runs, 1, |_| ()).unwrap()
}

/// `auto`'s regret over `thompson`'s, on the same instances.
fn ratio(text: &str, runs: u64) -> f64 {
    play(text, Auto, runs).regret_mean / play(text, Thompson, runs).regret_mean
}

/// Within 5% or three standard errors of what an independent simulator found.
#[track_caller]
fn assert_matches(summary: &Summary, reference: f64) {
    let tolerance = (0.05 * reference).max(3.0 * summary.regret_se);
    assert!((summary.regret_mean - reference).abs() < tolerance, "{summary:?}");
}

#[test]
fn the_textbook_policies_have_their_known_regret() {
    for (policy, reference) in [(Split, 533.0), (Greedy, 140.0), (EpsilonGreedy, 61.1), (Ucb, 53.3)]
    {
        assert_matches(&play("three-arms", policy, 60), reference);
    }
    let thompson = play("three-arms", Thompson, 200);
    assert_matches(&thompson, 11.8);
    assert!((thompson.reward_mean - 1488.0).abs() < 5.0);
    assert!(thompson.pulls.iter().zip([8.0, 29.0, 1963.0]).all(|(a, b)| (a - b).abs() < 4.0));
}

#[test]
fn both_top_k_methods_have_their_known_regret() {
    let text = "rates = [0.7, 0.6, 0.5, 0.4, 0.3]\ndecisions = 10000\ntop_k = 2\n";
    assert_matches(&play(text, Thompson, 20), 42.4);
    assert_matches(&play(&format!("{text}method = 'imp-ts'"), Thompson, 20), 43.1);
}

#[test]
fn a_half_life_follows_a_swap() {
    let text =
        "rates = [0.5, 0.3, 0.2]\ndecisions = 15000\nchange = [{ every = 5000, swap = true }]\n";
    let discounted = play(&format!("{text}half_life = '700 decisions'"), Thompson, 10);
    assert!(discounted.regret_mean < 0.6 * play(text, Thompson, 10).regret_mean);
}

/// Each scenario leans on the step named. The seed is fixed, so the ratios do not vary.
#[test]
fn auto_keeps_its_gain() {
    let five = "rates = [0.12, 0.1, 0.09, 0.08, 0.06]\n";
    let late = "delay = '1500 decisions'\nchange = [{ at = 8000, join = 1.3 }]";
    let swap = "change = [{ every = 6000, swap = true }]";
    let slots = "position_bias = [1, 0.5, 0.2]\nrates = { arms = 15, median = 0.1, sigma = 0.3 }";
    let rise = "change = [{ every = 6000, rise = 1.3 }]";
    let season = "season = { amplitude = 0.4, period = '6000 decisions' }";
    let whales = "reward = 'revenue'\noutliers = { share = 0.002, factor = 1000 }";
    for (step, text, runs, bound) in [
        ("index", "three-arms".to_owned(), 100, 0.8),
        (
            "prior",
            "rates = { arms = 100, median = 0.02, sigma = 0.5 }\ndecisions = 20000".into(),
            4,
            0.6,
        ),
        ("delay", format!("{five}decisions = 20000\n{late}"), 8, 0.45),
        ("slots", format!("{slots}\ndecisions = 12000"), 200, 0.75),
        ("level", format!("rates = [0.3, 0.25, 0.2]\ndecisions = 30000\n{season}"), 40, 1.4),
        ("changes", format!("rates = [0.5, 0.3, 0.2]\ndecisions = 18000\n{swap}"), 10, 0.3),
        ("probes", format!("rates = [0.2, 0.15, 0.1]\ndecisions = 30000\n{rise}"), 10, 0.6),
        ("batch correction", format!("{five}decisions = 20000\nupdate_every = 1000"), 20, 0.9),
        ("return", "outage".into(), 2, 0.15),
        ("silence", "silent".into(), 2, 0.15),
        ("first score", "cold-start".into(), 10, 0.5),
        ("outliers", format!("{five}decisions = 20000\n{whales}"), 20, 0.6),
    ] {
        let ratio = ratio(&text, runs);
        assert!(ratio < bound, "{step}: auto has {ratio:.2} of thompson's regret");
    }
}

#[test]
fn auto_does_as_well_at_any_traffic() {
    let text = "rates = [0.12, 0.09, 0.06]\ndecisions = 12000\ndelay = '1000 decisions'\n";
    let [slow, fast] = [0.1, 1e4].map(|rate| play(&format!("{text}per_second = {rate}"), Auto, 15));
    assert!(
        (slow.regret_mean - fast.regret_mean).abs() < 3.0 * slow.regret_se.hypot(fast.regret_se)
    );
}

#[test]
fn every_policy_learns_amounts_of_any_scale_alike() {
    let scenarios = |unit: f64| {
        let scores = format!(
            "rates = [{:e}, {:e}, {:e}]\nnoise = {unit:e}",
            5.0 * unit,
            4.0 * unit,
            7.0 * unit
        );
        [
            format!("reward = 'score'\nminimize = true\n{scores}"),
            format!(
                "reward = 'revenue'\nrates = [0.3, 0.3, 0.2]\norders = [{unit:e}, {:e}, {unit:e}]",
                3.0 * unit
            ),
        ]
    };
    for policy in [Auto, Thompson, Ucb, EpsilonGreedy] {
        // Powers of two scale exactly.
        for (cents, millions) in scenarios(1.0 / 128.0).iter().zip(scenarios(1_048_576.0)) {
            let pulls = |text| play(&format!("{text}\ndecisions = 2000"), policy, 5).pulls;
            let (small, large) = (pulls(cents), pulls(&millions));
            assert!(small[1] > 1200.0, "{policy} on {cents}: {small:?}");
            assert!(
                (small[1] - large[1]).abs() < 60.0,
                "{policy} on {cents}: {small:?}, {large:?}"
            );
        }
    }
}

#[test]
fn a_seed_gives_the_same_result_on_any_number_of_cores() {
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| play("three-arms", Auto, 9))
    };
    assert_eq!(on(1), on(3));
    assert_ne!(on(1), plan("three-arms").simulate(Auto, 9, 2, |_| ()).unwrap());
}

#[test]
fn the_standard_scenarios_are_valid() {
    assert!(STANDARD.iter().all(|(name, _)| plan(name).decisions >= 2000));
}

#[test]
fn an_error_names_the_field() {
    for (line, cause) in [
        ("dealy = '1s'", "unknown field `dealy`"),
        ("delay = 'soon'", "not a duration"),
        ("per_second = 0", "per_second has 0"),
        ("top_k = 3\nposition_bias = [1, 0.5]", "position_bias has 2 values"),
        ("floor = 0.6", "at most 1/2"),
        ("orders = [5]", "orders is for the revenue reward"),
        ("change = [{ at = 5, rates = [0.1] }]", "1 rates for 2 arms"),
        ("change = [{ at = 5, rates = [0.1, 7] }]", "change.rates has 7"),
        ("change = [{ at = 500, swap = true }]", "would never come"),
        ("change = [{ every = 0, swap = true }]", "change.every is 0"),
        ("change = [{ at = 5 }]", "exactly one of"),
    ] {
        let text = format!("rates = [0.1, 0.2]\ndecisions = 100\n{line}");
        let error = Scenario::parse(&text).and_then(Plan::new).unwrap_err().0;
        assert!(error.contains(cause), "{error}");
    }
}

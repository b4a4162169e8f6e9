//! The logged probabilities against what a live server did, and a replay of its log.

use rand::{RngExt, SeedableRng};

use super::*;

const ARMS: [&str; 3] = ["blue", "green", "red"];

/// Makes batches of decisions, a third of them without `red`. `green` is best on phones.
async fn play(sidecar: &Sidecar, name: &str, batches: usize, is_restricted: bool) {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
    for batch in 0..batches {
        let request = |number: usize| {
            let unit_id =
                if number.is_multiple_of(5) { format!("{batch}-{number}") } else { String::new() };
            let eligible = ARMS[..2].iter().filter(|_| is_restricted && number.is_multiple_of(3));
            let eligible_arms = eligible.map(|arm| arm.to_string()).collect();
            let request = ChooseRequest { unit_id, eligible_arms, ..choose_request(name) };
            with_device(request, ["phone", "desktop"][number % 2])
        };
        let decisions = sidecar.choose_each((0..100).map(request).collect()).await;
        let rewarded = decisions.into_iter().enumerate().filter(|(number, decision)| {
            rng.random_bool(if decision.arm == "green" && number % 2 == 0 { 0.3 } else { 0.2 })
        });
        sidecar.reward(&rewarded.map(|(_, it)| it.id).collect::<Vec<_>>()).await;
    }
}

/// Were the probabilities true, an arm's inverse probabilities would add up to the number of calls
/// in which it was eligible, whatever the policy had learned by then.
#[tokio::test]
async fn inverse_probabilities_add_up_to_the_calls_under_every_policy() {
    let mut sidecar = Sidecar::builder().args(LOG).start().await;
    let policies = ["auto", "thompson", "ucb", "epsilon-greedy", "greedy", "split"];
    for policy in policies {
        let context = if policy == "auto" { "--context device" } else { "" };
        let arms = ARMS.join(",");
        let flags = format!("--policy {policy} --floor 10% --holdout 10% {context}");
        sidecar.ctl(&format!("create {policy} --arms {arms} {flags}")).await.ok();
        play(&sidecar, policy, 40, true).await;
    }
    let events = events(&mut sidecar).await;
    for policy in policies {
        for (arm, calls) in ARMS.into_iter().zip([4000.0, 4000.0, 2640.0]) {
            let served = of_kind(&events, "decision").into_iter();
            let served = served.filter(|it| it["experiment"] == policy && it["arm"] == arm);
            let weights: Vec<f64> =
                served.map(|it| it["probability"].as_f64().unwrap().recip()).collect();
            let sum: f64 = weights.iter().sum();
            // The server's chance is not seeded: five standard errors fail once in 100,000 runs.
            let error = weights.iter().map(|weight| weight * (weight - 1.0)).sum::<f64>().sqrt();
            assert!((sum - calls).abs() < 5.0 * error, "{policy}, {arm}: {sum} ± {error}");
        }
    }
}

#[tokio::test]
async fn a_replay_of_the_log_gives_inspects_plain_rates_and_says_what_it_cannot() {
    let mut sidecar = Sidecar::builder().args(LOG).start().await;
    sidecar.ctl("create fixed --arms blue,green,red --weights 2,1,1 --context device").await.ok();
    sidecar.ctl("create learning --arms blue,green,red --floor 20%").await.ok();
    for name in ["fixed", "learning"] {
        play(&sidecar, name, 20, false).await;
    }
    let arms = sidecar.inspect("fixed").await.arms;
    sidecar.ctl("pin fixed red").await.ok();
    sidecar.choose("fixed").await;
    sidecar.terminate().await;

    assert_contains(&sidecar.ctl("replay events").await.failed(1), "pick one with --experiment");
    // Files that are given twice count once.
    let line = "replay events events --experiment fixed --context device -o json";
    let fixed = sidecar.ctl(line).await.json();
    for replayed in fixed["arms"].as_array().unwrap() {
        let arm = arms.iter().find(|arm| replayed["name"] == arm.name).unwrap();
        let gap = replayed["mean"].as_f64().unwrap() - arm.reward_sum / arm.decisions as f64;
        assert!(replayed["rows"] == arm.decisions && gap.abs() < 1e-12, "{replayed} for {arm:?}");
    }
    assert!(fixed["policies"][0]["mean"].is_f64());
    assert_contains(fixed["notes"][0].as_str().unwrap(), "pinned");

    let learning = sidecar.ctl("replay events --experiment learning -o json").await.json();
    assert!(learning["policies"][0]["mean"].is_null() && learning["logged"]["mean"].is_f64());
}

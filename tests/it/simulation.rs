//! `banditctl simulate`, and that it tells the truth about the server.

use banditd::bandit::Generator;
use rand::RngExt;
use rand::SeedableRng;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::harness::*;

const RATES: [f64; 3] = [0.2, 0.5, 0.75];
const DECISIONS: usize = 200;
const RUNS: usize = 60;

/// The regret of each of many experiments that are played at once against a real sidecar.
async fn live_regrets(sidecar: &Sidecar, policy: &str) -> Vec<f64> {
    let mut players = JoinSet::new();
    for run in 0..RUNS {
        let (mut client, name) = (sidecar.client(), format!("{policy}-{run}"));
        players.spawn(async move {
            let (mut luck, mut regret) = (Generator::seed_from_u64(run as u64), 0.0);
            for _ in 0..DECISIONS {
                let answer = client.choose(choose_request(&name)).await.unwrap();
                let decision = answer.into_inner().decision.unwrap();
                let rate = RATES[decision.arm.parse::<usize>().unwrap()];
                regret += RATES[2] - rate;
                let reward = f64::from(luck.random_bool(rate));
                client.report(report_request(&decision.id, reward)).await.unwrap();
            }
            regret
        });
    }
    players.join_all().await
}

#[tokio::test]
async fn the_live_server_and_the_simulator_agree() {
    let define = |policy: &'static str| {
        let keys = format!("arms = ['0', '1', '2']\npolicy = '{policy}'\nreward = 'pass-fail'");
        (0..RUNS).map(move |run| format!("[experiments.{policy}-{run}]\n{keys}\n"))
    };
    let file: String = define("thompson").chain(define("auto")).collect();
    let sidecar = Sidecar::builder().experiments(&file).start().await;
    let flags = format!("--rates 0.2,0.5,0.75 --reward pass-fail --decisions {DECISIONS}");
    let output = sidecar.ctl(&format!("simulate {flags} --runs 400 -o json")).await;
    let simulated: Value = serde_json::from_str(&output.stdout).unwrap();
    for (policy, simulated) in
        ["thompson", "auto"].iter().zip(simulated["policies"].as_array().unwrap())
    {
        assert_eq!(simulated["policy"], *policy);
        let regrets = live_regrets(&sidecar, policy).await;
        let live = regrets.iter().sum::<f64>() / RUNS as f64;
        let variance = regrets.iter().map(|it| (it - live).powi(2)).sum::<f64>() / RUNS as f64;
        let [mean, error] =
            ["regret_mean", "regret_se"].map(|key| simulated[key].as_f64().unwrap());
        // The server's draws have no seed. Five standard errors are about a third of the regret.
        let tolerance = 5.0 * (variance / RUNS as f64 + error * error).sqrt();
        assert!((live - mean).abs() < tolerance, "{policy}: {live} live, {mean} simulated");
    }
}

#[tokio::test]
async fn a_scenario_file_gives_a_table_and_a_plot() {
    let sidecar = Sidecar::start().await;
    std::fs::write(sidecar.path("ours.toml"), "rates = [0.1, 0.9]\ndecisions = 9999").unwrap();
    let line = "simulate --scenario ours.toml --decisions 500 --runs 1 --plot out.svg";
    assert_contains(&sidecar.ctl(line).await.stdout, "1 run of 500 decisions");
    let plot = std::fs::read_to_string(sidecar.path("out.svg")).unwrap();
    assert_contains(&plot, "Posteriors under auto");
    assert_contains(
        &sidecar.ctl("simulate --scenario ours.toml --rates 2").await.stderr,
        "rates has 2",
    );
}

//! The packages in `clients/`: built, installed outside the checkout, and run there.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::*;

/// Runs a line of words in `folder`. The packages' own tests start the sidecar in `BANDITD`.
fn command(folder: &Path, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(folder);
    command.env("BANDITD", env!("CARGO_BIN_EXE_banditd")).env("PYTHONPATH", "installed");
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// A folder with the Python package in it. Its dependency comes from `scripts/tools`.
async fn with_python_package() -> TempDir {
    let folder = TempDir::new().unwrap();
    let install = "python -m pip install --no-index --no-deps --no-build-isolation -t installed";
    run(command(folder.path(), install).arg(repository("clients/python"))).await.ok();
    folder
}

async fn check_example(mut example: Command) {
    let experiments = fs::read_to_string(repository("examples/experiments.toml")).unwrap();
    let sidecar = Sidecar::builder().experiments(&experiments).unix().start().await;
    // On a busy machine a decision may miss its deadline.
    let printed = wait_for("the example gets a decision in time", async || {
        let output = run(example.env("BANDIT_ADDR", &sidecar.address)).await;
        let fell_back = output.stderr.contains("fallback");
        Some(output.ok()).filter(|_| !fell_back)
    })
    .await;
    let arms = sidecar.inspect("checkout-button").await.arms;
    let rewarded = arms.iter().find(|arm| arm.reward_sum == 1.0).unwrap();
    assert_eq!(printed, format!("show {}\n", rewarded.name));
}

#[tokio::test]
#[ignore = "needs Python's tools; run scripts/test"]
async fn the_python_package_passes_its_tests_and_runs_its_example() {
    let folder = with_python_package().await;
    let mut pytest = command(folder.path(), "python -m pytest -q -p no:cacheprovider");
    run(pytest.arg(repository("clients/python/tests"))).await.ok();

    let mut example = command(folder.path(), "python");
    example.arg(repository("examples/python/client.py"));
    check_example(example).await;
}

#[tokio::test]
#[ignore = "needs Node and TypeScript; run scripts/test"]
async fn the_node_package_passes_its_tests_and_runs_its_example() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    let packed = run(command(folder, "npm pack --silent").arg(repository("clients/node"))).await;
    fs::write(folder.join("package.json"), r#"{"type": "module"}"#).unwrap();
    run(command(folder, "npm install --offline --no-audit").arg(packed.ok().trim())).await.ok();

    copy_folder(&repository("clients/node/test"), &folder.join("test"));
    run(&mut command(folder, "node --test test/client.test.js")).await.ok();

    fs::copy(repository("examples/node/client.js"), folder.join("client.js")).unwrap();
    check_example(command(folder, "node client.js")).await;
}

#[tokio::test]
#[ignore = "needs Python's tools; run scripts/test"]
async fn a_python_client_typically_finds_the_best_arm_and_inspect_shows_its_counts() {
    let (folder, sidecar) = (with_python_package().await, Sidecar::start().await);
    let mut good_runs = 0;
    // The server's draws are not seeded, and an occasional run starts with bad luck.
    for name in ["e1", "e2", "e3", "e4", "e5"] {
        sidecar.ctl(&format!("create {name} --arms a,b,c --policy thompson")).await.ok();
        let mut play = command(folder.path(), "python");
        play.arg(repository("examples/python/play.py")).args([name, "a=0.2", "b=0.5", "c=0.75"]);
        let counts = run(play.env("BANDIT_ADDR", &sidecar.address)).await.json();

        let shown = sidecar.ctl(&format!("inspect {name} -o json")).await.json();
        for arm in shown["arms"].as_array().unwrap() {
            let played = |key| counts[arm["name"].as_str().unwrap()][key].as_f64().or(Some(0.0));
            assert_eq!(arm["decisions"].as_f64(), played("decisions"));
            assert_eq!(arm["reward_sum"].as_f64(), played("rewards"));
        }
        good_runs += u32::from(counts["c"]["decisions"].as_u64() > Some(1900));
        if good_runs == 2 {
            return;
        }
    }
    panic!("only {good_runs} of five runs gave the best arm over 1,900 of 2,000 decisions");
}

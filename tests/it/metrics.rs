//! The probes and the metrics.

use std::fs;
use std::process::Command;

use banditd::proto::ChooseBatchRequest;
use tokio::net::TcpStream;

use crate::harness::*;

#[tokio::test]
async fn the_probes_answer_beside_idle_connections_and_nothing_else_is_served() {
    let sidecar = Sidecar::start().await;
    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(TcpStream::connect(&sidecar.ops_address).await.unwrap());
    }
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/", 404), ("/metrics/x", 404)] {
        assert_eq!(http_get(&sidecar.ops_address, path).await.0, status, "{path}");
    }
}

#[tokio::test]
async fn metrics_count_decisions_rewards_outcomes_and_errors() {
    let sidecar = Sidecar::builder().experiments("[experiments.e]\narms = ['a']").start().await;
    for _ in 0..2 {
        sidecar.choose("e").await;
    }
    let id = sidecar.choose("e").await.id;
    for _ in 0..2 {
        sidecar.report(&id, 1.0).await;
    }
    sidecar.client().choose(choose_request("absent")).await.unwrap_err();
    let requests = vec![choose_request("absent"); 2];
    sidecar.client().choose_batch(ChooseBatchRequest { requests }).await.unwrap();

    for (series, value) in [
        (r#"decisions_total{experiment="e"}"#, 3.0),
        (r#"rewards_total{experiment="e"}"#, 1.0),
        (r#"arm_decisions_total{experiment="e",arm="a"}"#, 3.0),
        (r#"arm_rewards_total{experiment="e",arm="a"}"#, 1.0),
        (r#"reports_total{outcome="counted"}"#, 1.0),
        (r#"reports_total{outcome="duplicate"}"#, 1.0),
        (r#"calls_total{method="Choose"}"#, 4.0),
        (r#"errors_total{method="Choose",code="NotFound"}"#, 1.0),
        (r#"errors_total{method="ChooseBatch",code="NotFound"}"#, 2.0),
        (r#"call_duration_seconds_count{method="Report"}"#, 1.0),
        ("disk_failing", 0.0),
    ] {
        let series = format!("banditd_{series}");
        eventually(&series, async || sidecar.metric(&series).await == Some(value)).await;
    }
}

#[tokio::test]
async fn series_stay_few_with_the_most_experiments_and_arms_and_the_busy_are_among_them() {
    let arms: Vec<String> = (0..10_000).map(|arm| arm.to_string()).collect();
    let mut file = format!("[experiments.catalogue]\narms = {arms:?}\n");
    file.extend((1..10_000).map(|n| format!("[experiments.e{n}]\narms = {:?}\n", &arms[..5])));
    let sidecar = Sidecar::builder().experiments(&file).start().await;
    for experiment in ["catalogue", "e9999"] {
        sidecar.choose(experiment).await;
        let series = format!(r#"banditd_decisions_total{{experiment="{experiment}"}}"#);
        eventually(&series, async || sidecar.metric(&series).await == Some(1.0)).await;
    }
    let series = sidecar.metrics().await.lines().filter(|line| !line.starts_with('#')).count();
    assert!(series < 3200, "{series} series");
    assert_eq!(sidecar.metric("banditd_experiments_unlisted").await, Some(9750.0));
}

#[tokio::test]
#[ignore = "needs promtool; run scripts/test"]
async fn prometheus_reads_the_page_whatever_the_names() {
    let file = "[experiments.'a\"} 1 \\ 한']\narms = ['\\n', '\"']";
    let sidecar = Sidecar::builder().experiments(file).start().await;
    let decision = sidecar.choose("a\"} 1 \\ 한").await;
    sidecar.report(&decision.id, 1.0).await;
    let series = r#"banditd_rewards_total{experiment="a\"} 1 \\ 한"}"#;
    eventually(series, async || sidecar.metric(series).await == Some(1.0)).await;

    fs::write(sidecar.path("plain"), sidecar.metrics().await).unwrap();
    run(Command::new("sh")
        .args(["-c", "promtool check metrics < plain"])
        .current_dir(sidecar.path("")))
    .await
    .ok();

    // promtool's OpenMetrics parser is behind its importer, which wants a time on each sample.
    let (accept, url) =
        ("Accept: application/openmetrics-text", format!("{}/metrics", sidecar.ops_address));
    let page =
        run(Command::new("curl").args(["--silent", "--noproxy", "*", "--header", accept, &url]))
            .await
            .ok();
    let timed = page
        .lines()
        .map(|line| format!("{line}{}\n", if line.starts_with('#') { "" } else { " 1" }));
    fs::write(sidecar.path("page"), timed.collect::<String>()).unwrap();
    let import = ["tsdb", "create-blocks-from", "openmetrics", "page", "blocks"];
    run(Command::new("promtool").args(import).current_dir(sidecar.path(""))).await.ok();
}

#[tokio::test]
#[ignore = "needs promtool; run scripts/test"]
async fn the_alerts_fire_when_they_should() {
    let tests = repository("deploy/prometheus/alerts.test.yaml");
    run(Command::new("promtool").args(["test", "rules"]).arg(tests)).await.ok();
}

#[tokio::test]
async fn every_metric_that_the_alerts_and_the_manual_name_exists() {
    // A fleet's metrics are there from the start, whether or not Valkey is.
    let absent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", absent.local_addr().unwrap());
    let builder = Sidecar::builder().file("--secret-file", "secret", "0123456789abcdef".repeat(4));
    let file = format!("{BUTTON}metric = 'refund=conversion'");
    let sidecar =
        builder.experiments(&file).args(["--valkey", &url, "--event-log", "events"]).start().await;
    sidecar.client().choose(choose_request("absent")).await.unwrap_err();
    let page = sidecar.metrics().await;

    for file in ["deploy/prometheus/alerts.yaml", "docs/operations.md"] {
        let text = fs::read_to_string(repository(file)).unwrap();
        let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
        words
            .filter(|word| word.starts_with("banditd_"))
            .for_each(|name| assert_contains(&page, name));
    }
}

//! What users stored must open in every later release. Never change these fixtures; add to them.

use std::fs;

use banditd::bandit::Time;
use banditd::engine::Outcome::{Counted, Duplicate};
use banditd::engine::{Clock, Config, Engine, ReportRequest, Target};
use tempfile::TempDir;

use crate::harness::*;

const FORMAT_1: &str = "tests/fixtures/format-1";

/// The engine runs in this process, so that its clock can be set to when the folder was written.
#[tokio::test]
async fn a_data_folder_and_decision_ids_of_format_1_open_whole() {
    let (folder, fixtures) = (TempDir::new().unwrap(), repository(FORMAT_1));
    run(std::process::Command::new("tar")
        .arg("-xzf")
        .arg(fixtures.join("data.tar.gz"))
        .current_dir(&folder))
    .await
    .ok();
    let notes: serde_json::Value =
        serde_json::from_slice(&fs::read(fixtures.join("ids.json")).unwrap()).unwrap();
    let clock = Clock::default();
    clock.jump(-(clock.now().since(Time(notes["written_ms"].as_u64().unwrap())).as_secs() as i64));
    let data_dir = folder.path().join("data");
    let config =
        Config { data_dir, secret_file: None, fleet: None, file: Default::default(), clock };
    let (engine, running) = Engine::start(config).unwrap();

    let mut experiments = engine.list().await.unwrap();
    experiments.sort_by_key(|summary| summary.experiment.name.clone());
    let totals = experiments
        .iter()
        .map(|s| (s.experiment.name.as_str(), s.total.decisions, s.total.sum.hi()));
    assert_eq!(
        totals.collect::<Vec<_>>(),
        [("button", 40_002, 40_001.0), ("latency", 2, 0.5), ("shop", 1, 505.0)]
    );

    let id = |name: &str| Target::Decision(notes[name].as_str().unwrap());
    let ann = Target::Unit { experiment: "shop", unit: "ann" };
    let reports = [(id("reported"), ""), (id("unreported"), ""), (ann, "second"), (ann, "third")];
    let reports = reports
        .into_iter()
        .map(|(target, event_id)| Ok(ReportRequest { target, reward: 1.0, event_id }));
    assert_eq!(engine.report(reports).await, [Duplicate, Counted, Duplicate, Counted].map(Ok));
    running.stop();
}

#[tokio::test]
async fn a_snapshot_of_format_1_opens_whole() {
    let sidecar = Sidecar::start().await;
    run(sidecar.banditctl().arg("import").arg(repository(FORMAT_1).join("snapshot.json")))
        .await
        .ok();
    for (experiment, totals) in
        [("button", (40_002, 40_001.0)), ("latency", (2, 0.5)), ("shop", (1, 505.0))]
    {
        assert_eq!(sidecar.totals(experiment).await, totals);
    }
    assert_eq!(sidecar.inspect("latency").await.pin.as_deref(), Some("near"));
}

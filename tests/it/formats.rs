//! What users stored must open in every later release. Never change these fixtures; add to them.

use std::fs;
use std::path::Path;
use std::process::Command;

use banditd::bandit::Time;
use banditd::engine::Outcome::{Counted, Duplicate};
use banditd::engine::{Clock, Config, Engine, ReportRequest, Target};
use banditd::proto::ReportOutcome;
use tempfile::TempDir;

use crate::fleet::servers::{Fault, Proxy, Route, Valkey};
use crate::fleet::{assert_totals, fleet_status, pod};
use crate::harness::*;
use crate::power_cut;

const FORMAT_1: &str = "tests/fixtures/format-1";

async fn unpack(archive: &str) -> TempDir {
    let (folder, archive) = (TempDir::new().unwrap(), repository(FORMAT_1).join(archive));
    run(Command::new("tar").arg("-xzf").arg(archive).current_dir(&folder)).await.ok();
    folder
}

/// An archive that `tests/released/fixtures.rs` wrote, with its notes.
struct Fixture {
    folder: TempDir,
    notes: serde_json::Value,
}

impl Fixture {
    async fn open(archive: &str) -> Fixture {
        let folder = unpack(archive).await;
        let notes = serde_json::from_slice(&fs::read(folder.path().join("notes.json")).unwrap());
        Fixture { folder, notes: notes.unwrap() }
    }

    /// Gives the pod a copy of one of the archive's data folders.
    fn give(&self, name: &str, pod: Builder) -> Builder {
        copy_folder(&self.folder.path().join(name), &pod.path("data"));
        pod
    }

    async fn valkey(&self) -> Valkey {
        let mut valkey = Valkey::start(&[]).await;
        fs::copy(self.folder.path().join("dump.rdb"), valkey.dump()).unwrap();
        valkey.restart().await;
        valkey
    }

    /// Checks the experiments, ids, units and orders that both archives have. It adds 2 to the
    /// rewards of `button`, and 1 to those of `shop`.
    async fn assert_remembered(&self, pod: &Sidecar) {
        let ids = |key| serde_json::from_value::<Vec<String>>(self.notes[key].clone()).unwrap();
        assert_eq!(pod.reward(&ids("reported")).await, [ReportOutcome::Duplicate; 2]);
        assert_eq!(pod.reward(&ids("unreported")).await, [ReportOutcome::Counted; 2]);
        for (customer, order) in
            [("ann", "first"), ("ann", "second"), ("ann", ""), ("ann", "third"), ("bob", "first")]
        {
            assert_eq!(
                pod.report_for("shop", customer, 1.0, order).await,
                ReportOutcome::Duplicate
            );
        }
        assert_eq!(pod.report_for("shop", "ann", 1.0, "new").await, ReportOutcome::Counted);

        let (button, shop) = (pod.inspect("button").await, pod.inspect("shop").await);
        assert_eq!(
            (button.settings.unwrap().prior, button.arms[2].enabled),
            (vec![2.0, 3.0], false)
        );
        assert_eq!(shop.settings.unwrap().weights, [3.0, 1.0]);
        // The new order has joined ann's others, in one reward on her arm.
        let hers = shop.arms.iter().find(|arm| arm.name == self.notes["arms"]["ann"]).unwrap();
        assert!(
            hers.reward_sum >= 538.0 && shop.arms.iter().all(|arm| arm.rewards == arm.decisions)
        );
    }
}

async fn assert_lone_pod_is_whole(fixture: &Fixture, pod: &Sidecar) {
    assert_eq!(
        [pod.totals("button").await, pod.totals("shop").await],
        [(40_010, 40_004.0), (2, 544.0)]
    );
    fixture.assert_remembered(pod).await;
}

#[tokio::test]
async fn a_lone_pod_of_format_1_that_was_killed_opens_whole_and_stays_so() {
    let fixture = Fixture::open("lone-pod.tar.gz").await;
    let mut pod = fixture.give("data", Sidecar::builder()).start().await;
    pod.kill().await;
    pod.restart().await;
    assert_lone_pod_is_whole(&fixture, &pod).await;
    assert!(!pod.path("data/sled").exists() && !pod.path("data/intake").exists());
}

#[tokio::test]
#[ignore = "needs strace; run scripts/test"]
async fn a_kill_or_a_power_cut_in_the_middle_of_a_migration_loses_nothing() {
    let fixture = Fixture::open("lone-pod.tar.gz").await;
    let is_whole = async |pod: &Sidecar| assert_lone_pod_is_whole(&fixture, pod).await;
    let failures =
        power_cut::during_start(fixture.give("data", Sidecar::builder()), is_whole).await;
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn a_damaged_folder_of_format_1_is_refused_with_the_way_out() {
    let fixture = Fixture::open("lone-pod.tar.gz").await;
    for (file, is_deleted) in [
        ("sled/db", true),
        ("sled/db", false),
        ("intake", true),
        ("progress", true),
        ("secret", false),
    ] {
        let pod = fixture.give("data", Sidecar::builder());
        let path = pod.path("data").join(file);
        let bytes = fs::read(&path).unwrap();
        if is_deleted { fs::remove_file(path) } else { fs::write(path, &bytes[..bytes.len() / 2]) }
            .unwrap();
        assert_contains(&pod.refusal().await, "is damaged; put back a copy");
    }
}

/// Damages a part of the lone pod's database that later writes have replaced.
fn flip_old_bit(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    bytes[3_200_000] ^= 4;
    fs::write(file, bytes).unwrap();
}

#[tokio::test]
async fn damage_to_format_1_that_makes_sled_panic_is_refused_with_the_way_out() {
    let fixture = Fixture::open("lone-pod.tar.gz").await;
    let pod = fixture.give("data", Sidecar::builder());
    flip_old_bit(&pod.path("data/sled/db"));
    assert_contains(&pod.refusal().await, "is damaged; put back a copy");
}

#[tokio::test]
async fn damage_to_format_1_that_its_release_passed_over_does_no_harm() {
    let fixture = Fixture::open("lone-pod.tar.gz").await;
    let pod = fixture.give("data", Sidecar::builder());
    // As at any restart, sled writes an index. That says which of its bytes it still needs.
    drop(sled::Config::new().path(pod.path("data/sled")).flush_every_ms(None).open().unwrap());
    flip_old_bit(&pod.path("data/sled/db"));
    assert_lone_pod_is_whole(&fixture, &pod.start().await).await;
}

/// With what only the killed pod's folder held: 3 rewards, 2 orders by unit, a new unit and a pin.
async fn assert_fleet_is_whole(fixture: &Fixture, pods: &[Sidecar]) {
    assert_totals(pods, "button", (40_130, 40_017.0)).await;
    assert_totals(pods, "shop", (3, 744.0)).await;
    assert_totals(pods, "catalogue", (5000, 5000.0)).await;
    let newest = pods.last().unwrap();
    fixture.assert_remembered(newest).await;
    let queued = fixture.notes["queued"].as_str().unwrap();
    assert_eq!(newest.report(queued, 1.0).await, ReportOutcome::Duplicate);
    eventually("the pin spreads", async || newest.inspect("button").await.pin.is_some()).await;
    for pod in pods {
        assert_eq!(fleet_status(pod).await.dropped, 0);
    }
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_fleet_of_format_1_is_read_while_its_pods_live_and_migrated_once_they_are_gone() {
    let fixture = Fixture::open("fleet.tar.gz").await;
    let valkey = fixture.valkey().await;
    // The line that a pod of format 1 writes to say that it lives, but from far in the future.
    let alive = "return(redis.call('HSET',KEYS[1],'1',struct.pack('<dd',1e14,0)..'old-pod'))";
    valkey.cli(&format!("EVAL {alive} 1 {{banditd}}:pods")).await;
    let mut pods = Vec::new();
    for folder in ["stopped", "killed"] {
        pods.push(fixture.give(folder, pod(&valkey.url())).start().await);
    }
    pods.push(pod(&valkey.url()).start().await);
    assert_contains(&fleet_status(&pods[2]).await.error.unwrap(), "old-pod");
    assert_eq!(pods[2].totals("button").await, (40_110, 40_014.0));
    assert_eq!(pods[1].totals("button").await, (40_130, 40_017.0));
    let reported = fixture.notes["reported"][0].as_str().unwrap();
    assert_eq!(pods[2].report(reported, 1.0).await, ReportOutcome::Queued);
    assert_eq!(valkey.cli("HGET {banditd}:meta format").await.trim(), "1");

    valkey.cli("HDEL {banditd}:pods 1").await;
    assert_fleet_is_whole(&fixture, &pods).await;
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn a_pod_that_is_killed_in_the_middle_of_a_fleets_migration_loses_nothing() {
    let fixture = Fixture::open("fleet.tar.gz").await;
    let valkey = fixture.valkey().await;
    let proxy = Proxy::to(&valkey).await;
    proxy.reroute(Route { port: valkey.port, fault: Fault::StopsAt("migrate") });
    let mut first = fixture.give("killed", pod(&proxy.url)).start().await;
    eventually("it has locked format 1 out", async || {
        valkey.cli("HGET {banditd}:meta migrating").await.trim() == "1"
    })
    .await;
    first.kill().await;

    let second = pod(&valkey.url()).start().await;
    proxy.reroute(Route { port: valkey.port, fault: Fault::None });
    first.restart().await;
    assert_fleet_is_whole(&fixture, &[first, second]).await;
}

/// The engine runs in this process, so that its clock can be set to when the folder was written.
#[tokio::test]
async fn a_data_folder_and_decision_ids_of_format_1_open_whole() {
    let (folder, fixtures) = (unpack("data.tar.gz").await, repository(FORMAT_1));
    let notes: serde_json::Value =
        serde_json::from_slice(&fs::read(fixtures.join("ids.json")).unwrap()).unwrap();
    let clock = Clock::default();
    clock.jump(-(clock.now().since(Time(notes["written_ms"].as_u64().unwrap())).as_secs() as i64));
    let data_dir = folder.path().join("data");
    let config = Config {
        event_log: None,
        data_dir,
        secret_file: None,
        fleet: None,
        file: Default::default(),
        clock,
    };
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
        .map(|(target, event_id)| Ok(ReportRequest { target, metric: "", reward: 1.0, event_id }));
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

//! Clocks that jump or differ. These run the engine in the test's process, to reach its clock.

use std::path::Path;

use banditd::bandit::{Definition, Edit, Options};
use banditd::engine::Outcome::{self, Counted, Duplicate, Expired};
use banditd::engine::{Call, Clock, Config, Engine, ReportRequest, Running, Target, Unit};
use banditd::fleet;
use tempfile::TempDir;

use crate::fleet::servers::{SECRET, Valkey};
use crate::harness::eventually;

const HOUR: i64 = 3600;

struct Pod {
    engine: Engine,
    running: Running,
    clock: Clock,
}

impl Pod {
    fn start(folder: &Path, clock: Clock, valkey: Option<&Valkey>) -> Pod {
        std::fs::write(folder.join("secret"), SECRET).unwrap();
        let fleet = valkey.map(|valkey| fleet::Config {
            url: valkey.url(),
            prefix: "banditd".into(),
            pod_name: "pod".into(),
            ..Default::default()
        });
        let (data_dir, secret_file) = (folder.join("data"), Some(folder.join("secret")));
        let config = Config {
            event_log: None,
            data_dir,
            secret_file,
            fleet,
            file: Default::default(),
            clock: clock.clone(),
        };
        let (engine, running) = Engine::start(config).unwrap();
        Pod { engine, running, clock }
    }

    async fn create(&self, window: &str) {
        self.engine
            .create("e", Definition::new(&["a", "b"], &with_window(window)).unwrap(), "ann")
            .await
            .unwrap();
    }

    async fn choose(&self) -> String {
        self.choose_for("").await
    }

    async fn choose_for(&self, unit: &str) -> String {
        let call = Call { experiment: "e", eligible: &[], attributes: &Default::default() };
        let choice = self.engine.decider(1).choose(call, Unit { id: unit, previous: "" }).unwrap();
        choice.made().await.id
    }

    async fn report(&self, id: &str) -> Outcome {
        let request =
            ReportRequest { target: Target::Decision(id), metric: "", reward: 1.0, event_id: "" };
        self.engine.report([Ok(request)].into_iter()).await.remove(0).unwrap()
    }

    async fn totals(&self) -> (u64, u64) {
        let total = self.engine.list().await.unwrap()[0].total;
        (total.decisions as u64, total.rewards as u64)
    }
}

fn with_window(window: &str) -> Options {
    Options { window: Some(window.parse().unwrap()), ..Options::default() }
}

#[tokio::test]
async fn a_clock_that_jumps_forward_and_back_lets_no_retry_count() {
    let folder = TempDir::new().unwrap();
    let pod = Pod::start(folder.path(), Clock::default(), None);
    pod.create("10m").await;
    let id = pod.choose().await;
    assert_eq!(pod.report(&id).await, Counted);
    // Until the pod has forgotten the reward, going back in time still finds it.
    eventually("the reward is forgotten", async || {
        pod.clock.jump(HOUR);
        assert_eq!(pod.report(&id).await, Expired);
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        pod.clock.jump(-HOUR);
        let outcome = pod.report(&id).await;
        assert_ne!(outcome, Counted);
        outcome == Expired
    })
    .await;

    pod.running.stop();
    pod.clock.jump(-HOUR);
    let pod = Pod::start(folder.path(), pod.clock, None);
    assert_eq!(pod.report(&id).await, Expired);
    let fresh = pod.choose().await;
    assert_eq!([pod.report(&fresh).await, pod.report(&fresh).await], [Counted, Duplicate]);
    assert_eq!(pod.totals().await, (2, 2));
    pod.running.stop();
}

#[tokio::test]
async fn a_new_window_applies_to_new_decisions_only() {
    let folder = TempDir::new().unwrap();
    let pod = Pod::start(folder.path(), Clock::default(), None);
    pod.create("10m").await;
    let set_window = async |window| {
        pod.engine.edit("e", Edit::Update(with_window(window).into()), "ann").await.unwrap()
    };
    let short = pod.choose().await;
    assert_eq!(pod.report(&short).await, Counted);
    set_window("2h").await;
    let (long, unreported) = (pod.choose().await, pod.choose().await);
    assert_eq!(pod.report(&long).await, Counted);
    set_window("1s").await;

    pod.clock.jump(HOUR);
    let outcomes =
        [pod.report(&short).await, pod.report(&long).await, pod.report(&unreported).await];
    assert_eq!(outcomes, [Expired, Duplicate, Counted]);
    assert_eq!(pod.totals().await, (3, 3));
    pod.running.stop();
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn pods_whose_clocks_differ_by_minutes_agree() {
    let (valkey, folders) = (Valkey::start(&[]).await, [(); 2].map(|()| TempDir::new().unwrap()));
    let [early, late] = [(0, -60), (1, 60)].map(|(pod, offset)| {
        let clock = Clock::default();
        clock.jump(offset);
        Pod::start(folders[pod].path(), clock, Some(&valkey))
    });
    late.create("10m").await;
    early.totals().await;
    let before_reset = late.choose().await;
    early.engine.edit("e", Edit::Reset, "ann").await.unwrap();
    late.totals().await;
    assert_eq!(early.report(&before_reset).await, Expired);

    for (chooser, other) in [(&early, &late), (&late, &early)] {
        let id = chooser.choose().await;
        assert_eq!([other.report(&id).await, chooser.report(&id).await], [Counted, Duplicate]);
    }
    assert_eq!([early.totals().await, late.totals().await], [(2, 2); 2]);
    early.running.stop();
    late.running.stop();
}

#[tokio::test]
#[ignore = "needs valkey-server; run scripts/test"]
async fn valkey_frees_the_units_and_rewards_whose_time_has_passed() {
    let (valkey, folder) = (Valkey::start(&[]).await, TempDir::new().unwrap());
    let clock = Clock::default();
    clock.jump(-31 * 24 * HOUR);
    let pod = Pod::start(folder.path(), clock, Some(&valkey));
    pod.create("10m").await;
    assert_eq!(pod.report(&pod.choose().await).await, Counted);
    pod.choose_for("lapsed").await;
    pod.clock.jump(31 * 24 * HOUR);
    let current = pod.choose_for("current").await;
    assert_eq!(pod.totals().await, (3, 1));

    let keys = async |kind: &str| {
        valkey.cli(&format!("KEYS *:{kind}:*")).await.matches("{banditd}").count()
    };
    let bitmaps_and_units = async || [keys("b").await, keys("u").await];
    eventually("they are freed", async || bitmaps_and_units().await == [0, 1]).await;
    assert_eq!(pod.report(&current).await, Counted);
    assert_eq!(keys("b").await, 1);
    assert_eq!(pod.totals().await, (3, 2));
    pod.running.stop();
}

#[tokio::test]
async fn a_year_of_a_hundred_new_arms_a_day_leaves_little_behind() {
    let folder = TempDir::new().unwrap();
    let pod = Pod::start(folder.path(), Clock::default(), None);
    pod.create("1h").await;
    let headlines = |day: u32| (0..100).map(|story| format!("{day}-{story}")).collect::<Vec<_>>();
    for day in 0..365 {
        pod.engine
            .edit("e", Edit::AddArms { arms: headlines(day), payload: None }, "ann")
            .await
            .unwrap();
        for _ in 0..20 {
            pod.choose().await;
        }
        assert_eq!(pod.report(&pod.choose().await).await, Counted);
        pod.engine.edit("e", Edit::RemoveArms(headlines(day)), "ann").await.unwrap();
        pod.clock.jump(24 * HOUR);
    }
    let evidence = async || pod.engine.read("e").await.unwrap().evidence;
    eventually("the removed arms are freed", async || evidence().await.arms.len() <= 2).await;
    assert!(evidence().await.arms.values().all(|arm| arm.cells.len() < 50));
    pod.running.stop();
}

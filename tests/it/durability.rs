//! Crashes, a full disk and a damaged one.

use std::fs;
use std::time::Duration;

use banditd::proto::ReportOutcome::{Counted, Duplicate};
use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use tonic::Code;

use crate::harness::*;

#[tokio::test]
async fn what_was_learned_survives_a_crash() {
    let mut sidecar = Sidecar::start().await;
    sidecar.ctl("create e --arms good,bad").await.ok();
    let bad = sidecar.train("e", "bad", 1000, 100).await;
    sidecar.train("e", "good", 1000, 900).await;
    sidecar.kill().await;
    sidecar.restart().await;

    let arms = sidecar.inspect("e").await.arms;
    let counts: Vec<_> = arms.iter().map(|arm| (arm.decisions, arm.reward_sum)).collect();
    assert_eq!(counts, [(1000, 900.0), (1000, 100.0)]);
    let next = sidecar.choose_many("e", 100).await;
    assert!(next.iter().filter(|decision| decision.arm == "good").count() > 90);
    assert_eq!(sidecar.reward(&ids(&bad[99..101])).await, [Duplicate, Counted]);
}

/// Set `KILLS` for a longer run.
#[tokio::test]
async fn kills_at_random_moments_lose_nothing_and_double_nothing() {
    let kills = std::env::var("KILLS").map_or(15, |kills| kills.parse().unwrap());
    let mut chance = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
    let mut sidecar = Sidecar::builder().unix().start().await;
    sidecar.ctl("create e --arms a,b").await.ok();
    // Enough for a checkpoint every few kills.
    let load = Load::start(&[sidecar.address.clone()], "e", 500, Duration::from_millis(10));
    let mut added = Vec::new();
    for kill in 0..kills {
        load.wait_for_more(1).await;
        let mut edit = sidecar.banditctl();
        edit.args(["arm", "add", "e", &format!("arm-{kill}")]);
        let edit = tokio::spawn(async move { run(&mut edit).await });
        tokio::time::sleep(Duration::from_micros(chance.random_range(0..80_000))).await;
        sidecar.kill().await;
        let acknowledged = load.acknowledged();
        added.extend((edit.await.unwrap().code == Some(0)).then(|| format!("arm-{kill}")));
        sidecar.restart().await;
        assert!(sidecar.totals("e").await.1 >= acknowledged as f64);
    }
    let sent = load.stop().await;
    assert_eq!(sidecar.totals("e").await.1, sent.ids.len() as f64);
    assert!(sidecar.reward(&sent.ids).await.iter().all(|outcome| *outcome == Duplicate));
    let arms = sidecar.inspect("e").await.arms;
    assert!(added.iter().all(|name| arms.iter().any(|arm| arm.name == *name)));
    println!("{kills} kills, {} rewards, {} edits", sent.ids.len(), added.len());
}

#[tokio::test]
async fn on_a_full_disk_choose_goes_on_and_report_recovers_by_itself() {
    let mut sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    sidecar.train("button", "red", 10, 10).await;
    let pid = Pid::from_raw(sidecar.process.id() as i32);
    let limit_files =
        |current| prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();

    limit_files(Some(1));
    // sled takes this one into memory, and then fails to write it.
    sidecar.choose_for("button", "bob").await;
    let id = sidecar.choose("button").await.id;
    for _ in 0..3 {
        let refusal = sidecar.client().report(report_request(&id, 1.0)).await.unwrap_err();
        assert_eq!(refusal.code(), Code::Unavailable);
        assert_contains(refusal.message(), "cannot be written");
        sidecar.choose_many("button", 100).await;
    }
    let unit = sidecar.choose_for("button", "ann").await;

    limit_files(None);
    let retry = async || sidecar.client().report(report_request(&id, 1.0)).await.ok();
    assert_eq!(wait_for("reports are taken again", retry).await.get_ref().outcome(), Counted);
    assert_eq!(sidecar.report(&unit.id, 1.0).await, Counted);
    sidecar.kill().await;
    sidecar.restart().await;
    assert_eq!(sidecar.totals("button").await, (313, 12.0));
    assert_eq!(sidecar.report_for("button", "bob", 1.0, "").await, Counted);
    assert_eq!(sidecar.choose_for("button", "ann").await.arm, unit.arm);
}

#[tokio::test]
async fn a_damaged_folder_is_refused_with_the_way_out() {
    let damages: [fn(&mut Vec<u8>); 4] = [
        |file| file.clear(),
        |file| file.truncate(file.len().min(40_000) / 2),
        |file| file.iter_mut().skip(20).step_by(500).for_each(|byte| *byte ^= 0x55),
        |file| file.fill(0xff),
    ];
    let mut whole = Sidecar::builder().experiments(BUTTON).start().await;
    // Enough to have reached sled.
    whole.train("button", "red", 20_000, 20_000).await;
    whole.terminate().await;
    for file in ["sled/db", "intake", "progress"] {
        for damage in damages {
            let builder = Sidecar::builder();
            copy_folder(&whole.path("data"), &builder.path("data"));
            let path = builder.path("data").join(file);
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(&path, bytes).unwrap();
            for _ in 0..2 {
                assert_contains(&builder.refusal().await, "is damaged; put back a copy");
            }
        }
    }
}

#[tokio::test]
async fn a_folder_that_is_in_use_or_from_a_newer_version_is_refused() {
    let mut sidecar = Sidecar::start().await;
    assert_contains(&sidecar.builder.refusal().await, "another banditd is using");
    sidecar.terminate().await;
    fs::write(sidecar.path("data/progress"), "format 2 and more").unwrap();
    assert_contains(&sidecar.builder.refusal().await, "run the newer banditd");
}

#[tokio::test]
async fn a_folder_that_cannot_be_made_is_refused() {
    let builder = Sidecar::builder();
    fs::write(builder.path("data"), "").unwrap();
    assert_contains(&builder.refusal().await, "name another with --data-dir");
}

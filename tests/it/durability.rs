//! Crashes, a full disk and a damaged one.

use std::fs;
use std::time::Duration;

use banditd::proto::ReportOutcome::{Counted, Duplicate};
use rand::{RngExt, SeedableRng};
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
#[ignore = "needs strace; run scripts/test"]
async fn a_power_cut_at_any_moment_loses_nothing_that_was_acknowledged() {
    let (failures, cuts) = crate::power_cut::under_load(BANDITD.as_ref()).await;
    assert!(failures.is_empty(), "{} of {cuts} cuts:\n{}", failures.len(), failures.join("\n"));
}

#[tokio::test]
#[ignore = "needs strace; run scripts/test"]
async fn a_power_cut_during_the_very_first_start_leaves_a_folder_that_opens() {
    let takes_edits = async |sidecar: &Sidecar| drop(sidecar.ctl("create e --arms a").await.ok());
    let failures = crate::power_cut::during_start(Sidecar::builder(), takes_edits).await;
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Every sync fails for a while, as on a disk that is going bad.
#[tokio::test]
#[ignore = "needs strace; run scripts/test"]
async fn failed_syncs_refuse_reports_and_never_stop_choose() {
    let mut sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    let id = sidecar.choose("button").await.id;
    let mut strace = std::process::Command::new("strace");
    strace.args(["-f", "-etrace=fsync,fdatasync", "-einject=fsync,fdatasync:error=EIO", "-p"]);
    let mut strace =
        Process::spawn(strace.arg(sidecar.process.id().to_string()), &sidecar.path("strace"));
    eventually("strace is attached", async || strace.log().contains("attached")).await;

    let refusal = sidecar.client().report(report_request(&id, 1.0)).await.unwrap_err();
    assert_contains(refusal.message(), "cannot be written");
    let mut decisions = 1;
    eventually("checkpoints have failed too", async || {
        sidecar.choose("button").await;
        decisions += 1;
        sidecar.metric("banditd_commit_failures_total").await >= Some(3.0)
    })
    .await;

    strace.stop(Signal::TERM).await;
    let retry = async || sidecar.client().report(report_request(&id, 1.0)).await.ok();
    assert_eq!(wait_for("reports are taken again", retry).await.get_ref().outcome(), Counted);
    sidecar.kill().await;
    sidecar.restart().await;
    assert_eq!(sidecar.totals("button").await, (decisions, 1.0));
}

/// Only Linux can change the limits of another process.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn on_a_full_disk_choose_goes_on_and_report_recovers_by_itself() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let mut sidecar = Sidecar::builder().experiments(BUTTON).start().await;
    sidecar.train("button", "red", 10, 10).await;
    let pid = Pid::from_raw(sidecar.process.id() as i32);
    let limit_files =
        |current| prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();

    limit_files(Some(1));
    // The map takes this one into memory, and the journal then fails to write it.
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
async fn damage_to_any_file_is_refused_with_the_way_out() {
    let file = format!("{BUTTON}[experiments.shop]\narms = ['a']\nreward = 'revenue'");
    let mut whole = Sidecar::builder().experiments(&file).start().await;
    whole.choose_for("shop", "ann").await;
    whole.report_for("shop", "ann", 5.0, "order").await;
    let has_tables =
        || files_in(&whole.path("data")).iter().any(|it| it.to_string_lossy().contains("orders-"));
    while !has_tables() {
        whole.train("button", "red", 10_000, 10_000).await;
    }
    // The commits since the checkpoint must reach past the middle of the log.
    let is_log_half_used = || {
        let progress = fs::read_to_string(whole.path("data/progress")).unwrap();
        let used: u64 = progress.split(' ').nth(4).unwrap().parse().unwrap();
        (2 * used > fs::metadata(whole.path("data/log")).unwrap().len()) && used < 2_000_000
    };
    while !is_log_half_used() {
        whole.train("button", "red", 1000, 1000).await;
    }
    whole.terminate().await;

    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 5] = [
        |_| None,
        |_| Some(Vec::new()),
        |file| Some(file[..file.len() / 2].to_vec()),
        |file| Some(with_bit_flipped(file.len() / 2, file)),
        |file| Some(with_bit_flipped(7, file)),
    ];
    let files = files_in(&whole.path("data"));
    assert!(files.len() >= 8, "{files:?}");
    for (file, damage) in files.iter().flat_map(|file| damages.map(|damage| (file, damage))) {
        let builder = Sidecar::builder();
        copy_folder(&whole.path("data"), &builder.path("data"));
        let path = builder.path("").join(file.strip_prefix(whole.path("")).unwrap());
        match damage(fs::read(&path).unwrap()) {
            Some(bytes) => fs::write(&path, bytes).unwrap(),
            None => fs::remove_file(&path).unwrap(),
        }
        for _ in 0..2 {
            assert_contains(&builder.refusal().await, "is damaged; put back a copy");
        }
    }
}

fn with_bit_flipped(at: usize, mut bytes: Vec<u8>) -> Vec<u8> {
    bytes[at] ^= 1;
    bytes
}

#[tokio::test]
async fn a_folder_that_is_in_use_or_from_a_newer_version_is_refused() {
    let mut sidecar = Sidecar::start().await;
    assert_contains(&sidecar.builder.refusal().await, "another banditd is using");
    sidecar.terminate().await;
    fs::write(sidecar.path("data/progress"), "format 3 and more").unwrap();
    assert_contains(&sidecar.builder.refusal().await, "run the newer banditd");
}

#[tokio::test]
async fn a_folder_that_cannot_be_made_is_refused() {
    let builder = Sidecar::builder();
    fs::write(builder.path("data"), "").unwrap();
    assert_contains(&builder.refusal().await, "name another with --data-dir");
}
